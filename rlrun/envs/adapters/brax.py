"""Brax: the whole batch in one jitted call, on the CPU unless it is given a GPU.

Brax's own episode wrappers are not used. They lose the last observation, start every episode from the same state,
and do not tell a time limit from a fall.
"""

import contextlib
import dataclasses
import functools
import io
import json
import os
import warnings
from collections.abc import Callable, Sequence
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
from rlrun.host import CPU, upload
from rlrun.runs.cache import cache_folder, cache_limit_bytes

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU from torch

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints which of its optional backends are missing
    import jax
    import jax.numpy as jnp
    import mujoco
    from brax import envs as brax_envs

_EPISODE_STEPS = 1000
_LARGE_ARRAYS = ("observation", "action", "next_observation")
_FRAME = {"height": 240, "width": 320}


class _Programs:
    """One environment's jitted functions.

    Between calls, a batch's state is packed into one [envs, numbers] array for each dtype. A call then handles a few
    buffers in place of dozens, and meets no weak type, which would make it compile a second time.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.layout = jax.eval_shape(env.reset, jax.random.PRNGKey(0))  # of one environment's state
        self.fresh, self.step = jax.jit(jax.vmap(self._fresh)), jax.jit(jax.vmap(self._step))

    # On a GPU, JAX would multiply with 10 bits of mantissa (TF32), which is too few for physics.
    @jax.default_matmul_precision("highest")
    def _fresh(self, seed: Any) -> Any:
        state = self.env.reset(jax.random.PRNGKey(seed))
        return self._pack(state), state.obs

    @jax.default_matmul_precision("highest")
    def _step(self, packed: Any, start: Any, starting: Any, action: Any) -> Any:
        packed = jax.tree.map(lambda new, old: jnp.where(starting, new, old), start, packed)
        state = self.env.step(self.unpack(packed), jnp.clip(action, -1, 1))
        return self._pack(state), jnp.hstack([state.obs, state.reward, state.done])

    def _pack(self, state: Any) -> dict[str, Any]:
        groups: dict[str, list[Any]] = {}
        for leaf, like in zip(jax.tree.leaves(state), jax.tree.leaves(self.layout), strict=True):
            groups.setdefault(like.dtype.name, []).append(jnp.ravel(leaf).astype(like.dtype))
        return {dtype: jnp.concatenate(leaves) for dtype, leaves in groups.items()}

    def unpack(self, packed: dict[str, Any]) -> Any:
        """One environment's state."""
        used = dict.fromkeys(packed, 0)

        def take(like: Any) -> Any:
            dtype = like.dtype.name
            used[dtype] += like.size
            return packed[dtype][used[dtype] - like.size : used[dtype]].reshape(like.shape)

        return jax.tree.map(take, self.layout)


def jax_device(device: torch.device) -> Any:
    """JAX's name for a device of torch's. None if this JAX lacks it."""
    try:
        return jax.devices("cpu" if device.type == "cpu" else "gpu")[device.index or 0]
    except (RuntimeError, IndexError):
        return None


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
        with warnings.catch_warnings(), jax.default_device(jax_device(CPU)):
            warnings.filterwarnings("ignore", "Brax System")  # that its environments are no longer maintained
            return _Programs(brax_envs.get_environment(name, **json.loads(kwargs)))
    except Exception as error:
        raise UsageError(f"Cannot create brax/{name}: {type(error).__name__}: {error}") from error


