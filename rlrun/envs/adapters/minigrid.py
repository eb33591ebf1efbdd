"""MiniGrid's observations hold a sentence, the mission, which no algorithm here can read."""

import logging
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from minigrid.core.mission import MissionSpace

log = logging.getLogger(__name__)

_warned: set[type] = set()


def without_mission(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """`env` as it is if a wrapper has encoded the mission, or dropped it."""
    space = getattr(env, "observation_space", None)  # its absence is reported later, with the fix
    if not (isinstance(space, spaces.Dict) and isinstance(mission := space.get("mission"), MissionSpace)):
        return env
    varies = mission.ordered_placeholders is not None or "babyai" in type(env.unwrapped).__module__
    if varies and type(env.unwrapped) not in _warned:
        _warned.add(type(env.unwrapped))
        log.warning(
            "The mission of this task may change between episodes, and the policy does not see it. To give it the "
            "words as numbers, add 'env.transforms=[{wrapper:minigrid.wrappers.DictObservationSpaceWrapper}]'."
        )
    return gym.wrappers.FilterObservation(env, [key for key in space if key != "mission"])
