import json
import os
import signal
import time
from pathlib import Path

import minari
import numpy as np
import pytest

from rlrun.config.dataset import minari_folder, minari_root
from rlrun.datasets.episodes import one_by_one
from rlrun.datasets.opening import open_dataset
from rlrun.datasets.summary import describe
from rlrun.errors import UsageError
from rlrun.training.inference.collect_dataset import Recording, collect_dataset
from tests.support import forked
from tests.support.datasets import collected, fresh_id, tiny_run
from tests.support.program import rlrun
from tests.support.training import small, toy, train, trainer


@pytest.mark.parametrize(
    "env",
    [
        ["env=cartpole"],
        ["env=pendulum"],
        ["env.id=FrozenLake-v1"],
        toy("Nested", length=3, actions="tuple"),
        toy("Counter", length=3, actions="mixed"),
    ],
)
def test_plain_minari_opens_a_collection_and_its_environment_repeats_it(env):
    dataset = minari.load_dataset(name := collected(*env, episodes=3, noise=0.3))
    assert name in minari.list_local_datasets() and dataset.total_episodes == 3
    real = dataset.recover_environment()
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(3)), strict=True):
        first, *later = one_by_one(episode.observations, len(episode) + 1)
        np.testing.assert_equal(real.reset(seed=about["seed"])[0], first)
        for step, action in enumerate(one_by_one(episode.actions, len(episode))):
            observation, *rest, _ = real.step(action)
            assert rest == [episode.rewards[step], episode.terminations[step], episode.truncations[step]]
            np.testing.assert_equal(observation, later[step])
    assert train(small("bc", f"dataset.id={name}", "train.updates=2"), "bc").result().status == "finished"


def test_the_command_records_its_source_and_never_overwrites_unasked():
    folder, name = tiny_run("env=cartpole"), fresh_id()
    folder.manifest_file.write_text(json.dumps(json.loads(folder.manifest_file.read_text()) | {"commit": "c" * 40}))
    command = ["dataset", "collect", folder.path, "--id", name, "--episodes", 4, "--json"]
    about = json.loads(rlrun(*command).stdout)
    assert (about["source"]["run"]["id"], about["source"]["commit"]) == (folder.manifest().id, "c" * 40)
    assert about["steps"] == 4 * about["return"]["mean"] and about["action_space"] == "Discrete(2)"
    with pytest.raises(UsageError, match="already exists"):
        collect_dataset(folder, name, Recording(episodes=1))
    assert describe(open_dataset(name))["hash"] == about["hash"]
    collect_dataset(folder, name, Recording(episodes=1), overwrite=True)
    assert "episodes      1," in rlrun("dataset", "info", name).stdout


def test_noise_and_random_episodes_change_the_actions_as_asked():
    folder = tiny_run("env=pendulum")

    def spreads(**options):
        collect_dataset(folder, name := fresh_id(), Recording(episodes=4, **options))
        return [episode.actions.std() for episode in open_dataset(name)]

    assert max(spreads()) < 0.1  # the policy has hardly left zero
    assert spreads(noise=0.2) == pytest.approx([0.4] * 4, rel=0.25)
    assert [spread > 1 for spread in spreads(random_share=0.5)] == [False, True, False, True]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_collection_leaves_the_old_dataset_and_no_half_of_the_new(number):
    folder, name = tiny_run("env=pendulum"), fresh_id()
    collect_dataset(folder, name, Recording(episodes=1))
    arguments = ["dataset", "collect", str(folder.path), "--id", name, "--episodes", "99999", "--overwrite"]
    process, deadline = forked.start(arguments, "said"), time.monotonic() + 300
    while not any(path.stat().st_size for path in minari_root().glob(".rlrun-*/new/data/*.hdf5")):
        assert process.is_alive() and time.monotonic() < deadline, Path("said").read_text()
        time.sleep(0.01)
    os.kill(process.pid, number)
    process.join(60)
    assert process.exitcode == (3 if number == signal.SIGTERM else -number)
    assert minari.load_dataset(name).total_episodes == 1
    collect_dataset(folder, name, Recording(episodes=2), overwrite=True)
    assert not list(minari_root().glob(".rlrun-*/"))


def test_transformed_images_are_stored_as_observed_and_train_again():
    pixels = [*toy("Speckled", length=4), "env.from_pixels=true", "env.transforms=[{resize:[36,36]},{frame_stack:2}]"]
    first = minari.load_dataset(name := collected(*pixels))[0].observations
    assert first.shape == (5, 6, 36, 36) and (first[1, :3] == first[0, 3:]).all()
    assert (
        trainer(small("dt", f"dataset.id={name}")).data.storage.columns["observation"][:4].numpy().tolist()
        == first[:4].tolist()
    )


@pytest.mark.parametrize("name", ["no-version", "../up-v0", "a b-v0", "rlrun/mine-v0"])
def test_a_bad_id_is_refused(name):
    with pytest.raises(UsageError, match=r"not a Minari id|built-in"):
        collect_dataset(tiny_run("env=cartpole"), name, Recording(episodes=1))


def test_a_built_in_dataset_is_made_even_where_the_home_is_read_only(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("MINARI_DATASETS_PATH", "file/below")
    assert open_dataset(name := "rlrun/cartpole/mixed-v0").episodes == 420
    assert not minari_folder(name).is_relative_to(Path.cwd())
