import numpy as np
import pytest

from rlrun import load_metrics
from rlrun.config.compose import load_config
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.envs.masks import legal_actions
from rlrun.training.inference.evaluation import evaluate
from rlrun.training.inference.load import evaluate_run
from rlrun.training.rng import generator
from tests.support.training import small, toy, train


def test_evaluation_plays_a_fixed_set_of_episodes_and_caps_endless_ones():
    assert evaluate(None, load_config(toy("Uneven")), 37)["eval/return"] == 19.0  # the mean of 1 to 37
    assert evaluate(None, load_config([*toy("Counter"), "eval.max_steps=9"]), 2)["eval/length"] == 9


@pytest.mark.parametrize("algo", ["ppo", "mcts"])
def test_a_sampled_evaluation_repeats_itself_and_changes_nothing_in_training(algo):
    overrides = small(algo, "train.frames=96", "eval.every=48", "eval.episodes=4", "env.max_episode_steps=30")
    greedy, sampled = train(overrides, "greedy"), train([*overrides, "eval.greedy=false"], "sampled")
    assert greedy.result().fingerprint == sampled.result().fingerprint
    assert evaluate_run(greedy, overrides=["eval.greedy=false"])["eval/return"] == sampled.result().score
    assert algo == "mcts" or greedy.result().score != sampled.result().score


def test_the_success_rate_is_of_what_episodes_say_at_their_end():
    config = load_config(toy("Doors", length=1))
    with BatchedEnv(config.env, 16, evaluation_seeds(16)) as env:
        mask = env.transition["action_mask"].numpy().copy()
    draws = generator(0, "random policy").random(16)
    highest = legal_actions(mask, draws) == legal_actions(mask, np.full(16, 0.999))
    assert 0 < evaluate(None, config, 16)["eval/success_rate"] == highest.mean() < 1
    assert "eval/success_rate" not in evaluate(None, load_config([]), 1)
    metrics = load_metrics(train(small("ppo", *toy("Doors", length=1), "algo.lr=0.02")).path)
    assert metrics["train/success_rate"][0] < 0.7 < 0.9 < metrics["train/success_rate"][-1] <= 1
