from rlrun.config.compose import load_config
from rlrun.training.inference.evaluation import evaluate
from tests.support.training import toy


def test_evaluation_plays_a_fixed_set_of_episodes_and_caps_endless_ones():
    assert evaluate(None, load_config(toy("Uneven")), 37)["eval/return"] == 19.0  # the mean of 1 to 37
    assert evaluate(None, load_config([*toy("Counter"), "eval.max_steps=9"]), 2)["eval/length"] == 9
