"""The rendering transform."""

from collections.abc import Sequence

import torch
from tensordict import NestedKey, unravel_key

from rlrun.envs import gl
from rlrun.envs.batched import BatchedEnv, Transform
from rlrun.envs.simulator import Description
from rlrun.errors import UsageError


class RenderTransform(Transform):
    """Writes `render()` frames, uint8 [envs, height, width, 3], under `key` and `("next", key)`.

    While it is off it never calls `render()`, and the two entries are absent.
    """

    def __init__(self, key: NestedKey = "pixels", enabled: bool = True) -> None:
        self._present, self._next = unravel_key(key), unravel_key(("next", key))
        self._enabled = enabled
        self._env: BatchedEnv | None = None

    @property
    def enabled(self) -> bool:
        return self._enabled

    def switch(self, on: bool | None = None) -> None:
        """Turn it on or off. With no argument, the other way from now."""
        was, self._enabled = self._enabled, not self._enabled if on is None else on
        if (env := self._env) is None or was == self._enabled:
            return
        if self._enabled:
            self.on_reset(env, range(env.num_envs))
        else:
            env.transition.exclude(self._present, self._next, inplace=True)

    def on_reset(self, env: BatchedEnv, indices: Sequence[int]) -> None:
        self._env = env
        if not self._enabled:
            return
        frames = _render(env, indices)
        if env.transition.get(self._present, None) is None:  # the first call is for every environment
            env.transition[self._present], env.transition[self._next] = frames, frames.clone()
        else:
            env.transition[self._present][list(indices)] = frames

    def on_step(self, env: BatchedEnv) -> None:
        if self._enabled:
            env.transition[self._next].copy_(_render(env, range(env.num_envs)))

    def on_advance(self, env: BatchedEnv) -> None:
        if self._enabled:
            env.transition[self._present].copy_(env.transition[self._next])


def _render(env: BatchedEnv, indices: Sequence[int]) -> torch.Tensor:
    return torch.stack([torch.from_numpy(env.simulator.render(index)) for index in indices])


def rendering_problem(description: Description) -> str | None:
    """Why an environment cannot render on this machine, if it cannot."""
    if not description.renders:
        return "the environment has no rgb_array render mode"
    try:
        if description.uses_gl:
            gl.backend()
    except UsageError as error:
        return str(error)
    return None
