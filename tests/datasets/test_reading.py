import json
import os
import shutil
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
import torch
from minari.storage import remotes

from rlrun.config.compose import load_config
from rlrun.config.dataset import minari_folder
from rlrun.datasets.buffers import dataset_buffer
from rlrun.datasets.opening import open_dataset
from rlrun.datasets.summary import describe
from rlrun.errors import UsageError
from rlrun.training.setup.config import complete_config
from tests.support.datasets import by_minari, d4rl_file
from tests.support.program import rlrun
from tests.support.training import batched, small, train, trainer


def rows(name, *overrides):
    data = trainer(small("bc", f"dataset.id={name}", *overrides)).data
    return data.storage[torch.arange(data.capacity)]


def test_a_dataset_of_minaris_brings_its_environment_and_its_actions_are_rescaled():
    name = by_minari(gym.make("Pendulum-v1", g=3.0, max_episode_steps=7))
    config = load_config(["algo=iql", f"dataset.id={name}"])
    assert (config.env.name, config.env.max_episode_steps) == ("pendulum", 7)
    for named, g in (([], 3), (["env=pendulum"], 3), (["env.kwargs.g=4"], 4)):
        assert batched(["algo=iql", f"dataset.id={name}", *named]).simulator.envs[0].unwrapped.g == g
    found, stored = rows(name), minari.load_dataset(name)[1]
    np.testing.assert_allclose(found["action"][7:], stored.actions / 2)
    np.testing.assert_array_equal(found["next", "observation"][7:], stored.observations[1:])
    assert found["next", "truncated"].nonzero().flatten().tolist() == [6, 13] and not found["next", "terminated"].any()


def test_dict_observations_are_flattened_for_training_and_stay_nested_in_a_buffer():
    name = by_minari(gym.make("tests.support.envs:Nested-v0", length=3, actions="from_five"))
    found = rows(name)
    assert found["observation"][:3].tolist() == [[1, 0, 0, 0], [0, 1, 1, 1], [1, 0, 2, 2]]
    assert set(found["action"].tolist()) <= {0, 1, 2} and found["next", "terminated"].sum() == 2
    batch = dataset_buffer(name, batch_size=8).sample()
    assert batch["next", "observation", "time"].equal(batch["observation", "time"] + 1)


def test_images_that_minari_encoded_go_through_the_configs_transforms():
    env = gym.wrappers.AddRenderObservation(
        gym.make("tests.support.envs:Speckled-v0", length=3, render_mode="rgb_array")
    )
    name = by_minari(env)
    stored = minari.load_dataset(name)[0].observations
    np.testing.assert_array_equal(rows(name)["observation"][:3], np.moveaxis(stored[:3], 3, 1))
    transforms = "env.transforms=[grayscale,{frame_stack:2}]"
    assert rows(name, transforms)["observation"].shape == (6, 2, 36, 36)


def test_the_environment_to_evaluate_in_is_minaris_and_no_wrapper_is_applied_twice():
    name = by_minari(gym.wrappers.FrameStackObservation(gym.make("Pendulum-v1", max_episode_steps=4), 2))
    assert rows(name)["observation"].shape == (8, 6)
    scored = gym.wrappers.FrameStackObservation(gym.make("Pendulum-v1", max_episode_steps=9), 2)
    counted(eval_env_spec=scored.spec.to_json())(minari_folder(name) / "data")
    assert (
        train(small("bc", f"dataset.id={name}", "train.updates=1")).manifest().config["env"]["max_episode_steps"] == 9
    )


def test_a_d4rl_row_whose_successor_is_not_the_next_row_keeps_its_own():
    successors = np.arange(100.0, 112.0)[:, None].repeat(3, 1)
    assert rows(d4rl_file(next_observations=successors))["next", "observation"].tolist() == successors.tolist()


def test_a_d4rl_file_is_cut_at_its_flags():
    found, about = rows(path := d4rl_file()), describe(open_dataset(path))
    assert (about["episodes"], about["steps"], about["return"]["max"]) == (3, 12, 8 + 9 + 10 + 11)
    assert found["next", "observation"][3:6, 0].tolist() == [4, 4.5, 6]
    assert (found["step"][4:7].tolist(), found["return_to_go"][4:7].tolist()) == ([4, 0, 1], [4, 18, 13])
    assert found["next", "terminated"].nonzero().flatten().tolist() == [7] and (found["action"] == 0.5).all()
    assert describe(open_dataset(d4rl_file("other.h5", timeouts=None)))["hash"] == about["hash"]


