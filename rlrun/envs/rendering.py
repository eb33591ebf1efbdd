"""The rendering transform, and what a machine without a display needs before it can render."""

import ctypes.util
import importlib
import importlib.util
import os
import sys

import numpy as np
import torch

from rlrun.config.schema import EnvSettings
from rlrun.envs.batched import BatchedEnv
from rlrun.envs.make import find_spec, make_env


class RenderTransform:
    """Writes `render()` frames, uint8 [envs, height, width, 3], under `key` and `("next", key)`."""

    def __init__(self, key: str = "pixels") -> None:
        self.key = key

    def on_reset(self, env: BatchedEnv, index: int) -> None:
        first = self.key not in env.transition
        if first:
            for each in env.envs:
                _drop_costly_effects(each.unwrapped)
        frame = _render(env, index)
        if first:
            for key in (self.key, ("next", self.key)):
                env.transition[key] = frame.new_zeros(env.num_envs, *frame.shape)
        env.transition[self.key][index] = frame

    def on_step(self, env: BatchedEnv) -> None:
        for index in range(env.num_envs):
            env.transition["next", self.key][index] = _render(env, index)

    def on_advance(self, env: BatchedEnv) -> None:
        env.transition[self.key].copy_(env.transition["next", self.key])


def _render(env: BatchedEnv, index: int) -> torch.Tensor:
    frame = env.envs[index].render()
    if not isinstance(frame, np.ndarray) or frame.ndim != 3 or frame.shape[2] != 3:
        raise ValueError("render() did not return an RGB image")
    return torch.from_numpy(np.array(frame, dtype=np.uint8, order="C"))  # MuJoCo's frames have negative strides


def _drop_costly_effects(env: object) -> None:
    """Shadows, reflections and multisampling make MuJoCo's software rendering many times slower."""
    if hasattr(env, "mujoco_renderer") and (model := getattr(env, "model", None)) is not None:
        model.vis.quality.offsamples = 0
        model.light_castshadow[:] = 0
        model.mat_reflectance[:] = 0


def prepare_rendering(settings: EnvSettings) -> str | None:
    """Set this process up to render the environment off screen. Returns why it cannot, if it cannot."""
    with make_env(settings) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            return f"{find_spec(settings.id).id} has no rgb_array render mode"
        uses_gl = hasattr(env.unwrapped, "mujoco_renderer")
    for name, value in (
        ("SDL_VIDEODRIVER", "dummy"),
        ("SDL_AUDIODRIVER", "dummy"),
        ("PYGAME_HIDE_SUPPORT_PROMPT", "1"),
    ):
        os.environ.setdefault(name, value)
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    if not uses_gl:
        return None
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton")  # importing it after Mesa has loaded its own LLVM crashes the process
    if sys.platform == "linux" and not os.environ.get("MUJOCO_GL") and not os.environ.get("DISPLAY"):
        backends = [name.lower() for name in ("EGL", "OSMesa") if ctypes.util.find_library(name)]
        if not backends:
            return "MuJoCo needs EGL or OSMesa to render (on Debian: libegl1 libegl-mesa0 libgl1-mesa-dri)"
        os.environ["MUJOCO_GL"] = backends[0]
    return None
