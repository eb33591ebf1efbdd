"""Exported files, in a process that has only onnxruntime and NumPy, against `rlrun.load_policy`."""

import contextlib
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.export.run import export_run
from tests.export.toys import lively, random_env

NESTED = "action arm.joints.0 arm.joints.1 cat state"
STACKED = "env.transforms=[{clip_observations:2},{frame_stack:3},normalize_observations]"
# An algorithm, its overrides, and the inputs that are not memory.
CASES = {
    "discrete_with_lstm": (
        "ppo",
        [*random_env(observations="nested", actions="from_five"), "algo.memory=lstm", STACKED],
        NESTED,
    ),
    "masked_choices": ("ppo", random_env(actions="multi", mask=5), "observation action_mask"),
    "every_other_action": ("ppo", random_env(observations="cards", actions="all"), "observation"),
    "box_from_an_image": (
        "ppo",
        [*random_env(observations="image", actions="uneven"), "env.transforms=[grayscale]"],
        "observation",
    ),
}


def part(value, path):
    for key in path:
        value = value[key if isinstance(value, dict) else int(key)]
    return value


def episode(folder, seed, names):
    """Six steps: the file's inputs by name, and the policy's actions."""
    settings, policy = folder.manifest().config["env"], rlrun.load_policy(folder.path)
    env = gym.make(settings["id"], disable_env_checker=True, **settings["kwargs"])
    (observation, info), inputs, actions = env.reset(seed=seed), [], []
    for _ in range(6):
        named = (observation if isinstance(observation, dict) else {"observation": observation}) | info
        inputs.append({name: np.array(part(named, name.split(".")), np.float32) for name in names})
        actions.append(policy(observation, action_mask=info.get("action_mask")))
        observation, *_, info = env.step(actions[-1])
    return inputs, actions


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder, wanted = tmp_path_factory.mktemp("onnx"), {}
    with contextlib.chdir(folder):
        for case, (algo, overrides, names) in CASES.items():
            run = lively(algo, *overrides, folder=case)
            export_run(run, Path(f"{case}.onnx"))
            inputs, wanted[case] = zip(*(episode(run, seed, names.split()) for seed in (11, 12, 13)), strict=True)
            steps = list(zip(*inputs, strict=True))
            np.savez(f"{case}.npz", **{name: [[row[name] for row in step] for step in steps] for name in names.split()})
    subprocess.run([sys.executable, "-I", Path(__file__).with_name("without_rlrun.py"), folder], check=True)
    return folder, wanted


@pytest.mark.xdist_group("onnx")
@pytest.mark.parametrize("case", CASES)
def test_a_file_gives_the_policys_actions_in_onnxruntime_alone(played, case):
    folder, wanted = played
    assert len({repr(action) for actions in wanted[case] for action in actions}) > 1
    for kind, rows in (("together", 3), ("alone", 1)):
        outputs = np.load(folder / f"{case}.{kind}.npz")
        assert outputs.files[0].startswith("action")
        for name in set(outputs.files) - {"next_state"}:
            path = name.split(".")[1:]
            expected = np.array([[part(action, path) for action in actions] for actions in wanted[case][:rows]])
            found, half = outputs[name].swapaxes(0, 1), expected.dtype == np.float16
            np.testing.assert_allclose(found, expected, rtol=2e-3 if half else 1e-5, atol=1e-4, strict=True)


@pytest.mark.xdist_group("onnx")
def test_a_file_is_valid_onnx_and_holds_neither_a_critic_nor_a_path(played):
    import onnx

    for case in CASES:
        content = (played[0] / f"{case}.onnx").read_bytes()
        onnx.checker.check_model(content, full_check=True)
        assert b"critic" not in content and b".py" not in content
    assert not list(played[0].glob("*.data"))
