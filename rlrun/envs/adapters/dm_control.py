"""A task of the DeepMind Control Suite, as a Gymnasium environment."""

import functools
import importlib
import os
from typing import Any, ClassVar
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from rlrun.errors import unknown

_FRAME: dict[str, Any] = {"height": 240, "width": 320}


@functools.cache
def _suite() -> Any:
    """Imported without a GL backend, which it would otherwise open at once. Frames are drawn as for other MuJoCo."""
    with mock.patch.dict(os.environ, MUJOCO_GL="disable"):
        return importlib.import_module("dm_control.suite")


def domain_and_task(name: str) -> tuple[str, str]:
    """Both may hold underscores, as in ball_in_cup_catch."""
    tasks = {f"{domain}_{task}": (domain, task) for domain, task in _suite().ALL_TASKS}
    if name not in tasks:
        raise unknown("dm_control task", name, tasks)
    return tasks[name]


class ControlSuiteEnv(gym.Env[Any, Any]):
    """Observations are the suite's own dict. An episode that ends with a discount of 1 was truncated."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(self, name: str, render_mode: str | None = None, camera_id: int = 0, **task_kwargs: Any) -> None:
        self._env = _suite().load(*domain_and_task(name), task_kwargs={"random": 0} | task_kwargs)
        observed, action, physics = self._env.observation_spec(), self._env.action_spec(), self._env.physics
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (int(np.prod(it.shape)),), np.float64) for key, it in observed.items()}
        )
        low, high = (np.broadcast_to(bound, action.shape) for bound in (action.minimum, action.maximum))
        self.action_space = spaces.Box(low, high, dtype=np.float64)
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": 1 / self._env.control_timestep()}  # type: ignore[misc]
        self.mujoco_renderer = MujocoRenderer(physics.model.ptr, physics.data.ptr, camera_id=camera_id, **_FRAME)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._env.task.random.seed(seed)
        return _flattened(self._env.reset().observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._env.step(action)
        terminated = bool(step.last() and step.discount == 0)
        return _flattened(step.observation), float(step.reward), terminated, step.last() and not terminated, {}

    def render(self) -> Any:
        return self.mujoco_renderer.render("rgb_array")

    def close(self) -> None:
        self.mujoco_renderer.close()
        self._env.close()


def _flattened(observation: dict[str, Any]) -> dict[str, Any]:
    return {key: np.ravel(value) for key, value in observation.items()}
