import numpy as np
import pytest
import torch

from rlrun.envs import batched as batched_module
from rlrun.envs.batched import evaluation_seeds, training_seeds
from rlrun.errors import UsageError
from tests.support.training import batched, small, toy, trainer


def walk(env, steps):
    for _ in range(steps):
        env.step()
        env.advance()


@pytest.mark.parametrize(
    ("ending", "flag", "other"),
    [("env.kwargs.length=3", "terminated", "truncated"), ("env.max_episode_steps=3", "truncated", "terminated")],
)
def test_no_transition_spans_a_reset(ending, flag, other):
    collector = trainer(small("ppo", *toy("Counter"), ending)).collector
    collector.collect()
    rollout = collector.rollout[:, 0]
    assert rollout["observation"].flatten().tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert rollout["next", "observation"].flatten().tolist() == [1, 2, 3, 1, 2, 3, 1, 2]
    assert rollout["next", flag].nonzero().flatten().tolist() == [2, 5]
    assert not rollout["next", other].any()
    assert [episode[1:] for episode in collector.env.finished] == [(3.0, 3)] * 4


def test_dict_and_discrete_observations_become_one_vector():
    env = batched(toy("Nested"))
    walk(env, 3)
    assert env.transition["observation"].tolist() == [[0, 1, 3, 3]]
    assert batched(["env.id=FrozenLake-v1"]).transition["observation"].tolist() == [[1] + [0] * 15]


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        ("from_five", 2, 7),
        ("box", [0.5, -7], [0.5, -1]),
        ("uneven", [0.5, 9], [[7.5, -1]]),
        ("unbounded", [30], [30]),
    ],
)
def test_actions_reach_the_environment_in_its_own_space(space, action, expected):
    env = batched(toy("Counter", actions=space))
    env.transition["action"][0] = torch.tensor(action)
    env.step()
    np.testing.assert_array_equal(env.simulator.envs[0].unwrapped.last_action[0], expected)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (toy("Words"), "Text"),
        (toy("Counter", actions="text"), "Text"),
        (["env.id=CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["env.id=nowhere:X-v0"], "cannot import 'nowhere'"),
        (["env.id=Pendulum-v1", "env.kwargs.gravity=9"], "unexpected keyword argument 'gravity'"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(overrides, message):
    with pytest.raises(UsageError, match=message):
        batched(overrides)


def test_neighbouring_runs_and_evaluation_share_no_start():
    sources = [training_seeds(0), training_seeds(1), evaluation_seeds(4)]
    seeds = [source(index, episode) for source in sources for index in range(4) for episode in range(100)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(("name", "problem"), [("Unrepeatable", "fresh episodes"), ("Ageing", "Ageing.age")])
def test_an_episode_that_cannot_be_restored_says_so(name, problem):
    first, second = (batched(toy(name, length=5)) for _ in range(2))
    walk(first, 23)
    assert problem in second.restore(first.state())


def test_an_endless_episode_keeps_a_bounded_history(monkeypatch):
    monkeypatch.setattr(batched_module, "MAX_REPLAYED_STEPS", 10)
    first, second = (batched(toy("Counter")) for _ in range(2))
    walk(first, 50)
    assert len(first.state().actions) == 10
    assert "fresh episodes" in second.restore(first.state())
