"""Real exports of every algorithm and library. Each passes the product's own check, or it would raise."""

import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.export.run import export_run
from rlrun.runs.folder import RunFolder
from tests.export.toys import lively, random_env, reweigh
from tests.support.program import CHECKOUT
from tests.support.training import toy

pytestmark = pytest.mark.slow

STORED = CHECKOUT / "tests/fixtures/format1/algorithms"


def export_both(folder):
    exports = [export_run(folder, Path(name)) for name in ("policy.onnx", "policy.pt2")]
    assert all(it.path.stat().st_size == it.size and it.checked.steps == 96 for it in exports)
    return exports[0]


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir() if path.name != "mcts"))
def test_every_stored_algorithm_is_exported(name):
    assert export_both(RunFolder(STORED / name / "finished")).checked.near_ties == 0


@pytest.mark.parametrize(
    ("algo", "overrides", "inputs"),
    [
        ("ppo", ["env=pong", "env.kwargs.stack_num=2"], {"observation": (2, 84, 84)}),
        (
            "ppo",
            ["env=brax_inverted_pendulum", "env.transforms=[{clip_observations:0.1},{frame_stack:2}]"],
            {"observation": (4,), "state": (5,)},
        ),
        ("ppo", ["env=minigrid_doorkey"], {"direction": (), "image": (7, 7, 3)}),
        ("dqn", toy("Doors", source="observation"), {"action_mask": (5,), "noise": (2,)}),
        ("ppo", ["env.id=Blackjack-v1"], {"observation": (3,)}),
        ("impala", [*toy("Doors"), "algo.memory=lstm"], {"observation": (2,), "action_mask": (5,), "state": (16,)}),
        (
            "dqn",
            [*toy("Spot", in_dict=True), "algo.memory=gru", "algo.burn_in=0", "algo.dueling=true"],
            {"a": (), "image": (36, 36, 3), "z": (1,), "state": (8,)},
        ),
        ("ppo", [*random_env(), "algo._target_=tests.export.toys.Own"], {"observation": (3,), "state": (4,)}),
    ],
    ids=[
        "atari",
        "brax",
        "minigrid",
        "mask in a Dict",
        "blackjack",
        "impala with memory",
        "dqn with memory",
        "a user's",
    ],
)
def test_other_libraries_and_forms_are_exported(algo, overrides, inputs):
    assert {it.name: it.shape for it in export_both(lively(algo, *overrides)).interface.inputs} == inputs


@pytest.mark.parametrize("actions", ["many", "amounts"])
def test_huge_observations_and_saturated_scores_raise_no_false_alarm(actions):
    run = lively("sac", *random_env(observations="large", actions=actions))
    assert export_both(reweigh(run, lambda name, weight: weight * 0.1)).checked.steps == 96


def test_a_program_loads_without_rlrun():
    export_run(RunFolder(STORED / "dt/finished"), Path("policy.pt2"))
    script = """if True:
        import sys
        sys.modules.update(rlrun=None, tensordict=None, gymnasium=None)
        import torch
        action, state = torch.export.load("policy.pt2").module()(torch.ones(1, 3), torch.zeros(1), torch.zeros(1, 78))
        print(*action.shape, *state.shape)"""
    assert subprocess.check_output([sys.executable, "-I", "-c", script], text=True) == "1 1 1 78\n"
