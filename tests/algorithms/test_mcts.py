import pytest

from rlrun.errors import UsageError
from tests.support.training import outcome, small, toy, train

ONLY_EVALUATED = ["algo=mcts", "train.frames=1", "algo.rollout_steps=1", "logger=none", "video.enabled=false"]


def test_it_balances_the_pole():
    assert train([*ONLY_EVALUATED, "eval.episodes=1"]).result().score >= 475


def test_it_crosses_a_slippery_lake_far_more_often_than_chance():
    lake = ["env=frozenlake", "env.kwargs.desc=[SFF,FHF,HFG]", "algo.simulations=40", "algo.depth=30"]
    assert train([*ONLY_EVALUATED, *lake]).result().score >= 0.5  # at random, under 0.1


@pytest.mark.parametrize("own", [False, True])
def test_it_cannot_foresee_a_coin(own):
    coin = [*toy("Coin", length=200, own=own), "algo.simulations=4", "algo.depth=1", "eval.episodes=2"]
    assert 80 < train([*ONLY_EVALUATED, *coin]).result().score < 120


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (["env=lunarlander"], "LunarLander-v3 is not one: pickling it keeps only its arguments"),
        (["env=pong"], "Pong-v5 is not one"),
        (toy("Locked"), "Locked-v0 is not one: .*lock"),
        (toy("Forgetful"), "Forgetful-v0 is not one: .* the same step"),
        (["env=pendulum"], "needs discrete actions"),
    ],
)
def test_an_environment_that_cannot_be_restored_is_refused_by_name(env, cause):
    with pytest.raises(UsageError, match=cause):
        train(small("mcts", *env))


def test_the_fingerprint_tells_searches_apart_and_a_video_changes_nothing():
    overrides = small("mcts", "train.frames=32")
    plain, with_video = train(overrides, "plain"), train([*overrides, "video.enabled=true"], "with_video")
    assert outcome(plain) == outcome(with_video) and (with_video.videos / "final.mp4").exists()
    assert train([*overrides, "algo.gamma=0.5"], "other").result().fingerprint != plain.result().fingerprint


def test_an_end_is_worth_nothing_more_even_if_it_looks_like_the_start():
    assert train([*ONLY_EVALUATED, *toy("Quit"), "eval.episodes=1"]).result().score == 5
