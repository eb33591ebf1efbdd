"""The transforms of `rlrun.envs.observing` for a batch of tensors, with a frame stack as memory."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.config.schema import EnvSettings
from rlrun.config.transforms import TransformSpec
from rlrun.envs.make import require_one_agent
from rlrun.envs.observing import CHANGES
from rlrun.envs.spaces import Observations
from rlrun.errors import UsageError

_EXPORTABLE = ("clip_observations", "grayscale", "frame_stack")


def require_exportable(settings: EnvSettings) -> None:
    require_one_agent(settings, "An exported policy")
    names = ["env.from_pixels, which resizes each frame"] * settings.from_pixels
    names += [f"the transform {it.name}" for it in settings.listed(*CHANGES) if it.name not in _EXPORTABLE]
    if names:
        raise UsageError(
            f"Cannot export a run with {names[0]}: the file would not reproduce Pillow's resizing exactly. Train with "
            "a Gymnasium wrapper that resizes, such as gymnasium.wrappers.ResizeObservation, and apply that wrapper "
            "yourself; or use this run from Python, with rlrun.load_policy."
        )


class Transforms(nn.Module):
    """(observations, memory [batch, state_size]) to the same, one step later."""

    def __init__(self, before: Observations, listed: Sequence[TransformSpec]) -> None:
        super().__init__()
        self.changes = nn.ModuleList()
        self.state_size = 0
        for each in listed:
            after, change = CHANGES[each.name](before, each.value)
            if each.name == "clip_observations":  # what infinity is clipped to is each entry's bound
                self.changes.append(_Clip(torch.from_numpy(change(np.full(before.shape, np.inf), 0, True)).float()))
            elif each.name == "grayscale":
                self.changes.append(_Grayscale())
            elif each.value > 1:
                self.changes.append(stack := _FrameStack(before, each.value, self.state_size))
                self.state_size = stack.stop
            before = after

    def forward(self, observation: Tensor, state: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """The memory comes back in pieces, to be joined."""
        pieces = []
        for change in self.changes:
            if isinstance(change, _FrameStack):
                observation, remembered = change(observation, state)
                pieces.append(remembered)
            else:
                observation = change(observation)
        return observation, pieces


class _Clip(nn.Module):
    def __init__(self, bounds: Tensor) -> None:
        super().__init__()
        self.bounds = nn.Buffer(bounds)

    def forward(self, observation: Tensor) -> Tensor:
        return observation.maximum(-self.bounds).minimum(self.bounds)


class _Grayscale(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        red, green, blue = image.unflatten(1, (-1, 3)).unbind(2)
        return (red * 0.299 + green * 0.587 + blue * 0.114).round()  # in NumPy's order, which decides how a half rounds


class _FrameStack(nn.Module):
    """Its memory is a flag that the episode has begun, and then all frames but the oldest."""

    def __init__(self, frame: Observations, frames: int, start: int) -> None:
        super().__init__()
        self._size, self._frames, self._shape = frame.size, frames, (frames * frame.shape[0], *frame.shape[1:])
        self.start, self.stop = start, start + 1 + (frames - 1) * frame.size

    def forward(self, observation: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        frame, begun = observation.flatten(1), state[:, self.start : self.start + 1]
        past = torch.where(begun > 0, state[:, self.start + 1 : self.stop], torch.cat([frame] * (self._frames - 1), 1))
        stack = torch.cat([past, frame], 1)
        return stack.reshape(-1, *self._shape), torch.cat([torch.ones_like(begun), stack[:, self._size :]], 1)
