"""Translate between Gymnasium's spaces and what algorithms see: vectors or images, and an integer or a vector."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.config.transforms import MIN_IMAGE_SIDE
from rlrun.errors import UsageError

MAX_COMBINATIONS = 1024  # of several discrete choices, for them to count as one
MAX_SCORES = 100_000  # of discrete choices that are made from a vector


@dataclass(frozen=True)
class Observations:
    """A float32 vector, or a uint8 image [channels, height, width]."""

    shape: tuple[int, ...]
    stack: int = 1  # the first axis holds this many frames, oldest first, and each step brings one new one

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class DiscreteActions:
    """An integer from 0 to `size` - 1."""

    size: int


@dataclass(frozen=True)
class ContinuousActions:
    """`size` floats. Where the environment bounds them, -1 and 1 stand for its bounds."""

    size: int
    bounded: bool = True


Actions = DiscreteActions | ContinuousActions
Decoder = Callable[[NDArray[Any]], Any]  # a batch of an algorithm's actions to a sequence of the environment's


def _leaves(space: Space[Any], role: str) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part, role)
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield space
    else:
        raise UsageError(
            f"{role} of the space {type(space).__name__} are not supported. "
            "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
        )


def observation_encoder(space: Space[Any]) -> tuple[Observations, Callable[[Any], Any] | None]:
    """What algorithms observe, and the function that makes it of one observation (None if nothing is to do)."""
    if not list(_leaves(space, "Observations")):
        raise UsageError(f"The observation space {space} is empty.")
    if isinstance(space, spaces.Box):
        shape = space.shape
        if len(shape) == 1:
            return Observations(shape), None
        if space.dtype == np.uint8:
            # Whatever axes come before the image's two, such as a wrapper's stack, are folded into its channels.
            if len(shape) >= 3 and min(shape[-3:-1]) >= MIN_IMAGE_SIDE > shape[-1]:
                folded = (math.prod(shape[:-3]) * shape[-1], *shape[-3:-1])
                return Observations(folded), lambda image: np.moveaxis(image, -1, -3).reshape(folded)
            if len(shape) >= 2 and min(shape[-2:]) >= MIN_IMAGE_SIDE:
                folded = (math.prod(shape[:-2]), *shape[-2:])
                return Observations(folded), lambda image: np.reshape(image, folded)
    return Observations((spaces.flatdim(space),)), lambda observation: spaces.flatten(space, observation)


def observation_decoder(space: Space[Any]) -> Callable[[NDArray[Any]], Any]:
    """The way back from `observation_encoder`."""
    observations, shape = observation_encoder(space)[0], space.shape or ()
    if not observations.is_image:
        return lambda vector: spaces.unflatten(space, vector)
    if shape[-1] >= MIN_IMAGE_SIDE:
        return lambda image: image.reshape(shape)
    return lambda image: np.moveaxis(image.reshape(*shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)


def action_decoder(space: Space[Any]) -> tuple[Actions, Decoder]:
    """What algorithms act in, and the way back to the environment's own actions.

    A few discrete choices are numbered through as one. Otherwise the action is a vector, in which each discrete
    choice has a score for every option, and the highest wins.
    """
    leaves = list(_leaves(space, "Actions"))
    if not leaves:
        raise UsageError(f"The action space {space} is empty.")
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return DiscreteActions(int(space.n)), lambda batch: (batch + start if start else batch).tolist()
    if _is_continuous(space):
        return _scaling(space)

    counts = [count for leaf in leaves if not _is_continuous(leaf) for count in _options(leaf)[1]]
    if not any(map(_is_continuous, leaves)) and math.prod(counts) <= MAX_COMBINATIONS:

        def decode_number(batch: NDArray[Any]) -> Any:
            digits = iter(np.unravel_index(batch, counts))
            return _assemble(space, iter([_chosen(leaf, [next(digits) for _ in _options(leaf)[1]]) for leaf in leaves]))

        return DiscreteActions(math.prod(counts)), decode_number
    if sum(counts) > MAX_SCORES:
        raise UsageError(f"The action space {space} has over {MAX_SCORES:,} options. Make it a Box of floats.")

    parts = [_scaling(leaf) if _is_continuous(leaf) else _scoring(leaf) for leaf in leaves]
    ends = np.cumsum([actions.size for actions, _ in parts])

    def decode_vector(batch: NDArray[Any]) -> Any:
        pieces = zip(parts, np.split(batch, ends[:-1], 1), strict=True)
        return _assemble(space, iter([decode(piece) for (_, decode), piece in pieces]))

    return ContinuousActions(int(ends[-1]), all(actions.bounded for actions, _ in parts)), decode_vector


def action_encoder(space: Space[Any]) -> Callable[[Any], NDArray[Any]]:
    """The way back from `action_decoder`, for actions that are stacked along a first axis in each leaf."""
    leaves, numbered = list(_leaves(space, "Actions")), isinstance(action_decoder(space)[0], DiscreteActions)

    def encode(actions: Any) -> NDArray[Any]:
        columns = [np.reshape(column, (len(column), -1)) for column in _take_apart(space, actions)]
        pairs = list(zip(leaves, columns, strict=True))
        if not numbered:
            return np.concatenate([_as_vector(leaf, column) for leaf, column in pairs], 1)
        digits = np.concatenate([column.astype(np.int64) - _options(leaf)[0] for leaf, column in pairs], 1)
        counts = [count for leaf in leaves for count in _options(leaf)[1]]
        return digits[:, 0] if len(counts) == 1 else np.asarray(np.ravel_multi_index(tuple(digits.T), counts))

    return encode


def _take_apart(space: Space[Any], actions: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _take_apart(part, actions[key])
    else:
        yield actions


def _as_vector(leaf: Any, column: NDArray[Any]) -> NDArray[Any]:
    if _is_continuous(leaf):
        middle, radius = (part.reshape(1, -1) for part in _middle_and_radius(leaf))
        return (column.clip(leaf.low.ravel(), leaf.high.ravel()) - middle) / np.where(radius, radius, 1)
    firsts, counts = _options(leaf)
    chosen = [(column[:, [at]] - firsts[at]) == np.arange(count) for at, count in enumerate(counts)]
    return np.where(np.concatenate(chosen, 1), 1.0, -1.0)


def _is_continuous(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _options(leaf: Any) -> tuple[NDArray[np.int64], list[int]]:
    """The first value and the number of values, for each element of a discrete space."""
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(math.prod(leaf.shape), np.int64), [2] * math.prod(leaf.shape)
    if isinstance(leaf, spaces.Box):
        bounds = zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True)
        return leaf.low.ravel().astype(np.int64), [high - low + 1 for low, high in bounds]
    return np.ravel(leaf.start), np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()


def _chosen(leaf: Any, digits: list[Any]) -> NDArray[Any]:
    return (np.stack(digits, 1) + _options(leaf)[0]).astype(leaf.dtype).reshape(-1, *leaf.shape)


def _scoring(leaf: Any) -> tuple[ContinuousActions, Decoder]:
    ends = np.cumsum(_options(leaf)[1])
    return ContinuousActions(int(ends[-1])), lambda batch: _chosen(
        leaf, [scores.argmax(1) for scores in np.split(batch, ends[:-1], 1)]
    )


def _middle_and_radius(box: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    bounded = np.isfinite(box.low) & np.isfinite(box.high)
    lower, upper = np.where(bounded, box.low, -1)[None], np.where(bounded, box.high, 1)[None]
    return upper / 2 + lower / 2, upper / 2 - lower / 2


def _scaling(box: Any) -> tuple[ContinuousActions, Decoder]:
    low, high, flat = box.low[None], box.high[None], len(box.shape) == 1
    bounded = np.isfinite(low) & np.isfinite(high)
    middle, radius = _middle_and_radius(box)
    rescale = bool(middle.any() or (radius != 1).any())

    def decode(batch: NDArray[Any]) -> NDArray[Any]:
        actions = batch if flat else batch.reshape(-1, *box.shape)
        if rescale:
            actions = middle + radius * actions
        clipped = np.minimum(np.maximum(actions, low), high)  # in a third of np.clip's time
        return clipped if clipped.dtype == low.dtype else clipped.astype(low.dtype)

    return ContinuousActions(math.prod(box.shape), bool(bounded.all())), decode


def _assemble(space: Space[Any], leaves: Iterator[Any]) -> Any:
    """One action of `space` for each environment, from a batch for each of its leaves."""
    if isinstance(space, spaces.Tuple):
        return list(zip(*(_assemble(part, leaves) for part in space), strict=True))
    if isinstance(space, spaces.Dict):
        rows = zip(*(_assemble(part, leaves) for part in space.values()), strict=True)
        return [dict(zip(space.keys(), row, strict=True)) for row in rows]
    return next(leaves)