class BraxSimulator(Simulator):
    """Resetting a whole batch costs little more than resetting one row. So every environment's next start is worked
    out ahead, all at once, and the next step swaps in those that are due.
    """

    def __init__(
        self, settings: EnvSettings, name: str, count: int, gpu: torch.device | None = None, stays: bool = False
    ) -> None:
        """If its data `stays` on the `gpu`, the arrays of observations and actions are tensors there."""
        self._device, self._home = jax_device(gpu or CPU), gpu if gpu and stays else CPU
        self._programs = _programs(name, json.dumps(settings.kwargs, sort_keys=True))
        env, layout = self._programs.env, self._programs.layout
        self._state: Any = None
        self._starts: Any = None
        self._first_observations: Any = None
        self._seeds = np.full(count, -1, np.int32)  # of `_starts`
        self._used = np.zeros(count, np.bool_)
        self._starting = np.zeros(count, np.bool_)
        self._next_seed: Callable[[int], int] = lambda index: 0
        self._sent: Any = None  # the outcome of a step under way
        self._renderer: Any = None
        self.description = Description(
            observations=Observations(layout.obs.shape),
            actions=ContinuousActions(env.action_size),
            module=type(env).__module__,
            step_limit=settings.max_episode_steps or _EPISODE_STEPS,
            uses_gl=True,
            fps=round(1 / float(env.dt), 3),
        )
        arrays = allocate(self.description, count)
        large = {name: upload(getattr(arrays, name), self._home) for name in _LARGE_ARRAYS}
        self.arrays = dataclasses.replace(arrays, **large)

    def foresee(self, next_seed: Callable[[int], int]) -> None:
        self._next_seed = next_seed

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        rows = np.array(indices)
        if self._seeds[rows].tolist() != list(seeds):
            renewed = np.flatnonzero(self._used & ~self._starting)
            self._seeds[renewed], self._used[renewed] = [self._next_seed(row) for row in renewed.tolist()], False
            self._seeds[rows] = seeds
            # A call runs where its arguments are, so all later ones follow this.
            self._starts, observations = self._programs.fresh(jax.device_put(self._seeds.copy(), self._device))
            self._first_observations = self._readable(observations)
            self._state = self._state or self._starts
        self._starting[rows] = self._used[rows] = True
        chosen = upload(rows, self._home)
        self.arrays.observation[chosen] = self._first_observations[chosen]

    def _readable(self, array: Any) -> Any:
        """It shares JAX's memory."""
        return np.asarray(array) if self._home == CPU else torch.from_dlpack(array)

    def _successor(self) -> Any:
        action = self.arrays.action  # JAX reads a NumPy array in place: `from_dlpack` would cost a tenth of a step
        if self._home != CPU:
            action = jax.device_put(jnp.from_dlpack(action), self._device)
        return self._programs.step(self._state, self._starts, self._starting, action)

    def warm_up(self) -> None:
        jax.block_until_ready(self._successor())

    def send(self) -> None:
        self._state, self._sent = self._successor()
        self._starting = np.zeros_like(self._starting)  # a new array: the step may still be reading the old one

    def step(self) -> list[int]:
        if self._sent is None:
            self.send()
        arrays, outcome, self._sent = self.arrays, self._readable(self._sent), None
        arrays.next_observation[...] = outcome[:, :-2]
        arrays.reward[...], arrays.terminated[...] = upload(outcome[:, -2:], CPU).T
        arrays.truncated[...] = False
        return np.flatnonzero(arrays.terminated).tolist()

    def render(self, index: int) -> NDArray[Any]:
        if self._renderer is None:  # Brax's own `render` builds a renderer for each call
            from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

            model = self._programs.env.sys.mj_model
            self._renderer = MujocoRenderer(model, mujoco.MjData(model), camera_name="track", **_FRAME)  # type: ignore[arg-type]
        Screen(self._renderer).enter()
        packed = self._starts if self._starting[index] else self._state
        state = self._programs.unpack({dtype: np.asarray(rows)[index] for dtype, rows in packed.items()})
        self._renderer.data.qpos = state.pipeline_state.q
        mujoco.mj_forward(self._renderer.model, self._renderer.data)
        return as_rgb(self._renderer.render("rgb_array"))

    def close(self) -> None:
        if self._renderer is not None:
            Screen(self._renderer).release()
            self._renderer.close()
            self._renderer = None
