import pytest

from tests.support.training import train

QUIET = ["video.enabled=false", "logger=none", "eval.every=0"]


@pytest.mark.parametrize(
    ("overrides", "floor"),
    [
        ("algo=ppo", 150),  # a random policy scores about 22
        ("algo=dqn train.frames=10000", 100),
        ("algo=sac train.frames=5000 eval.episodes=16", -700),  # a random policy scores about -1200
    ],
)
def test_a_short_run_is_far_better_than_chance(overrides, floor):
    assert train([*overrides.split(), *QUIET]).result().score > floor


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "target"), [("ppo", 475), ("dqn", 475), ("sac", -200)])
def test_default_settings_solve_the_default_environment_on_four_of_five_seeds(algo, target):
    scores = [train([f"algo={algo}", f"seed={seed}", *QUIET], f"run{seed}").result().score for seed in range(5)]
    assert sum(score >= target for score in scores) >= 4, scores