def test_without_successors_only_a_terminated_episode_keeps_its_last_step():
    found = rows(d4rl_file(next_observations=None))
    assert found["observation"][:, 0].tolist() == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]
    assert (found["next", "terminated"] | found["next", "truncated"]).nonzero().flatten().tolist() == [3, 6, 9]


def cut_off(path):
    os.truncate(path, Path(path).stat().st_size // 2)
    return path


def minari_changed(change):
    change(minari_folder(name := by_minari("Pendulum-v1")) / "data")
    return name


def poison(data):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        file["episode_1/observations"][7, 1] = np.nan


def drop_episode(data):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        del file["episode_1"]


def counted(**totals):
    def change(data):
        (data / "metadata.json").write_text(json.dumps(json.loads((data / "metadata.json").read_text()) | totals))

    return change


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: d4rl_file(lengths=()), "is empty"),
        (lambda: cut_off(d4rl_file()), "cut off"),
        (lambda: d4rl_file(rewards=np.zeros(11)), "cut off.*11 rewards"),
        (lambda: d4rl_file(actions=None), "lacks the arrays actions"),
        (lambda: d4rl_file(rewards=np.where(np.arange(12) == 6, np.nan, 0)), "Episode 1 .* NaN in rewards, at step 1"),
        (lambda: d4rl_file(actions=np.ones((12, 2))), r"spaces .* the actions .*\(2,\)"),
        (lambda: "absent.hdf5", "no dataset file"),
        (lambda: minari_changed(poison), "Episode 1 .* NaN in observations, at step 7"),
        (lambda: minari_changed(drop_episode), "cut off or damaged"),
        (lambda: minari_changed(lambda data: cut_off(data / "main_data.hdf5")), "cut off or damaged"),
        (lambda: minari_changed(lambda data: cut_off(data / "metadata.json")), "Cannot open"),
        (lambda: minari_changed(counted(total_steps=399)), "do not add up"),
        (lambda: minari_changed(counted(total_episodes=0, total_steps=0)), "is empty"),
        (lambda: by_minari("CartPole-v1"), "spaces .* the observations .* Pendulum-v1"),
        (lambda: by_minari(gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -5, 5)), "spaces .* the actions"),
        (lambda: "rlrun/hopper/mixed-v0", "no built-in dataset"),
    ],
)
def test_a_bad_dataset_is_refused_with_its_cause(make, cause):
    with pytest.raises(UsageError, match=cause):
        rows(make(), "env=pendulum", "env.spec=null")


def test_without_a_network_the_message_says_so_and_nothing_is_left():
    said = rlrun("train", "algo=bc", "dataset.id=remote/door-v2", expect=2).stderr
    assert "needs the network" in said and "Traceback" not in said
    assert not minari_folder("remote/door-v2").parent.exists() and not Path("runs").exists()


def test_a_remote_id_goes_through_minaris_download_and_a_broken_one_is_done_again(monkeypatch):
    name, attempts = by_minari("Acrobot-v1", 1), []
    shutil.move(minari_folder(name), "remote")

    class Remote:
        def __init__(self, *_):
            pass

        def list_datasets(self, prefix):
            return [name]

        def list_namespaces(self):
            return ["tests"]

        def download_namespace_metadata(self, namespace, root):
            pass

        def get_dataset_metadata(self, _):
            return json.loads(Path("remote/data/metadata.json").read_text())

        def download_dataset(self, dataset_id, root):
            shutil.copytree("remote", root / dataset_id)
            attempts.append(dataset_id)
            if len(attempts) == 1:
                raise ConnectionError("reset")

    monkeypatch.setitem(remotes._registry, "folder", lambda: Remote)
    monkeypatch.setenv("MINARI_REMOTE", "folder://here")
    with pytest.raises(UsageError, match="reset"):
        open_dataset(name)
    assert complete_config(["algo=bc", f"dataset.id={name}"]).env.name == "acrobot"
    assert attempts == [name, name]


def test_the_built_in_data_never_changes():
    """Releases are compared only on equal hashes. New data needs a new id."""
    hashes = [describe(open_dataset(f"rlrun/{env}/mixed-v0"))["hash"] for env in ("pendulum", "cartpole")]
    assert hashes == ["1dc77e6aaaf9f4d0", "aa783d80232ec869"]
