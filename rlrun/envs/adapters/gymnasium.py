"""Any Gymnasium environment: copies of it, stepped one after another."""

import dataclasses
import importlib
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.envs.gl import Screen
from rlrun.envs.images import as_rgb
from rlrun.envs.model import saved
from rlrun.envs.simulator import DEFAULT_FPS, Description, Native, Simulator, allocate
from rlrun.envs.spaces import action_decoder, observation_encoder
from rlrun.errors import UsageError

log = logging.getLogger(__name__)

Env = gym.Env[Any, Any]
Wrapper = Callable[[Env], Env]

_HEADLESS_PYGAME = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


class GymnasiumSimulator(Simulator):
    def __init__(self, settings: EnvSettings, spec: EnvSpec, wrappers: Sequence[Wrapper], render: bool, count: int):
        self._spec = spec
        if render:
            os.environ.update(_HEADLESS_PYGAME | os.environ)
        with ExitStack() as stack:
            self.envs = [stack.enter_context(_make(settings, spec, wrappers, render)) for _ in range(count)]
            first = self.envs[0]
            observations, self._encode = observation_encoder(first.observation_space)
            actions, self._decode = action_decoder(first.action_space)
            self._closer = stack.pop_all()
        renderers = [getattr(env.unwrapped, "mujoco_renderer", None) for env in self.envs]
        self._screens = [Screen(renderer) for renderer in renderers if renderer is not None]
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
        for index, seed in zip(indices, seeds, strict=True):
            observation, _ = self.envs[index].reset(seed=seed)
            arrays.observation[index] = self._encode(observation) if self._encode else observation
            arrays.terminated[index] = arrays.truncated[index] = False  # `step` writes them only at an end

    def step(self) -> list[int]:
        _, action, next_observation, rewards, terminations, truncations = self.arrays
        actions, encode, ended = self._decode(action), self._encode, []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, _ = env.step(actions[index])
            next_observation[index] = encode(observation) if encode else observation
            rewards[index] = float(reward)
            if terminated or truncated:
                terminations[index], truncations[index] = bool(terminated), bool(truncated)
                ended.append(index)
        return ended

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
        return [_numeric_attributes(env) for env in self.envs]

    def close(self) -> None:
        while self._screens:
            self._screens.pop().release()
        self._closer.close()


def _make(settings: EnvSettings, spec: EnvSpec, wrappers: Sequence[Wrapper], render: bool) -> Env:
    kwargs = settings.kwargs | ({"render_mode": "rgb_array"} if render else {})
    try:
        if "mujoco" in str(spec.entry_point) or "mujoco" in sys.modules:
            # Without a handler, MuJoCo prints its warnings and writes MUJOCO_LOG.TXT into the working directory.
            importlib.import_module("mujoco").set_mju_user_warning(_log_mujoco_warning)
        env = gym.make(spec, max_episode_steps=settings.max_episode_steps, disable_env_checker=True, **kwargs)
        for wrapper in wrappers:
            env = wrapper(env)
    except Exception as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        if render and "render_mode" in cause:
            raise UsageError(f"{settings.id} has no rgb_array render mode, so it gives no frames.") from error
        raise UsageError(f"Cannot create {settings.id}: {type(error).__name__}: {cause}") from error
    return env


def _log_mujoco_warning(message: str) -> None:
    log.log(logging.DEBUG if "deprecated" in message else logging.WARNING, "MuJoCo: %s", message)


def _numeric_attributes(env: Env) -> dict[str, str]:
    """The plain numbers that an environment and its wrappers hold, such as an episode counter."""
    inner = _numeric_attributes(env.env) if isinstance(env, gym.Wrapper) else {}
    own = {name: value for name, value in vars(env).items() if isinstance(value, int | float | np.number)}
    return inner | {f"{type(env).__name__}.{name}": repr(value) for name, value in own.items()}
