"""Brax: the whole batch in one jitted call, whose results reach torch through DLPack.

Brax's own episode wrappers are not used. They lose the last observation, start every episode from the same state,
and do not tell a time limit from a fall.
"""

import contextlib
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
from rlrun.runs.cache import cache_folder, cache_limit_bytes

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU from torch

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints which of its optional backends are missing
    import jax
    import jax.numpy as jnp
    import mujoco
    from brax import envs as brax_envs

_EPISODE_STEPS = 1000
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

    def _fresh(self, seed: Any) -> Any:
        state = self.env.reset(jax.random.PRNGKey(seed))
        return self._pack(state), state.obs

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
    """Resetting a whole batch costs little more than resetting one row. So every environment's next start is worked
    out ahead, all at once, and the next step swaps in those that are due.
    """

    def __init__(self, settings: EnvSettings, name: str, count: int) -> None:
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
        self.arrays = allocate(self.description, count)

    def foresee(self, next_seed: Callable[[int], int]) -> None:
        self._next_seed = next_seed

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        rows = np.array(indices)
        if self._seeds[rows].tolist() != list(seeds):
            renewed = np.flatnonzero(self._used & ~self._starting)
            self._seeds[renewed], self._used[renewed] = [self._next_seed(row) for row in renewed.tolist()], False
            self._seeds[rows] = seeds
            self._starts, observations = self._programs.fresh(self._seeds)
            self._first_observations = _on_host(observations)
            self._state = self._state or self._starts
        self._starting[rows] = self._used[rows] = True
        self.arrays.observation[rows] = self._first_observations[rows]

    def _successor(self) -> Any:
        # JAX reads the action tensor's memory as a NumPy array: `from_dlpack` would cost a tenth of a small step.
        return self._programs.step(self._state, self._starts, self._starting, self.arrays.action)

    def warm_up(self) -> None:
        jax.block_until_ready(self._successor())

    def send(self) -> None:
        self._state, self._sent = self._successor()
        self._starting = np.zeros_like(self._starting)  # a new array: the step may still be reading the old one

    def step(self) -> list[int]:
        if self._sent is None:
            self.send()
        arrays, outcome, self._sent = self.arrays, _on_host(self._sent), None
        # Copied, because it shares JAX's memory.
        arrays.next_observation[...], arrays.reward[...] = outcome[:, :-2], outcome[:, -2]
        arrays.terminated[...], arrays.truncated[...] = outcome[:, -1], False
        return np.flatnonzero(arrays.terminated).tolist()

    def render(self, index: int) -> NDArray[Any]:
        if self._renderer is None:  # Brax's own `render` builds a renderer for each call
            from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

            model = self._programs.env.sys.mj_model
            self._renderer = MujocoRenderer(model, mujoco.MjData(model), camera_name="track", **_FRAME)  # type: ignore[arg-type]
        Screen(self._renderer).enter()
        packed = self._starts if self._starting[index] else self._state
        state = self._programs.unpack({dtype: _on_host(rows)[index] for dtype, rows in packed.items()})
        self._renderer.data.qpos = state.pipeline_state.q
        mujoco.mj_forward(self._renderer.model, self._renderer.data)
        return as_rgb(self._renderer.render("rgb_array"))

    def close(self) -> None:
        if self._renderer is not None:
            Screen(self._renderer).release()
            self._renderer.close()
            self._renderer = None


def _on_host(array: Any) -> NDArray[Any]:
    return torch.from_dlpack(array.block_until_ready()).cpu().numpy()
