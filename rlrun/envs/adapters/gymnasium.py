"""Any Gymnasium environment: copies of it, stepped one after another."""

import dataclasses
import functools
import importlib
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.envs import checks, masks
from rlrun.envs.gl import Screen, use_tracking_camera
from rlrun.envs.images import as_rgb
from rlrun.envs.model import saved
from rlrun.envs.simulator import DEFAULT_FPS, Description, Native, Simulator, allocate
from rlrun.envs.spaces import DiscreteActions, action_decoder, action_doubt, choice_counts, observation_encoder
from rlrun.errors import UsageError

log = logging.getLogger(__name__)

Env = gym.Env[Any, Any]
Wrapper = Callable[[Env], Env]

_DOUBTED_OBSERVATIONS = 200  # the first so many are also compared with their space's bounds
HEADLESS_PYGAME = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


class GymnasiumSimulator(Simulator):
    def __init__(self, settings: EnvSettings, spec: EnvSpec, wrappers: Sequence[Wrapper], render: bool, count: int):
        self._spec, self._id = spec, settings.id
        if render:
            os.environ.update(HEADLESS_PYGAME | os.environ)
        with ExitStack() as stack:
            self.envs = [stack.enter_context(_make(settings, spec, wrappers, render, made)) for made in range(count)]
            first = self.envs[0]
            self._space, action_space = (_declared(first, self._id, role) for role in ("observation", "action"))
            observations, encode = observation_encoder(self._space, settings.find_images)
            actions, self._decode = action_decoder(action_space, settings.action_encoding)
            self._closer = stack.pop_all()
        self._encode = encode or functools.partial(checks.as_array, space=self._space)
        self._is_plain = encode is None
        self._read: Callable[[Any], NDArray[Any]] = self._read_with_doubt
        self._plain_shape: tuple[int, ...] | None = None  # once set, an array of this shape is taken as it is
        self._left_to_doubt = _DOUBTED_OBSERVATIONS
        wide = action_doubt(action_space, settings.action_encoding)
        self._doubts = [f"{self._id}: {wide}"] if wide else []
        self.mask_source: masks.Source | None = None
        self._choices = choice_counts(action_space) if settings.action_mask else []
        self._seeks_mask = bool(self._choices)  # at the first reset, and if that has none at the first step
        self._screens: list[Screen] = []
        for env in self.envs:
            if (renderer := getattr(env.unwrapped, "mujoco_renderer", None)) is not None:
                use_tracking_camera(env.unwrapped)
                self._screens.append(Screen(renderer))
        self.description = Description(
            observations=observations,
            actions=actions,
            module=type(first.unwrapped).__module__,
            has_limit=bool(settings.max_episode_steps or spec.max_episode_steps),
            renders="rgb_array" in first.metadata.get("render_modes", ()),
            uses_gl=bool(self._screens),
            fps=first.metadata.get("render_fps") or DEFAULT_FPS,
        )
        self.arrays = allocate(self.description, count)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        arrays = self.arrays
        try:
            for index, seed in zip(indices, seeds, strict=True):
                observation = checks.first_observation(result := self.envs[index].reset(seed=seed), self._space)
                if self._seeks_mask:
                    self._seek_mask(self.envs[index], observation, result[1], at_reset=True)
                if self.mask_source:
                    mask = self.mask_source(self.envs[index], observation, result[1])
                    arrays.action_mask[index] = masks.as_mask(mask, self._choices)
                if type(observation) is not np.ndarray or observation.shape != self._plain_shape:
                    observation = self._read(observation)
                arrays.observation[index] = observation
                arrays.terminated[index] = arrays.truncated[index] = False  # `step` writes them only at an end
                arrays.success[index] = 0
        except (TypeError, ValueError) as error:
            self._explain(error)
            raise

    def step(self) -> list[int]:
        arrays = self.arrays
        next_observation, rewards = arrays.next_observation, arrays.reward
        actions, shape, array, ended = self._decode(arrays.action), self._plain_shape, np.ndarray, []
        try:
            for index, env in enumerate(self.envs):
                observation, reward, terminated, truncated, info = env.step(actions[index])
                if type(info) is dict and "is_success" in info:
                    arrays.success[index] = 1 if checks.as_flag(info["is_success"], "is_success") else -1
                if self.mask_source:
                    mask = self.mask_source(env, observation, info)
                    arrays.next_action_mask[index] = masks.as_mask(mask, self._choices, terminated or truncated)
                elif self._seeks_mask:
                    self._seek_mask(env, observation, info, at_reset=False)
                if type(observation) is not array or observation.shape != shape:
                    observation = self._read(observation)
                next_observation[index] = observation
                try:
                    rewards[index] = float(reward)
                    if not (terminated or truncated):
                        continue
                except (TypeError, ValueError, RuntimeError):  # the last is torch's
                    rewards[index] = checks.as_reward(reward)
                if type(terminated) is not bool or type(truncated) is not bool:
                    terminated = checks.as_flag(terminated, "terminated")
                    truncated = checks.as_flag(truncated, "truncated")
                if terminated or truncated:
                    arrays.terminated[index], arrays.truncated[index] = terminated, truncated
                    ended.append(index)
        except (TypeError, ValueError) as error:
            self._explain(error)
            raise
        return ended

    def _seek_mask(self, env: Env, observation: Any, info: Any, at_reset: bool) -> None:
        source = masks.mask_source(env, observation, info)
        self._seeks_mask = at_reset and source is None
        if source is None:
            return
        if not isinstance(self.description.actions, DiscreteActions):
            cause = "these actions are learned as a vector, and not as one discrete choice"
        elif not at_reset:
            cause = "`step` gives one and `reset` does not. Return it from both"
        else:
            self.mask_source = source
            return
        self._doubts.append(f"{self._id}: its action mask is not used, so illegal actions may be sent: {cause}.")

    def _read_with_doubt(self, observation: Any) -> NDArray[Any]:
        encoded = self._encode(observation)
        self._left_to_doubt -= 1
        if doubt := checks.doubt(observation, self._space):
            self._doubts.append(f"{self._id}: {doubt}. {checks.OBSERVATION_FIX}")
        if doubt or not self._left_to_doubt:
            self._read, self._plain_shape = self._encode, self._space.shape if self._is_plain else None
        return encoded

    def _explain(self, error: Exception) -> None:
        """Raise a `UsageError` if `error` comes of what the environment returned."""
        if misfit := error if isinstance(error, checks.MisfitError) else checks.old_interface(error):
            raise UsageError(f"{self._id}: {misfit}. {misfit.fix}") from error

    def doubts(self) -> list[str]:
        found, self._doubts = self._doubts, []
        return found

    def render(self, index: int) -> NDArray[Any]:
        if self._screens:
            self._screens[index].enter()
        return as_rgb(self.envs[index].render())

    def save(self) -> list[bytes]:
        return [saved(env) for env in self.envs]

    def native(self) -> Native:
        env = self.envs[0]
        if (spec := env.spec) is not None:  # without what only this process asked for
            kwargs = {
                key: value for key, value in spec.kwargs.items() if key != "render_mode" or spec.additional_wrappers
            }
            spec = dataclasses.replace(spec, kwargs=kwargs, disable_env_checker=self._spec.disable_env_checker)
        return Native(env.observation_space, env.action_space, spec)

    def attributes(self) -> list[dict[str, str]]:
        return [numeric_attributes(env) for env in self.envs]

    def close(self) -> None:
        self._read = self._encode  # a bound method would keep the environments alive until a garbage collection
        while self._screens:
            self._screens.pop().release()
        self._closer.close()


