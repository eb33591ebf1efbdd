import itertools

import numpy as np
import pytest

from rlrun.errors import UsageError
from rlrun.training.inference.play import NoisyActor, play
from tests.support.training import batched, toy


def random_play(env, steps, **options):
    return itertools.islice(play(env, NoisyActor(None, env, np.random.default_rng(0)), **options), steps)


def test_each_transition_is_seen_before_its_reset_with_its_raw_reward():
    with batched([*toy("Counter", length=2), "env.transforms=[{clip_rewards:0.25}]"]) as env:
        seen = [
            (it.observation.item(), it.next_observation.item(), it.reward.item(), env.ending_episodes())
            for it in random_play(env, 3)
        ]
        assert seen == [(0, 1, 1, []), (1, 2, 1, [(0, 2.0, 2)]), (0, 1, 1, [])]
        assert not env.finished  # which would grow for as long as it plays


def test_no_step_is_taken_ahead_of_the_caller():
    with batched(toy("Counter", raise_at=3)) as env:
        calls = []
        assert len(list(random_play(env, 2, before_step=lambda: calls.append(1)))) == len(calls) == 2


def test_nan_is_refused_unless_the_check_is_off():
    with batched(toy("Counter", nan_at=1)) as env, pytest.raises(UsageError, match="a reward is nan"):
        next(random_play(env, 1))
    with batched(toy("Counter", nan_at=1)) as env:
        assert np.isnan(next(random_play(env, 1, checked=False)).reward).all()
