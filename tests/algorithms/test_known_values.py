"""Reward is 1 a step and gamma is 0.5. Every episode is one step from observation 0 to observation 1.

After a termination the first state is worth 1. After a time limit it is worth 1 + V(1) / 2, where V(1) is the value
of the true last observation. With V(x) = 6x that is 4, and bootstrapping from the next episode's start would give 1.
"""

import copy

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from tests.support.training import small, toy, trainer

ENDINGS = {"terminated": "env.kwargs.length=1", "truncated": "env.max_episode_steps=1"}
VALUES = pytest.mark.parametrize(("ending", "value"), [("terminated", 1.0), ("truncated", 4.0)])
ONE_UPDATE = ("algo.gradient_steps=1", "algo.warmup_frames=0")


def set_linear(network, slope):
    """Make a network without hidden layers return `slope` times the observation."""
    network = getattr(network, "mlp", network)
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
@pytest.mark.parametrize("algo", ["ppo", "a2c", "reinforce", "impala"])
def test_a_policy_gradient_bootstraps_only_from_a_time_limit(algo, ending, value):
    run = linear(algo, ending)
    set_linear(run.agent.algorithm.network.critic, 6)
    run.step()
    assert run.learner.batches.rows["value_target"].tolist() == pytest.approx([value] * 16)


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
        copied.append(torch.equal(dqn.q.mlp.weight0, dqn.q_target.mlp.weight0))
    assert copied == [False, False, True] * 2


@pytest.mark.parametrize("lag", [0, 3])
def test_impalas_actors_have_the_weights_of_a_fixed_number_of_updates_ago(lag):
    run = trainer(small("impala", f"algo.actor_lag={lag}", "algo.epochs=1", "algo.lr=0.05", "env.id=CartPole-v1"))
    history = []
    for done in range(6):
        history.append(copy.deepcopy(run.agent.algorithm.network))
        run.step()
        rollout = run.collector.rollout
        log_probs = [old.policy(rollout["observation"]).log_prob(rollout["action"]) for old in history]
        acted = [torch.allclose(log_prob, rollout["log_prob"], atol=1e-6) for log_prob in log_probs]
        assert acted == [version == max(0, done - lag) for version in range(done + 1)]


@pytest.mark.parametrize("algo", ["td3", "redq", "crossq"])
def test_the_actor_steps_once_in_policy_delay_updates(algo):
    run = trainer(small(algo, *ONE_UPDATE, "algo.policy_delay=3"))
    moved = []
    for _ in range(6):
        before = parameters_to_vector(run.agent.algorithm.actor.parameters())
        run.step()
        moved.append(not torch.equal(before, parameters_to_vector(run.agent.algorithm.actor.parameters())))
        assert ("loss/policy" in run.learner.take_metrics()) == moved[-1]
    assert moved == [False, False, True] * 2


@pytest.mark.parametrize("algo", ["sac", "discrete_sac", "ddpg", "td3", "redq", "tqc"])
def test_targets_move_by_tau(algo):
    run = trainer(small(algo, "algo.gradient_steps=2", "algo.warmup_frames=0", "algo.tau=1"))
    run.step()
    networks = dict(run.agent.algorithm.named_children())
    pairs = [(networks[name], networks[name.removesuffix("_target")]) for name in networks if name.endswith("_target")]
    assert pairs and all(torch.equal(*(parameters_to_vector(each.parameters()) for each in pair)) for pair in pairs)


@pytest.mark.parametrize("algo", ["sac", "redq", "tqc", "crossq"])
def test_the_target_entropy_follows_the_action_size(algo):
    assert trainer(small(algo, "env=hopper")).agent.algorithm.derived() == {"target_entropy": -3.0}
