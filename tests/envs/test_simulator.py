import dataclasses

import numpy as np
import pytest

from rlrun.envs.simulator import ARRAY_SPECS, Arrays
from tests.support import relay
from tests.support.training import batched, toy


def test_arrays_cannot_be_built_or_unpacked_by_position():
    with batched(["env=cartpole"]) as env:
        with pytest.raises(TypeError, match="not iterable"):
            list(env.simulator.arrays)
        with pytest.raises(TypeError, match="positional"):
            Arrays(*dataclasses.astuple(env.simulator.arrays))


def test_every_field_reaches_the_transition_through_a_wrapper_and_a_worker():
    def rollout(*overrides):
        with batched(overrides, 3) as env:
            rollout = env.rollout(30, lambda step: step["action_mask"].byte().argmax(-1))
            assert env.successes or relay.ID in overrides
            return rollout

    keys, filled = {column.key for column in ARRAY_SPECS.values() if column.key}, set()
    for task in ([*toy("Doors", length=7), "env.max_episode_steps=7"], [relay.ID, "env.global_state=true"]):
        plain, passed_on = rollout(*task), rollout(*task, "env.transforms=[{clip_observations:100}]", "env.workers=1")
        for key in keys:
            if key in plain:  # one agent has none of a team's fields
                np.testing.assert_array_equal(passed_on[key], plain[key])
                filled |= {key} if plain[key].any() else set()
    assert filled == keys
