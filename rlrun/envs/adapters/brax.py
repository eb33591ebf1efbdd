"""Brax: the whole batch in one jitted call, with arrays passed to and from torch through DLPack.

Brax's own episode wrappers are not used. They lose the last observation, start every episode from the same state,
and do not tell a time limit from a fall.
"""

import contextlib
import functools
import io
import json
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.envs.gl import Screen
from rlrun.envs.images import as_rgb
from rlrun.envs.simulator import Description, Simulator, allocate
from rlrun.envs.spaces import ContinuousActions, Observations
from rlrun.errors import UsageError, unknown
from rlrun.runs.cache import cache_folder, cache_limit_bytes

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU from torch

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints which of its optional backends are missing
    import jax
    import jax.numpy as jnp
    import mujoco
    from brax import envs as brax_envs

_EPISODE_STEPS = 1000
_RESET_SHARE = 8  # one call resets up to this fraction of the batch
_FRAME = {"height": 240, "width": 320}


class _Programs:
    """One environment's jitted functions. A state never holds a weak type, so each is compiled once for a size."""

    def __init__(self, env: Any) -> None:
        def strong(state: Any) -> Any:
            return jax.tree.map(lambda leaf: jax.lax.convert_element_type(leaf, jnp.result_type(leaf)), state)

        def fresh(seeds: Any) -> Any:
            return strong(jax.vmap(lambda seed: env.reset(jax.random.PRNGKey(seed)))(seeds))

        def reset(state: Any, rows_and_seeds: Any) -> Any:
            rows, seeds = rows_and_seeds
            return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), state, fresh(seeds))

        def step(state: Any, action: Any) -> Any:
            return strong(jax.vmap(env.step)(state, jnp.clip(action, -1, 1)))

        self.env = env
        self.layout = jax.eval_shape(fresh, jnp.zeros(1, jnp.int32))  # of one environment's state
        self.reset, self.step = jax.jit(reset), jax.jit(step)


@functools.cache
def _programs(name: str, kwargs: str) -> _Programs:
    if name not in (names := [known for known in brax_envs._envs if known != "fast"]):
        raise unknown("Brax environment", name, names)
    if not jax.config.values["jax_compilation_cache_dir"]:
        with contextlib.suppress(OSError):  # without a cache, compiling only takes longer
            (folder := cache_folder() / "jax").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", cache_limit_bytes())
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Brax System")  # that its environments are no longer maintained
            return _Programs(brax_envs.get_environment(name, **json.loads(kwargs)))
    except Exception as error:
        raise UsageError(f"Cannot create brax/{name}: {type(error).__name__}: {error}") from error


class BraxSimulator(Simulator):
    def __init__(self, settings: EnvSettings, name: str, count: int) -> None:
        self._programs = _programs(name, json.dumps(settings.kwargs, sort_keys=True))
        env, layout = self._programs.env, self._programs.layout
        self._device = jax.devices()[0]
        empty = jax.tree.map(lambda leaf: np.zeros((count, *leaf.shape[1:]), leaf.dtype), layout)
        self._state = jax.device_put(empty, self._device)
        self._sent = False
        self._renderer: Any = None
        self.description = Description(
            observations=Observations(layout.obs.shape[1:]),
            actions=ContinuousActions(env.action_size),
            module=type(env).__module__,
            step_limit=settings.max_episode_steps or _EPISODE_STEPS,
            uses_gl=True,
            fps=round(1 / float(env.dt), 3),
        )
        self.arrays = allocate(self.description, count)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        count = len(self.arrays.reward)
        size = -(-count // _RESET_SHARE)
        request = np.full((2, -(-len(indices) // size) * size), count, np.int32)  # rows past the end are dropped
        request[:, : len(indices)] = indices, seeds
        for start in range(0, len(indices), size):
            self._state = self._programs.reset(self._state, request[:, start : start + size])
        self.arrays.observation[indices] = _on_host(self._state.obs)[indices]

    def _successor(self) -> Any:
        return self._programs.step(
            self._state, jnp.from_dlpack(torch.from_numpy(self.arrays.action), device=self._device)
        )

    def warm_up(self) -> None:
        jax.block_until_ready(self._successor())

    def send(self) -> None:
        self._state, self._sent = self._successor(), True

    def step(self) -> list[int]:
        if not self._sent:
            self.send()
        arrays, state, self._sent = self.arrays, self._state, False
        # Copied, because these share JAX's memory: writing to them would change the simulation.
        arrays.next_observation[...], arrays.reward[...] = _on_host(state.obs), _on_host(state.reward)
        arrays.terminated[...], arrays.truncated[...] = _on_host(state.done), False
        return np.flatnonzero(arrays.terminated).tolist()

    def render(self, index: int) -> NDArray[Any]:
        if self._renderer is None:  # Brax's own `render` builds a renderer for each call
            from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

            model = self._programs.env.sys.mj_model
            self._renderer = MujocoRenderer(model, mujoco.MjData(model), camera_name="track", **_FRAME)  # type: ignore[arg-type]
        Screen(self._renderer).enter()
        self._renderer.data.qpos = np.asarray(self._state.pipeline_state.q)[index]
        mujoco.mj_forward(self._renderer.model, self._renderer.data)
        return as_rgb(self._renderer.render("rgb_array"))

    def close(self) -> None:
        if self._renderer is not None:
            Screen(self._renderer).release()
            self._renderer.close()
            self._renderer = None


def _on_host(array: Any) -> NDArray[Any]:
    return torch.from_dlpack(array).cpu().numpy()
