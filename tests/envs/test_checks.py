import re

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlrun.envs.spaces import observation_encoder
from rlrun.errors import RlrunError, UsageError
from tests.support.training import batched, small, toy, train

VECTOR = spaces.Box(-2, 2, (3,))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
NESTED = spaces.Dict(at=VECTOR, keys=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]))
LATE = 300  # past the observations that are compared with their bounds


class Scripted(gym.Env):
    """Behaves until step `at`, which returns `odd` in place of the usual values."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=VECTOR, at=1, **odd):
        self.observation_space, self.at, self.odd = space, at, odd
        space.seed(0)
        self.usual = {"observation": space.sample(), "reward": 1.0, "terminated": False, "truncated": False}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.usual["observation"], {}

    def step(self, action):
        self.t += 1
        return *(self.usual | self.odd if self.t == self.at else self.usual).values(), {}


@pytest.fixture
def register(monkeypatch):
    def registered(cls=Scripted, limit=None, **kwargs):
        spec = gym.envs.registration.EnvSpec("Odd-v0", lambda: cls(**kwargs), max_episode_steps=limit)
        monkeypatch.setitem(gym.registry, "Odd-v0", spec)
        return ["env.id=Odd-v0"]

    return registered


def stepped(overrides, steps=1):
    env = batched(overrides)
    for _ in range(steps):
        env.advance()
        env.step()
    return env


@pytest.mark.parametrize("at", [1, LATE])
@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (VECTOR, np.ones(1, np.float32), "shape (1,) and not (3,). Its space is Box(-2.0, 2.0, (3,), float32)"),
        (VECTOR, 0, "is 0, which has the shape ()"),
        (VECTOR, None, "is None, which is not made of numbers"),
        (VECTOR, {"at": 1}, "is not made of numbers"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), "shape (3, 2) and not (2, 3)"),
        (spaces.Discrete(3, start=1), 0, "0 is not a whole number from 1 to 3. Its space is Discrete(3, start=1)"),
        (spaces.Discrete(3), -1, "-1 is not a whole number from 0 to 2"),
        (spaces.Discrete(3), 1.5, "1.5 is not a whole number"),
        (spaces.Discrete(3), np.nan, "nan is not a whole number"),
        (spaces.MultiDiscrete([2, 4]), np.array([2, 0]), "2 is not a whole number from 0 to 1"),
        (spaces.MultiBinary(3), [1], "shape (1,) and not (3,)"),
        (NESTED, {"at": np.zeros(3)}, "lacks the key 'keys'"),
        (NESTED, np.zeros(7), "is not a dict"),
        (NESTED, {"at": np.zeros(3), "keys": (0,)}, "is not a tuple of 2 parts"),
        (NESTED, {"at": np.zeros(3), "keys": (2, [0, 1])}, "the observation['keys'][0] is 2"),
        (IMAGE, np.zeros((3, 36, 40), np.uint8), "shape (3, 36, 40) and not (36, 40, 3)"),
        (IMAGE, np.full(IMAGE.shape, 0.5), "float64 pixels from 0.5 to 0.5"),
        (IMAGE, np.full(IMAGE.shape, 256), "int64 pixels from 256 to 256"),
    ],
)
def test_an_observation_that_would_be_misread_is_refused_at_any_step(register, space, observation, message, at):
    with pytest.raises(UsageError, match=f"^Odd-v0: .*{re.escape(message)}"):
        stepped(register(space=space, at=at, observation=observation), at)


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (VECTOR, [1, 0, True], [1, 0, 1]),
        (VECTOR, np.ones((3, 1)), [1, 1, 1]),
        (VECTOR, torch.ones(3, requires_grad=True), [1, 1, 1]),
        (spaces.Box(0, 1, (1,)), 0.5, [0.5]),
        (spaces.Box(0, 9, (2, 2)), [1, 2, 3, 4], [1, 2, 3, 4]),
        (spaces.Discrete(3, start=1), np.array([3.0]), [0, 0, 1]),
        (NESTED, {"keys": [True, (0, 1)], "at": (1, 2, 0)}, [1, 2, 0, 0, 1, 0, 1]),
    ],
)
def test_an_observation_with_one_meaning_is_taken(register, space, observation, expected):
    env = stepped(register(space=space, observation=observation))
    assert env.transition["next", "observation"].tolist() == [expected]
    assert not env.simulator.doubts()


@pytest.mark.parametrize("space", [NESTED, spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, -1], [0, 5]])])
def test_observations_are_laid_out_as_gymnasium_flattens_them(space):
    space.seed(0)
    for observation in (space.sample() for _ in range(20)):
        assert observation_encoder(space)[1](observation).tolist() == spaces.flatten(space, observation).tolist()


@pytest.mark.parametrize(
    ("space", "observation", "warning"),
    [
        (VECTOR, np.array([0, 2.1, 0]), None),
        (VECTOR, np.array([0, 40, 0]), "holds 40, which is outside its space Box(-2.0, 2.0, (3,), float32)"),
        (spaces.Box(0, np.inf, (1,)), np.array([-3]), "holds -3"),
        (spaces.Box(0, 9, (1,), np.int64), np.array([0.5]), "holds 0.5"),
        (spaces.MultiBinary(2), np.array([0, 2]), "holds 2"),
        (NESTED, {"at": np.zeros(3), "keys": (0, [0, 1]), "goal": 1}, "has the key 'goal'"),
    ],
)
def test_an_observation_far_outside_its_space_is_used_with_one_warning(register, space, observation, warning, caplog):
    folder = train(small("ppo", *register(space=space, limit=4, observation=observation), "train.frames=96"))
    assert folder.result().score == 4
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


@pytest.mark.parametrize("reward", [np.array([2.0]), [[2]], torch.tensor([2.0]), np.int8(2)])
@pytest.mark.parametrize("terminated", [np.array([True]), 1, torch.tensor(True)])
def test_a_reward_and_a_flag_may_come_in_any_wrapping(register, reward, terminated):
    after = stepped(register(reward=reward, terminated=terminated, truncated=[False])).transition["next"]
    assert [after[key].item() for key in ("reward", "terminated", "truncated")] == [2, True, False]


@pytest.mark.parametrize("algo", ["ppo", "mcts"])
def test_a_run_scores_a_reward_of_one_element(register, algo):
    overrides = register(at=2, reward=np.array([4.0]), terminated=[True])
    assert train(small(algo, *overrides, "train.frames=16")).result().score == 5


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"reward": None}, "the reward is None, which is not a number"),
        ({"reward": "high"}, "the reward is 'high'"),
        ({"reward": np.ones(2)}, "the reward is array([1., 1.]), which has the shape (2,)"),
        ({"reward": torch.ones(2)}, "which has the shape (2,)"),
        ({"terminated": np.zeros(2, bool)}, "terminated is array([False, False]), which is not one truth value"),
        ({"terminated": {"__all__": False}}, "terminated is {'__all__': False}"),
        ({"truncated": "False"}, "truncated is 'False'"),
    ],
)
def test_a_reward_or_a_flag_that_is_not_one_value_is_refused(register, odd, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        stepped(register(at=LATE, **odd), LATE)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"observation": np.array([0, np.nan, 0])}, "entry 1 of an observation is nan"),
        ({"observation": np.array([np.inf, 0, 0])}, "entry 0 of an observation is inf"),
        ({"reward": -np.inf}, "a reward is -inf"),
    ],
)
def test_training_names_a_value_that_is_not_finite(register, algo, odd, message):
    with pytest.raises(RlrunError, match=f"Odd-v0, by frame 48: {message}"):
        train(small(algo, *register(at=20, **odd)))


def test_a_clipped_infinity_and_an_unused_last_observation_are_no_mistake(register):
    infinite = register(limit=4, observation=np.full(3, np.inf))
    assert train(small("ppo", *infinite, "env.transforms=[{clip_observations:5}]", "train.frames=32")).result().score
    last = register(at=3, observation=np.full(3, np.nan), terminated=True)
    assert train(small("dqn", *last, "train.frames=96"), "last").result().score == 3


class FourResults(Scripted):
    def step(self, action):
        return np.zeros(3), 1.0, False, {}


class NoResult(Scripted):
    def step(self, action):
        pass


class NoSeed(Scripted):
    def reset(self):
        return super().reset()


class NoOptions(Scripted):
    def reset(self, seed=None):
        return super().reset()


class NoInfo(Scripted):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0]


class NoSpace(gym.Env):
    action_space = spaces.Discrete(2)


@pytest.mark.parametrize("limit", [None, 10])  # a time limit's wrapper is then the first to trip
@pytest.mark.parametrize(
    ("cls", "kwargs", "message"),
    [
        (FourResults, {}, r"step returned 4 values, and not 5 values\. Return \(observation, reward, terminated"),
        (NoResult, {}, "step returned NoneType"),
        (NoSeed, {}, r"reset takes no argument 'seed'\. Define it as `def reset\(self, \*, seed=None"),
        (NoOptions, {}, "reset takes no argument 'options'"),
        (NoInfo, {}, r"reset returned array.*return \(observation, info\)"),
        (NoInfo, {"space": spaces.Box(0, 1, (2,))}, "reset returned array"),
        (NoInfo, {"space": spaces.Tuple([spaces.Discrete(2)] * 2)}, r"reset returned \("),
        (NoSpace, {}, "has no observation_space"),
    ],
)
def test_a_departure_from_gymnasiums_interface_is_named(register, cls, kwargs, message, limit):
    with pytest.raises(UsageError, match=message):
        stepped(register(cls, limit, **kwargs))


def test_an_error_in_the_environments_own_code_keeps_its_traceback(register):
    class Buggy(Scripted):
        def step(self, action):
            _, _, _, _, _ = range(4)

    with pytest.raises(ValueError, match="not enough values") as raised:
        stepped(register(Buggy))
    assert not isinstance(raised.value, UsageError)


def test_a_worker_reports_mistakes_and_doubts_as_this_process_does():
    with batched([*toy("Careless"), "env.workers=1"]) as env:
        env.step()
        assert "holds -49" in env.simulator.doubts()[0]
        with pytest.raises(UsageError, match="reward is None"):
            env.step()


@pytest.mark.parametrize(
    ("overrides", "fix"),
    [
        (["env.id=Labyrinth-v0"], "env.id=my_module:Labyrinth-v0"),
        (["env.id=json:Labyrinth-v0"], "Importing json did not register it"),
        (toy("Words"), "gymnasium.wrappers.TransformObservation"),
        (toy("Counter", actions="text"), "gymnasium.wrappers.TransformAction"),
    ],
)
def test_an_unknown_id_or_space_names_the_way_out(overrides, fix):
    with pytest.raises(UsageError, match=re.escape(fix)):
        batched(overrides)
