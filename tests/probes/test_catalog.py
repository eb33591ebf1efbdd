"""Each probe passes a right learner, finds its bug, and accuses neither a slow learner nor one with another bug."""

import numpy as np
import pytest

from tests.support.probing import reading
from tests.support.toy_learner import train

BOTH = pytest.mark.parametrize("actions", ["discrete", "continuous"])
CREDIT = ["credit_after_termination", "credit_after_truncation"]
EVERYWHERE = ["learns", "termination", "time_limit", "reset", "discount", "seeding"]


@BOTH
@pytest.mark.parametrize("name", EVERYWHERE)
def test_a_right_learner_is_right(name, actions):
    assert reading(name, actions, {"gamma": 0.99}).outcome == "right"


@pytest.mark.parametrize("rate", [0, 1e-4])
@pytest.mark.parametrize("name", [*EVERYWHERE, "bounds", "memory"])
def test_a_slow_learner_is_never_wrong(name, rate):
    assert reading(name, "continuous", {"gamma": 0.99}, steps=4000, rate=rate).outcome == "slow"


@pytest.mark.parametrize(
    ("name", "actions", "bug", "findings", "words"),
    [
        ("learns", "discrete", "argmin", {"avoids"}, "argmin"),
        ("learns", "continuous", "blind", {"blind"}, "cannot tell what it saw"),
        ("termination", "discrete", "ignores_termination", {"last_observation", "at_the_limit"}, "(1 - terminated)"),
        ("termination", "continuous", "limit_wins", {"at_the_limit"}, "truncated and not terminated"),
        ("time_limit", "discrete", "truncation_ends", {"truncated"}, "terminated or truncated"),
        ("time_limit", "continuous", "reset_observation", {"truncated"}, "observation after the reset"),
        ("reset", "discrete", "reset_observation", {"start_after_truncation"}, "first observation"),
        ("reset", "continuous", "leaks_credit", {*CREDIT, "start_after_truncation"}, "GAE"),
        ("reset", "discrete", "false_transition", {"false_transition"}, "Gymnasium 1"),
        ("bounds", "continuous", "unclipped", {"leaves"}, "should stay in"),
        ("bounds", "continuous", "unscaled", {"misses 2", "misses 3"}, "not scaled"),
        ("seeding", "discrete", "unseeded", {"actions differ"}, "first differed at step"),
        ("seeding", "discrete", "constant_seed", {"actions repeat"}, "the very same actions"),
        ("seeding", "discrete", "env_unseeded", {"environment differs"}, "not given the seed"),
        ("seeding", "discrete", "env_constant_seed", {"environment repeats"}, "constant seed"),
        ("seeding", "discrete", "reseeds", {"environment repeats"}, "the same seed every time"),
    ],
)
def test_a_bug_is_found_and_its_cause_is_named(name, actions, bug, findings, words):
    found = reading(name, actions, bug=bug)
    assert (found.outcome, set(found.findings)) == ("wrong", findings)
    assert words in found.text


@pytest.mark.parametrize("name", ["termination", "reset", "discount"])
def test_a_truncation_that_ends_the_return_is_blamed_on_no_other_probe(name):
    assert reading(name, claims={"gamma": 0.99}, bug="truncation_ends").outcome == "right"


@pytest.mark.parametrize(("claimed", "true"), [(0.99, 0.9), (0.99, 0.8), (0.9, 1.0), (0.9, 0.81), (0.5, 0.9)])
def test_a_wrong_discount_is_estimated(claimed, true):
    found = reading("discount", claims={"gamma": claimed}, gamma=true)
    assert (found.outcome, found.findings) == ("wrong", ("too low" if true < claimed else "too high",))
    assert found.estimate == pytest.approx(true, abs=0.03 if claimed > 0.5 else 0.1)
    assert f"acts as if the discount were {found.estimate:.2f}, not {claimed}" in found.text


@pytest.mark.parametrize("gamma", [0.3, 0.5, 0.8, 0.9, 0.95, 1.0])
def test_any_right_discount_passes(gamma):
    assert reading("discount", claims={"gamma": gamma}, gamma=gamma).outcome == "right"


def test_a_discount_that_nobody_claimed_is_only_reported():
    found = reading("discount", gamma=0.9)
    assert (found.outcome, found.estimate) == ("right", 0.9)


def test_clipped_rewards_do_not_pass_for_a_low_discount():
    found = reading("discount", claims={"gamma": 0.99}, steps=12_000, bug="clips_rewards")
    assert found.outcome in ("slow", "mixed")


def test_a_long_warm_up_is_not_taken_for_a_learner_that_has_settled():
    def late(env, seed, steps):
        env.action_space.seed(seed)
        env.reset(seed=seed)
        for _ in range(5000):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
        train(env, seed, steps - 5000)

    assert reading("time_limit", learn=late).outcome == "right"


def test_actions_that_reach_their_bounds_pass():
    assert reading("bounds", "continuous").outcome == "right"


@pytest.mark.parametrize(("bug", "findings"), [("", ()), ("remembers", ("leaks",)), ("forgets", ("forgets",))])
def test_memory_has_to_last_for_an_episode_and_no_longer(bug, findings):
    found = reading("memory", "continuous", memory=True, bug=bug, rate=0.02)
    assert (found.outcome, found.findings) == ("wrong" if findings else "right", findings)


def soft_learner(env, seed, steps, target, rate=1e-3):
    """Fits the reward's bowl, and then plays the best Gaussian for a temperature that it tunes as SAC does."""
    rng, size = np.random.default_rng(seed), env.action_space.shape[0]

    def reward(action):
        env.reset()
        return env.step(action.clip(-1, 1))[1]

    tried = rng.uniform(-1, 1, (100, size))
    terms = np.column_stack([np.square(tried).sum(1), tried, np.ones(len(tried))])
    curvature, *slope, _ = -np.linalg.lstsq(terms, [reward(it) for it in tried])[0]
    log_alpha = 0.0
    for _ in range(steps):
        variance = np.exp(log_alpha) / (2 * curvature)
        reward(rng.normal(-np.array(slope) / (2 * curvature), np.sqrt(variance)))
        log_alpha += rate * np.sign(target - np.log(2 * np.pi * np.e * variance) / 2)


@pytest.mark.parametrize(
    ("claimed", "true", "outcome"), [(-1, -1, "right"), (-2, -2, "right"), (-1, -0.25, "wrong"), (-1, -2, "wrong")]
)
def test_the_entropy_that_a_learner_settles_at_is_measured(claimed, true, outcome):
    found = reading("entropy", "continuous", {"target_entropy": claimed}, learn=soft_learner, target=true)
    assert found.outcome == outcome
    assert found.estimate == pytest.approx(true, abs=0.1)


@pytest.mark.parametrize("rate", [0, 2e-5])
def test_a_temperature_that_hardly_moves_neither_passes_nor_fails(rate):
    found = reading(
        "entropy", "continuous", {"target_entropy": -1}, steps=8000, learn=soft_learner, target=-1, rate=rate
    )
    assert found.outcome == "slow"
    assert "fixed, or moves very slowly" in found.text
