import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from tests.support.training import small, toy

PIXELS = [*toy("Speckled", length=5, actions="uneven"), "env.from_pixels=true"]


def test_importing_it_is_free_and_every_name_is_there():
    program = "import sys, rlrun; rlrun.compare; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
    assert [getattr(rlrun, name).__name__ for name in rlrun.__all__] == rlrun.__all__


@pytest.mark.parametrize(
    "overrides",
    [
        "sac env.normalize_observations=true env.transforms=[{frame_stack:3}] train.frames=64",
        "dqn env.id=FrozenLake-v1 train.frames=64",
        "dt train.updates=5",
        "ppo env=cartpole",
    ],
)
def test_a_policy_on_raw_observations_earns_the_runs_own_score(overrides):
    run = rlrun.train(*small(*overrides.split()), "eval.episodes=2")
    policy, env, total = rlrun.load_policy(run.path), gym.make(run.config["env"]["id"]), 0.0
    for seed in range(2):
        policy.reset()
        (observation, _), reward, ends = env.reset(seed=seed), 0.0, ()
        while not any(ends):
            action = policy(observation, reward)
            assert env.action_space.contains(action)
            observation, reward, *ends, _ = env.step(action)
            total += reward
    assert total / 2 == pytest.approx(run.score, rel=1e-3) and run.evaluate() == run.score


def test_a_policy_takes_dicts_frames_and_batches_and_names_a_misfit():
    nested = rlrun.train(*small("ppo", *toy("Nested", length=3, actions="mixed"), "train.frames=16")).policy()
    assert nested.action_space.contains(nested({"parity": 1, "time": np.ones((1, 2), np.float32)}))
    seeing = rlrun.train(*small("ppo", *PIXELS, "train.frames=16")).policy()
    assert seeing.action_space.contains(seeing(np.zeros((36, 36, 3), np.uint8)))
    policy = rlrun.train(*small("ppo", "env=pendulum", "train.frames=16")).policy()
    batch = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(policy(batch), [policy(row) for row in batch], atol=1e-6)
    with pytest.raises(rlrun.UsageError, match=r"shape is \(4,\)"):
        policy([0, 0, 0, 0])


def test_keywords_are_overrides_metrics_are_a_table_and_the_callers_generators_are_left_alone(tmp_path):
    np.random.seed(1)
    run = rlrun.train(*small("ppo"), seed=3, release="1.10", run_dir=tmp_path / "a, é", **{"algo.hidden": (4, 5)})
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert (run.path.name, run.config["seed"], run.config["release"]) == ("a, é", 3, "1.10")
    table = rlrun.load_metrics("a, é")
    assert table["frames"][~np.isnan(table["eval/return"])].tolist() == [320, 640]
    assert table["eval/return"][-1] == run.score and run.config["algo"]["hidden"] == [4, 5]
    with pytest.raises(rlrun.UsageError, match="not a run folder"):
        rlrun.load_run("absent")
