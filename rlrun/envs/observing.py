"""Change what a simulator's environments observe: rendered frames, resizing, grey, stacking and clipping."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rlrun.config.transforms import TransformSpec
from rlrun.envs.simulator import Arrays, Native, Simulator, allocate
from rlrun.envs.spaces import Observations
from rlrun.envs.team import TeamSpaces
from rlrun.errors import UsageError

DEFAULT_SIZE = (84, 84)  # of rendered frames, unless a resize is listed
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601

# (one observation, whose it is, whether it begins an episode) -> the changed observation
Change = Callable[[NDArray[Any], int, bool], NDArray[Any]]


def _resize(before: Observations, size: tuple[int, int]) -> tuple[Observations, Change]:
    if not before.is_image:
        raise UsageError("env.transforms: resize needs an observation that is one image, and this is a vector.")

    def change(image: NDArray[Any], *_: object) -> NDArray[Any]:
        planes: list[Any] = [Image.fromarray(plane).resize(size[::-1], Image.Resampling.BOX) for plane in image]
        return np.stack(planes)

    return Observations((before.shape[0], *size), before.stack), change


def _grayscale(before: Observations, _: None) -> tuple[Observations, Change]:
    if not before.is_image or before.shape[0] != 3 * before.stack:
        raise UsageError("env.transforms: grayscale needs RGB images, which these observations are not.")

    def change(image: NDArray[Any], *_: object) -> NDArray[Any]:
        weighted = image.reshape(-1, 3, *image.shape[1:]) * _LUMA[:, None, None]
        return weighted.sum(1).round().astype(np.uint8)

    return Observations((before.stack, *before.shape[1:]), before.stack), change


class _Stacking:
    def __init__(self, frames: int) -> None:
        self.frames = frames
        self.stacks: dict[int, NDArray[Any]] = {}

    def __call__(self, frame: NDArray[Any], stream: int, first: bool) -> NDArray[Any]:
        parts = [frame] * self.frames if first else [self.stacks[stream][len(frame) :], frame]
        self.stacks[stream] = stack = np.concatenate(parts)
        return stack


def _frame_stack(before: Observations, frames: int) -> tuple[Observations, Change]:
    return Observations((frames * before.shape[0], *before.shape[1:]), frames, before.images), _Stacking(frames)


def _clip(before: Observations, bound: float) -> tuple[Observations, Change]:
    if before.is_image:
        raise UsageError("env.transforms: clip_observations needs vectors, and these observations are images.")
    bounds = np.where(before.outside_images(), bound, np.inf) if before.images else bound
    return before, lambda observation, *_: observation.clip(-bounds, bounds)


CHANGES: dict[str, Callable[[Observations, Any], tuple[Observations, Change]]] = {
    "resize": _resize,
    "grayscale": _grayscale,
    "frame_stack": _frame_stack,
    "clip_observations": _clip,
}


def changes_of(
    before: Observations, listed: Sequence[TransformSpec], from_pixels: bool
) -> tuple[Observations, list[Change]]:
    """What is observed in the end, and the changes that lead there: with `from_pixels`, from a frame [3, h, w]."""
    if from_pixels:
        if not any(each.name == "resize" for each in listed):
            listed = [TransformSpec("resize", DEFAULT_SIZE, {}), *listed]
        before = Observations((3, *DEFAULT_SIZE))  # the true size matters to nothing before the resize
    changes = []
    for each in listed:
        before, change = CHANGES[each.name](before, each.value)
        changes.append(change)
    return before, changes


class Observed(Simulator):
    """`inner`, with other observations. A stack depends on its episode alone, so replaying that restores it."""

    def __init__(self, inner: Simulator, listed: Sequence[TransformSpec], from_pixels: bool) -> None:
        self.inner, self._from_pixels = inner, from_pixels
        if from_pixels and not inner.description.renders:
            raise UsageError("env.from_pixels=true, but the environment has no rgb_array render mode.")
        observations, self._changes = changes_of(inner.description.observations, listed, from_pixels)
        self.description = dataclasses.replace(inner.description, observations=observations)
        self.use_arrays(allocate(self.description, len(inner.arrays.reward)))

    def use_arrays(self, arrays: Arrays) -> None:
        """`inner` keeps its own observations, and shares every other field."""
        self.arrays, raw = arrays, self.inner.arrays
        self.inner.use_arrays(
            dataclasses.replace(arrays, observation=raw.observation, next_observation=raw.next_observation)
        )

    def _observe(self, raw: NDArray[Any], index: int, first: bool) -> NDArray[Any]:
        observation = np.moveaxis(self.inner.render(index), 2, 0) if self._from_pixels else raw[index]
        if self.description.team:
            streams = enumerate(observation, index * len(observation))
            return np.stack([self._changed(own, stream, first) for stream, own in streams])
        return self._changed(observation, index, first)

    def _changed(self, observation: NDArray[Any], stream: int, first: bool) -> NDArray[Any]:
        for change in self._changes:
            observation = change(observation, stream, first)
        return observation

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        self.inner.reset(indices, seeds)
        for index in indices:
            self.arrays.observation[index] = self._observe(self.inner.arrays.observation, index, first=True)

    def foresee(self, next_seed: Callable[[int], int]) -> None:
        self.inner.foresee(next_seed)

    def warm_up(self) -> None:
        self.inner.warm_up()

    def send(self) -> None:
        self.inner.send()

    def step(self) -> list[int]:
        ended, observed, raw = self.inner.step(), self.arrays.next_observation, self.inner.arrays.next_observation
        for index in range(len(observed)):
            observed[index] = self._observe(raw, index, first=False)
        return ended

    def render(self, index: int) -> NDArray[Any]:
        return self.inner.render(index)

    def save(self) -> list[bytes]:
        return self.inner.save()

    def native(self) -> Native | None:
        return self.inner.native()

    def _stacks(self) -> list[NDArray[Any]]:
        kept = [change.stacks for change in self._changes if isinstance(change, _Stacking)]
        return [self.arrays.observation, *(stacks[stream] for stacks in kept for stream in sorted(stacks))]

    def snapshot(self) -> str | None:
        inner = self.inner.snapshot()
        return inner and json.dumps([inner, [stack.tolist() for stack in self._stacks()]])

    def load(self, snapshot: str) -> None:
        inner, stacks = json.loads(snapshot)
        self.inner.load(inner)
        for stack, values in zip(self._stacks(), stacks, strict=True):
            stack[...] = values

    def team_spaces(self) -> TeamSpaces | None:
        return self.inner.team_spaces()

    def doubts(self) -> list[str]:
        return self.inner.doubts()

    def attributes(self) -> list[dict[str, str]]:
        return self.inner.attributes()

    def close(self) -> None:
        self.inner.close()
