import dataclasses

import numpy as np
import pytest

from rlrun.envs.simulator import ARRAY_SPECS, Arrays
from tests.support.training import batched


def test_arrays_cannot_be_built_or_unpacked_by_position():
    with batched(["env=cartpole"]) as env:
        with pytest.raises(TypeError, match="not iterable"):
            list(env.simulator.arrays)
        with pytest.raises(TypeError, match="positional"):
            Arrays(*dataclasses.astuple(env.simulator.arrays))


def test_every_field_reaches_the_transition_through_a_wrapper_and_a_worker():
    def rollout(*overrides):
        with batched(["env=cartpole", "env.max_episode_steps=9", *overrides], 3) as env:
            return env.rollout(30, lambda _: [0, 1, 1])

    plain, passed_on = rollout(), rollout("env.transforms=[{clip_observations:100}]", "env.workers=1")
    for column in ARRAY_SPECS.values():
        assert plain[column.key].any()
        np.testing.assert_array_equal(passed_on[column.key], plain[column.key])
