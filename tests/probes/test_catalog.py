"""Each probe passes a right learner, finds its bug, and accuses neither a slow learner nor one with another bug."""

import gymnasium as gym
import numpy as np
import pytest

from rlrun.probes.options import ENV_ID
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
        ("learns", "continuous", "blind", {"blind"}, "cannot tell observations apart"),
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


def test_a_policy_that_has_saturated_is_worth_another_seed():
    def saturated(env, seed, steps):
        for _ in range(steps):
            env.reset()
            env.step(np.ones(1))

    assert reading("reset", "continuous", steps=2000, learn=saturated).outcome == "mixed"


def test_actions_that_reach_their_bounds_pass():
    assert reading("bounds", "continuous").outcome == "right"


@pytest.mark.parametrize(
    ("bug", "findings"), [("", ()), ("remembers", ("leaks",)), ("keeps_frames", ("leaks",)), ("forgets", ("forgets",))]
)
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
    assert "is fixed or moves very slowly" in found.text


def test_an_entropy_that_creeps_towards_its_target_is_waited_for():
    def creeping(env, seed, steps):
        rng = np.random.default_rng(seed)
        for step in range(steps):
            env.reset()
            std = np.exp(max(-0.5 - 4e-5 * step, -1)) / np.sqrt(2 * np.pi * np.e)
            env.step(rng.normal([0.45, -0.45, 0.45, -0.45], std))

    assert reading("entropy", "continuous", {"target_entropy": -1}, learn=creeping).outcome == "right"


def test_noise_that_is_held_for_several_steps_has_the_same_entropy():
    def held(env, seed, steps):
        rng, std = np.random.default_rng(seed), np.exp(-1) / np.sqrt(2 * np.pi * np.e)
        for noise in rng.normal(0, std, (steps // 4, 4)).repeat(4, axis=0):
            env.reset()
            env.step(np.array([0.45, -0.45, 0.45, -0.45]) + noise + rng.normal(0, 1e-4, 4))

    assert reading("entropy", "continuous", {"target_entropy": -1}, learn=held).estimate == pytest.approx(-1, abs=0.1)


def monte_carlo(env, seed, steps, copy_every):
    """Its returns run to an episode's end. Only after a truncation does it need its values, of which it uses a copy."""
    rng, (seen, _), episode = np.random.default_rng(seed), env.reset(seed=seed), []
    q = np.zeros((2, len(seen)))
    for step in range(steps):
        if step % copy_every == 0:
            copy = q.copy()
        action = int(rng.integers(2) if rng.random() < 0.2 else (q @ seen).argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        episode.append((seen, action, reward))
        seen = after
        if terminated or truncated:
            value = 0 if terminated else (copy @ after).max()
            while episode:
                seen, action, reward = episode.pop()
                value = reward + 0.99 * value
                q[action] += 0.2 * (value - q[action] @ seen) * seen
            seen, _ = env.reset()


@pytest.mark.parametrize(("steps", "outcome"), [(9000, "mixed"), (50_000, "right")])
def test_a_slow_target_network_does_not_pass_for_a_time_limit_that_ends_the_return(steps, outcome):
    assert reading("time_limit", steps=steps, learn=monte_carlo, copy_every=10_000).outcome == outcome


class Padded(gym.Wrapper):
    def step(self, action):
        outcome = self.env.step(action)
        for _ in range(3 * any(outcome[2:4])):
            self.env.step(0)
        return outcome


class Evaluated(gym.Wrapper):
    """An unseeded copy takes as many steps, a hundred at a time."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 1:
            self.other = gym.make(ENV_ID)
        for _ in range(100 * (self.steps % 100 == 0)):
            self.other.reset()
            self.other.step(0)
        return self.env.step(action)


class Renewed(gym.Wrapper):
    def reset(self, seed=None):
        self.episode = self.episode + 1 if seed is None else seed * 10**6
        self.env = gym.make(ENV_ID)
        return self.env.reset(seed=self.episode)


def checked(env):
    for _ in range(11):
        env.reset()
        env.step(env.action_space.sample())
    return env


@pytest.mark.parametrize(
    ("name", "habit"),
    [("learns", Padded), ("termination", Padded), ("seeding", Evaluated), ("seeding", Renewed), ("seeding", checked)],
)
def test_a_scripts_habits_are_no_bugs(name, habit):
    assert reading(name, steps=6000, learn=lambda env, seed, steps: train(habit(env), seed, steps)).outcome == "right"


@pytest.mark.parametrize(("seed_of_other", "words"), [(None, "not given the seed"), (0, "have the same seed")])
def test_every_copy_of_a_vector_environment_needs_a_seed_of_its_own(seed_of_other, words):
    def two_copies(env, seed, steps):
        rng, envs = np.random.default_rng(seed), (env, gym.make(ENV_ID))
        seen = [env.reset(seed=seed)[0], envs[1].reset(seed=None if seed_of_other is None else seed)[0]]
        for step in range(steps):
            envs[step % 2].step(int(seen[step % 2][1] if seen[step % 2][:2].any() else rng.integers(2)))
            seen[step % 2] = envs[step % 2].reset()[0]

    assert words in reading("seeding", steps=4000, learn=two_copies).text
