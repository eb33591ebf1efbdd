"""Stepped as arrays, the classic-control tasks give Gymnasium's own bits."""

import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from rlrun.config.compose import load_config
from rlrun.envs.adapters.classic_control import ClassicControlSimulator
from rlrun.envs.make import steps_as_arrays
from rlrun.errors import RlrunError
from tests.support.training import batched, toy

pytestmark = pytest.mark.usefixtures("compiler")

ENVS = 6


def pumping(observation, entry):
    """Pushing the way that it moves already gets a car up its hill and an acrobot over its bar."""
    return np.sign(observation[:, entry])


@pytest.mark.parametrize(
    ("task", "policy", "terminates"),
    [
        ("CartPole-v1", lambda seen, noise: noise > 0, True),
        (
            "CartPole-v1 env.max_episode_steps=15 env.kwargs.sutton_barto_reward=true",
            lambda seen, noise: noise > 0,
            True,
        ),
        ("Pendulum-v1", lambda seen, noise: (pumping(seen, 2) + noise)[:, None], False),
        ("Pendulum-v1 env.kwargs.g=9.81 env.transforms=[{frame_stack:2}]", lambda seen, noise: noise[:, None], False),
        ("MountainCar-v0", lambda seen, noise: np.where(noise > 1.5, 1, pumping(seen, 1) + 1), True),
        ("MountainCarContinuous-v0", lambda seen, noise: (pumping(seen, 1) + noise / 2)[:, None], True),
        ("Acrobot-v1", lambda seen, noise: np.where(noise > 1.5, 1, pumping(seen, 5) + 1), True),
    ],
)
def test_every_step_and_episode_is_gymnasiums(task, policy, terminates):
    overrides, rng = f"env.id={task}".split(), np.random.default_rng(0)
    ours, theirs = batched(overrides, ENVS, as_arrays=True), batched(overrides, ENVS)
    assert isinstance(ours.simulator, ClassicControlSimulator) or "frame_stack" in task
    terminations = 0
    for _ in range(450):
        action = torch.as_tensor(policy(theirs.transition["observation"].numpy(), rng.standard_normal(ENVS)))
        for env in (ours, theirs):
            env.transition["action"].copy_(action)
            env.step()
        for name in ("observation", "next_observation", "reward", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(ours.simulator.arrays, name), getattr(theirs.simulator.arrays, name))
        terminations += ours.simulator.arrays.terminated.sum()
        assert ours.advance() == theirs.advance()
    assert ours.finished == theirs.finished and len(ours.finished) >= ENVS
    assert bool(terminations) == terminates
    assert theirs.restore(ours.state()) is None


@pytest.mark.parametrize(
    "overrides",
    [
        toy("Counter"),
        ["env.workers=1"],
        ["env.from_pixels=true"],
        ["env.transforms=[{wrapper:gymnasium.wrappers.TimeAwareObservation}]"],
    ],
)
def test_any_other_environment_is_stepped_by_its_own_code(overrides):
    assert not steps_as_arrays(load_config(overrides).env)


def test_a_gymnasium_with_other_dynamics_is_not_replaced(monkeypatch):
    settings, step = load_config(["env=cartpole"]).env, CartPoleEnv.step
    assert steps_as_arrays(settings)
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: step(env, 1 - action))
    assert not steps_as_arrays(settings)


@pytest.mark.parametrize("action", [-1, 2])
def test_an_action_that_does_not_exist_is_refused(action):
    env = batched(["env=cartpole"], 2, as_arrays=True)
    env.transition["action"][1] = action
    with pytest.raises(RlrunError, match="not one of the 2"):
        env.step()
