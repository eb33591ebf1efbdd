"""Reward is 1 a step and gamma is 0.5. Every episode is one step from observation 0 to observation 1.

After a termination the first state is worth 1. After a time limit it is worth 1 + V(1) / 2, where V(1) is the value
of the true last observation. With V(x) = 6x that is 4, and bootstrapping from the next episode's start would give 1.
"""

import pytest
import torch

from tests.support.training import small, toy, trainer

ENDINGS = {"terminated": "env.kwargs.length=1", "truncated": "env.max_episode_steps=1"}
VALUES = pytest.mark.parametrize(("ending", "value"), [("terminated", 1.0), ("truncated", 4.0)])
ONE_UPDATE = ("algo.gradient_steps=1", "algo.warmup_frames=0")


def set_linear(network, slope):
    """Make a network without hidden layers return `slope` times the observation."""
    with torch.no_grad():
        network.bias0.zero_()
        network.weight0.zero_()
        network.weight0[..., 0, :] = slope


def linear(algo, ending, *overrides, **kwargs):
    settings = ["algo.hidden=[]", "algo.gamma=0.5", ENDINGS[ending], *overrides]
    return trainer(small(algo, *toy("Counter", **kwargs), *settings))


def first_loss(run):
    run.step()
    return run.learner.take_metrics()["loss/q"]


@VALUES
def test_ppo_bootstraps_only_from_a_time_limit(ending, value):
    run = linear("ppo", ending)
    set_linear(run.agent.algorithm.critic, 6)
    run.step()
    assert run.learner.experience.rows["value_target"].unique().tolist() == [value]


@VALUES
def test_dqn_bootstraps_only_from_a_time_limit(ending, value):
    run = linear("dqn", ending, *ONE_UPDATE)
    set_linear(run.agent.algorithm.q, 0)
    set_linear(run.agent.algorithm.q_target, 6)
    assert first_loss(run) == value - 0.5  # Huber's loss of an estimate of 0


@VALUES
def test_sac_bootstraps_only_from_a_time_limit(ending, value):
    run = linear("sac", ending, *ONE_UPDATE, "algo.initial_alpha=1e-12", actions="box")
    set_linear(run.agent.algorithm.critics, 0)
    set_linear(run.agent.algorithm.critics_target, torch.tensor([[9.0], [6.0]]))  # the smaller one counts
    assert first_loss(run) == pytest.approx(value**2)  # half the squared error, for each of two critics


def test_dqn_copies_its_target_on_schedule():
    run = trainer(small("dqn", "algo.target_every=3", "algo.gradient_steps=1", "algo.warmup_frames=0"))
    dqn, copied = run.agent.algorithm, []
    for _ in range(6):
        run.step()
        copied.append(torch.equal(dqn.q.weight0, dqn.q_target.weight0))
    assert copied == [False, False, True] * 2


def test_sac_aims_for_an_entropy_that_follows_the_action_size():
    assert trainer(small("sac", "env=hopper")).agent.algorithm.derived() == {"target_entropy": -3.0}
