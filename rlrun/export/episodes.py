"""Play a policy, and keep what the environment itself returned at each step."""

import contextlib
import copy
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from rlrun.config.schema import EnvSettings
from rlrun.envs import masks
from rlrun.envs.adapters.gymnasium import GymnasiumSimulator
from rlrun.envs.make import open_simulator
from rlrun.envs.observing import Observed
from rlrun.envs.simulator import Simulator
from rlrun.envs.spaces import Observations
from rlrun.export.reference import Answer, Reference
from rlrun.training.core.collector import uniform_actions
from rlrun.training.rng import generator

STEPS = 96
_EPISODE_STEPS = 48  # so that memory starts afresh at least twice, and outlasts dt's usual context of 20
_RANDOM_SHARE = 0.25  # a greedy policy may stand still, and so see only one observation


class Step(NamedTuple):
    first: bool  # of its episode
    observation: Any  # before rlrun's transforms
    mask: Any  # as the environment gave it; None if the policy takes none
    reward: float  # of the step before
    answer: Answer


class Recording(NamedTuple):
    observation_space: Space[Any]
    encoded: Observations  # what becomes of that space before the transforms
    steps: list[Step]
    is_atari: bool


class _Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the last observation and info, of which a simulator keeps only the encoded form."""

    last: tuple[Any, Any]

    def reset(self, **options: Any) -> Any:
        self.last = self.env.reset(**options)
        return self.last

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.last = result[0], result[-1]
        return result


def record(reference: Reference, settings: EnvSettings) -> Recording:
    with contextlib.closing(open_simulator(dataclasses.replace(settings, workers=0), 1)) as simulator:
        inner = simulator.inner if isinstance(simulator, Observed) else simulator
        encoded = inner.description.observations
        if isinstance(inner, GymnasiumSimulator):
            inner.envs[0] = _Tap(inner.envs[0])
            space = reference.observation_space
        elif encoded.is_image:
            space = spaces.Box(0, 255, encoded.shape, np.uint8)
        else:
            space = spaces.Box(-np.inf, np.inf, encoded.shape)
        limits = [it.value for it in settings.listed("step_limit")] + [inner.description.step_limit or _EPISODE_STEPS]
        played = _play(reference, simulator, inner, min(_EPISODE_STEPS, *limits))
        is_atari = inner.native() is None and inner.description.module.startswith("ale_py")
        return Recording(space, encoded, list(itertools.islice(played, STEPS)), is_atari)


def _play(reference: Reference, simulator: Simulator, inner: Simulator, limit: int) -> Iterator[Step]:
    arrays, rng = simulator.arrays, generator(0, "export")
    for seed in itertools.count():
        simulator.reset([0], [seed])
        reference.reset()
        for number in range(limit):
            first = not number
            observation, for_policy, mask = _observed(simulator, inner, first)
            mask, reward = mask if reference.agent.masked else None, 0.0 if first else arrays.reward.item()
            answer = reference.answer(for_policy, reward, mask)
            yield Step(first, observation, mask, reward, answer)
            legal = arrays.action_mask if first else arrays.next_action_mask
            if rng.random() >= _RANDOM_SHARE:
                arrays.action[0] = answer.encoded_action
            elif legal.any():
                arrays.action[...] = masks.legal_actions(legal, rng.random(1))
            else:
                arrays.action[...] = uniform_actions(rng, simulator.description.actions, 1)
            if simulator.step():
                break


def _observed(simulator: Simulator, inner: Simulator, first: bool) -> tuple[Any, Any, Any]:
    """The environment's own observation, the one that `Policy` takes, and any mask."""
    if isinstance(inner, GymnasiumSimulator) and isinstance(tap := inner.envs[0], _Tap):
        mask = inner.mask_source(tap, *tap.last) if inner.mask_source else None
        observation, mask = copy.deepcopy((tap.last[0], mask))  # an environment may write into its arrays again
        return observation, observation, mask
    # For Atari and Brax, `Policy` takes observations that have been through the transforms.
    own, changed = ((it.arrays.observation if first else it.arrays.next_observation)[0] for it in (inner, simulator))
    return own.copy(), changed.copy(), None
