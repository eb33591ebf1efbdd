"""Save a Gymnasium environment as it is, and try actions on copies of it.

A copy shares no generator with its original, so a search cannot see the real environment's next random draws.
"""

import io
import pickle
import random
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence

from rlrun.config.schema import ActionEncoding
from rlrun.envs.checks import as_flag, as_reward
from rlrun.envs.masks import Mask, Source, as_mask
from rlrun.envs.spaces import action_decoder, choice_counts, observation_encoder
from rlrun.errors import UsageError

Env = gym.Env[Any, Any]

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_TRIAL_STEPS = 3


class _Saver(cloudpickle.Pickler):
    keeps_generators = False

    def persistent_id(self, value: Any) -> int | None:
        """Which of a model's stand-ins takes the place of `value`."""
        if isinstance(value, _GENERATORS) and not self.keeps_generators:
            return next(number for number, kind in enumerate(_GENERATORS) if isinstance(value, kind))
        unneeded = isinstance(value, EnvSpec) or type(value).__module__.startswith("pygame")
        return -1 if unneeded else None


class _Loader(pickle.Unpickler):
    stand_ins: tuple[Any, ...] = (None,)

    def persistent_load(self, number: int) -> Any:
        return self.stand_ins[number]


def saved(env: Env, keep_generators: bool = False) -> bytes:
    saver = _Saver(file := io.BytesIO())
    saver.keeps_generators = keep_generators
    saver.dump(env)
    return file.getvalue()


class Model:
    """Steps a copy, with discrete actions as algorithms number them."""

    def __init__(self, env: Env, name: str, encoding: ActionEncoding = "auto", masks: Source | None = None) -> None:
        """Refuses an environment that cannot be saved and restored. `env` is stepped to find out."""
        self._encode = observation_encoder(env.observation_space)[1]
        self._decode = action_decoder(env.action_space, encoding)[1]
        self._masks, self._choices = masks, choice_counts(env.action_space)
        self.mask: Mask | None = None  # of the copy after its last step, if the environment has masks
        self._actions: dict[int, Any] = {}
        if problem := self._restoring_problem(env):
            raise unrestorable(name, problem)
        self.seed(0)

    def seed(self, seed: int) -> None:
        """The copies draw from these generators, one after another."""
        self._stand_ins = (np.random.default_rng(seed), np.random.RandomState(seed % 2**32), random.Random(seed), None)

    def restore(self, state: bytes) -> None:
        loader = _Loader(io.BytesIO(state))
        loader.stand_ins = self._stand_ins
        self._copy = loader.load()

    def step(self, action: int) -> tuple[Any, float, bool]:
        """The raw observation, the reward, and whether the episode is over."""
        if action not in self._actions:
            self._actions[action] = self._decode(np.array([action]))[0]
        observation, reward, terminated, truncated, info = self._copy.step(self._actions[action])
        over = (terminated is not False and as_flag(terminated, "terminated")) or (
            truncated is not False and as_flag(truncated, "truncated")
        )
        if self._masks:
            self.mask = as_mask(self._masks(self._copy, observation, info), self._choices, over)
        return observation, reward if type(reward) is float else as_reward(reward), over

    def code(self, observation: Any) -> bytes:
        """The bytes of what an algorithm would observe."""
        return np.asarray(self._encode(observation) if self._encode else observation, np.float32).tobytes()

    def _restoring_problem(self, env: Env) -> str | None:
        if getattr(type(env.unwrapped), "__getstate__", None) is EzPickle.__getstate__:
            return "pickling it keeps only its arguments. Give it a __getstate__ and __setstate__ that keep its state"
        observation, info = env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(_TRIAL_STEPS):
            action = env.action_space.sample()
            if self._masks:
                action = self._decode(as_mask(self._masks(env, observation, info), self._choices)[None].argmax(1))[0]
            try:
                copy = _Loader(io.BytesIO(saved(env, keep_generators=True))).load()
                outer = random.getstate(), np.random.get_state()
                copied = copy.step(action)[:4]
            except Exception as error:
                return f"a pickled copy fails with {type(error).__name__}: {error}"
            random.setstate(outer[0])
            np.random.set_state(outer[1])
            observation, *_, info = real = env.step(action)
            if not data_equivalence(real[:4], copied):
                return "a pickled copy does not take the same step"
            if real[2] or real[3]:
                break
        return None


def unrestorable(name: str, problem: str) -> UsageError:
    return UsageError(
        f"Search needs an environment whose state can be saved and restored, and {name} is not one: {problem}."
    )
