"""Render MuJoCo off screen: choose a GL backend that works here, and keep several contexts apart."""

import functools
import importlib
import importlib.util
import os
import subprocess
import sys
from typing import Any

from rlrun.errors import UsageError

FIX = "install EGL or OSMesa (on Debian: libegl1 libegl-mesa0 libgl1-mesa-dri, or libosmesa6)"

_PROBE = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
context.free()
"""


@functools.cache
def _works(name: str) -> bool:
    """Tried in a process of its own: a library can be there without a driver, and trying one rules out the other."""
    variables = {key: value for key, value in os.environ.items() if key != "PYOPENGL_PLATFORM"} | {"MUJOCO_GL": name}
    try:
        return not subprocess.run(
            [sys.executable, "-c", _PROBE], env=variables, capture_output=True, timeout=60
        ).returncode
    except subprocess.TimeoutExpired:
        return False


def backend() -> str:
    """The one that `MUJOCO_GL` names, or else the first that works. Raises `UsageError` if there is none."""
    if chosen := os.environ.get("MUJOCO_GL"):
        if not _works(chosen):
            raise UsageError(f"MuJoCo cannot render with MUJOCO_GL={chosen}: unset it, or {FIX}")
        return chosen
    linux = ["egl", "osmesa", *["glfw"] * bool(os.environ.get("DISPLAY"))]
    for name in linux if sys.platform == "linux" else ["glfw"]:
        if _works(name):
            return name
    raise UsageError(f"MuJoCo cannot render here: {FIX}")


def use_tracking_camera(env: Any) -> None:
    """Gymnasium 1.4 films from a fixed place by default, and a robot that has learned to run is gone in a second."""
    renderer, kwargs = env.mujoco_renderer, env.spec.kwargs if env.spec else {}
    chosen = getattr(env, "camera_id", 0) is not None or getattr(env, "camera_name", None)
    if not chosen and "default_camera_config" not in kwargs:
        names = [renderer.model.camera(index).name for index in range(renderer.model.ncam)]
        if "track" in names:
            renderer.camera_id = names.index("track")


class Screen:
    """Wraps one of Gymnasium's `MujocoRenderer`s."""

    def __init__(self, renderer: Any) -> None:
        self._renderer = renderer

    def enter(self) -> None:
        """Call before each frame. Otherwise it is drawn in whichever context was used last."""
        if self._renderer.viewer is not None:
            self._renderer.viewer.make_context_current()
            return
        if not os.environ.get("MUJOCO_GL"):
            os.environ["MUJOCO_GL"] = backend()
        if "torch" in sys.modules and importlib.util.find_spec("triton"):
            importlib.import_module("triton")  # importing it after Mesa has loaded its own LLVM crashes the process
        # Shadows, reflections and multisampling make software rendering many times slower.
        model = self._renderer.model
        model.vis.quality.offsamples = 0
        model.light_castshadow[:] = 0
        model.mat_reflectance[:] = 0

    def release(self) -> None:
        """Call before the renderer is closed. Left to the collector, its buffers are freed in another's context."""
        if (viewer := self._renderer.viewer) is not None:
            viewer.make_context_current()
            viewer.con.free()