def _declared(env: Env, name: str, role: str) -> Any:
    if (space := getattr(env, f"{role}_space", None)) is None:
        raise UsageError(f"{name} has no {role}_space. Set self.{role}_space in its __init__, from gymnasium.spaces.")
    return space


def _make(settings: EnvSettings, spec: EnvSpec, wrappers: Sequence[Wrapper], render: bool, made: int) -> Env:
    """`made` copies are open already."""
    kwargs = settings.kwargs | ({"render_mode": "rgb_array"} if render else {})
    try:
        if re.search("mujoco|dm_control", str(spec.entry_point)) or "mujoco" in sys.modules:
            # Without a handler, MuJoCo prints its warnings and writes MUJOCO_LOG.TXT into the working directory.
            importlib.import_module("mujoco").set_mju_user_warning(_log_mujoco_warning)
        env = gym.make(spec, max_episode_steps=settings.max_episode_steps, disable_env_checker=True, **kwargs)
        for wrapper in wrappers:
            env = wrapper(env)
        if "minigrid" in sys.modules:
            env = importlib.import_module("rlrun.envs.adapters.minigrid").without_mission(env)
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        if render and "render_mode" in cause:
            raise UsageError(f"{settings.id} has no rgb_array render mode, so it gives no frames.") from error
        fix = f"\nThat was copy {made + 1}. If no more can be open at once, set env.num_envs={made}." if made else ""
        raise UsageError(f"Cannot create {settings.id}: {type(error).__name__}: {cause}{fix}") from error
    return env


def _log_mujoco_warning(message: str) -> None:
    log.log(logging.DEBUG if "deprecated" in message else logging.WARNING, "MuJoCo: %s", message)


def numeric_attributes(env: Env) -> dict[str, str]:
    """The plain numbers that an environment and its wrappers hold, such as an episode counter."""
    inner = numeric_attributes(env.env) if isinstance(env, gym.Wrapper) else {}
    own = {name: value for name, value in vars(env).items() if isinstance(value, int | float | np.number)}
    return inner | {f"{type(env).__name__}.{name}": repr(value) for name, value in own.items()}
