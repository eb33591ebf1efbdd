"""`Doors` raises at an illegal action, so a run that finishes has sent none."""

import gymnasium as gym
import pytest
import torch

import rlrun
from rlrun.algorithms.ppo import PPO
from rlrun.config.compose import load_config
from rlrun.training.inference.evaluation import evaluate
from tests.support.datasets import by_minari
from tests.support.training import DOORS, interrupt, outcome, small, toy, train, trainer

ONLINE = ["ppo", "a2c", "impala", "reinforce", "dqn", "discrete_sac", "cql dataset.id=null", "iql dataset.id=null"]
SHORT = (DOORS, "train.frames=160", "eval.every=0")


@pytest.mark.parametrize("case", [*ONLINE, "mcts", "dqn env.workers=1 train.asynchronous=true"])
def test_no_illegal_action_is_sent_in_training_evaluating_or_resuming(case):
    overrides = small(*case.split(), *SHORT, "env.transforms=[{step_limit:5}]")
    interrupt(overrides, 48)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


def test_episodes_of_unlike_lengths_are_restored_without_an_illegal_action():
    run, restored = (trainer(small("ppo", DOORS)) for _ in range(2))
    run.step()
    run.env._begin([1])
    run.step()
    assert restored.env.restore(run.env.state()) is None


@pytest.mark.parametrize("algo", ["bc", "dt"])
def test_an_offline_policy_keeps_to_the_mask_when_it_is_scored(algo):
    data = f"dataset.id={by_minari(gym.make('tests.support.envs:Doors-v0', strict=False))}"
    assert train(small(algo, data, "env.spec=null", DOORS, "env.kwargs.strict=true", "train.updates=4")).result().score


@pytest.mark.parametrize("case", [*ONLINE, "dqn algo.double=true algo.n_step=2"])
def test_what_a_network_says_of_an_illegal_action_changes_no_loss(case):
    def losses(bias):
        run = trainer(small(*case.split(), DOORS, "algo.actor_lag=0" if case == "impala" else "seed=0"))
        while not run.learner.updates:
            run.step()
        batch = run.learner.batch().clone()
        batch["action"].clamp_(max=3)
        for mask in (batch["action_mask"], batch["next", "action_mask"]):
            mask[:, :4], mask[:, 4] = True, False
        for name, parameter in run.agent.named_parameters():
            if name.endswith("bias2") and parameter.shape[-1] == 5:
                parameter.detach()[..., 4] += bias
        return run.agent.algorithm.update(batch)

    torch.testing.assert_close(losses(50), losses(0))


def test_discrete_sac_aims_at_a_share_of_the_entropy_that_the_mask_allows():
    run = trainer(small("discrete_sac", DOORS, "algo.initial_alpha=2"))
    run.step()
    batch = run.learner.batch().clone()
    batch["action_mask"][:], batch["action"][:] = torch.arange(5) == 0, 0
    found = run.agent.algorithm.update(batch)
    assert (found["algo/entropy"], found["loss/alpha"]) == (0, 0)


def test_the_random_score_and_a_loaded_policy_keep_to_the_mask():
    assert evaluate(None, load_config([DOORS]), 16)["eval/length"] == 7
    env = gym.make("tests.support.envs:Doors-v0")
    policy, (observation, _) = rlrun.load_policy(train(small("dqn", *SHORT)).path), env.reset(seed=0)
    assert [policy(observation, action_mask=mask) for mask in torch.eye(5).numpy()] == [0, 1, 2, 3, 4]
    assert policy(observation[None].repeat(2, 0), action_mask=torch.eye(5)[3:].numpy()).tolist() == [3, 4]
    with pytest.raises(rlrun.UsageError, match="keeps to an action mask"):
        policy(observation)
    policy = rlrun.load_policy(train(small("ppo", *SHORT, "env.kwargs.source=observation"), "dict").path)
    assert policy({"noise": observation, "action_mask": [0, 0, 1, 0, 0]}) == 2


def test_a_mask_without_a_legal_action_ends_the_run_with_its_cause():
    with pytest.raises(
        rlrun.RlrunError, match=r"Doors-v0: the action mask .* allows no action, but the episode goes on"
    ):
        train(small("ppo", *toy("Doors", shut_at=3)))


class Heedless(PPO):
    def act(self, step, explore):
        return super().act(step.exclude("action_mask"), explore)


class Boastful(Heedless):
    uses_masks = True


def test_an_algorithm_that_cannot_use_a_mask_says_so_and_one_that_breaks_it_is_stopped(caplog):
    overrides = small("ppo", *SHORT, "env.kwargs.strict=false", f"algo._target_={__name__}.Heedless")
    assert outcome(train(overrides)) == outcome(train([*overrides, "env.action_mask=false"], "ignored"))
    assert caplog.text.count("cannot use the action mask") == 1
    with pytest.raises(rlrun.UsageError, match="cannot use the action mask"):
        train([*overrides, "env.action_mask=true"], "refused")
    with pytest.raises(rlrun.RlrunError, match="its mask forbids"):
        train([*overrides, f"algo._target_={__name__}.Boastful"], "stopped")
