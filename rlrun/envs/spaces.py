"""Translate between Gymnasium's spaces and what algorithms see: vectors or images, and an integer or a vector."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.config.schema import ActionEncoding
from rlrun.envs import grids
from rlrun.envs.bounds import WIDE, scale_of
from rlrun.envs.checks import as_array, as_choices, as_image, as_parts, brief
from rlrun.errors import UsageError
from rlrun.shapes import MIN_IMAGE_SIDE, Image, Shape

MAX_COMBINATIONS = 1024  # of several discrete choices, for them to count as one
MAX_UNORDERED = 32  # values of an element of an integer Box, for them to be learned one by one
MAX_SCORES = 100_000  # of discrete choices that are made from a vector


@dataclass(frozen=True)
class Observations:
    """A float32 vector, or a uint8 image [channels, height, width]."""

    shape: tuple[int, ...]
    stack: int = 1  # the first axis holds this many frames, oldest first, and each step brings one new one
    images: tuple[Image, ...] = ()  # inside a vector

    def __post_init__(self) -> None:
        if self.images:
            object.__setattr__(self, "shape", Shape(self.shape, self.images))

    @property
    def has_pixels(self) -> bool:
        """Whether convolutions take most of a network's time."""
        return self.is_image or any(image.is_large for image in self.images)

    def outside_images(self) -> NDArray[np.bool_]:
        """A flag for each entry of a vector."""
        flags = np.ones(self.size, np.bool_)
        for image in self.images:
            flags.reshape(-1, image.frame_size)[:, image.start : image.stop] = False
        return flags

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def dtype(self) -> type:
        return np.uint8 if self.is_image else np.float32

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
    origin: str = field(default="", compare=False)  # the environment's space, for messages


class Options(NamedTuple):
    """The first value and the number of values, for each element of a discrete space."""

    firsts: NDArray[np.int64]
    counts: list[int]


class Scaling(NamedTuple):
    """A Box's action is `middle + radius * vector`, clipped, and rounded if `whole`. Each array is [1, *shape]."""

    middle: NDArray[Any]
    radius: NDArray[Any]
    bounded: NDArray[np.bool_]
    low: NDArray[Any]
    high: NDArray[Any]
    whole: bool


Actions = DiscreteActions | ContinuousActions
Decoder = Callable[[NDArray[Any]], Any]  # a batch of an algorithm's actions to a sequence of the environment's


def _leaves(space: Space[Any], role: str) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part, role)
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield space
    else:
        wrapper = f"gymnasium.wrappers.Transform{role.removesuffix('s')}"
        kind = type(space).__name__
        if not isinstance(space, Space):  # such as the old Gym's Box
            kind = f"{type(space).__module__}.{kind}"
        raise UsageError(
            f"{role} of the space {kind} are not supported. Use gymnasium.spaces.Box, Discrete, MultiDiscrete, "
            f"MultiBinary, or a Dict or Tuple of them. A wrapper can convert the space: write one like {wrapper}, and "
            "list it as 'env.transforms=[{wrapper:my_module.MyWrapper}]'."
        )


def observation_encoder(
    space: Space[Any], find_images: bool | None = False
) -> tuple[Observations, Callable[[Any], Any] | None]:
    """What algorithms observe, and the function that makes it of one observation (None if nothing is to do).

    That function raises `MisfitError` for an observation that it would misread.
    """
    if not (leaves := list(_leaves(space, "Observations"))):
        raise UsageError(f"The observation space {space} is empty.")
    if isinstance(space, spaces.Box):
        shape = space.shape
        if len(shape) == 1:
            return Observations(shape), None
        if space.dtype == np.uint8:
            # Whatever axes come before the image's two, such as a wrapper's stack, are folded into its channels.
            if len(shape) >= 3 and min(shape[-3:-1]) >= MIN_IMAGE_SIDE > shape[-1]:
                folded = (math.prod(shape[:-3]) * shape[-1], *shape[-3:-1])
                return Observations(folded), lambda image: np.moveaxis(as_image(image, space), -1, -3).reshape(folded)
            if len(shape) >= 2 and min(shape[-2:]) >= MIN_IMAGE_SIDE:
                folded = (math.prod(shape[:-2]), *shape[-2:])
                return Observations(folded), lambda image: as_image(image, space).reshape(folded)
    size = spaces.flatdim(space)
    images = grids.find_images(leaves, size) if find_images else ()
    return Observations((size,), images=images), _flattening(space, "the observation")


def _flattening(space: Any, name: str) -> Callable[[Any], NDArray[Any]]:
    """The layout of `gymnasium.spaces.flatten`, which would write a number that is too high into its neighbour."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts = [_flattening(part, f"{name}[{key!r}]") for key, part in named]
        return lambda value: np.concatenate(list(map(operator.call, parts, as_parts(value, space, name))))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return lambda value: as_array(value, space, name).ravel()
    firsts, counts = options_of(space)
    ranges = [range(first, first + count) for first, count in zip(firsts.tolist(), counts, strict=True)]
    *offsets, size = itertools.accumulate(counts, initial=0)
    plain = ranges[0] if isinstance(space, spaces.Discrete) else range(0)  # the ints that need no closer look

    def one_hot(value: Any) -> NDArray[Any]:
        vector = np.zeros(size, np.float32)
        if type(value) is int and value in plain:
            vector[value - plain.start] = 1
            return vector
        for offset, place in zip(offsets, as_choices(value, space, ranges, name), strict=True):
            vector[offset + place] = 1
        return vector

    return one_hot


def observation_decoder(space: Space[Any]) -> Callable[[NDArray[Any]], Any]:
    """The way back from `observation_encoder`."""
    observations, shape = observation_encoder(space)[0], space.shape or ()
    if not observations.is_image:
        return lambda vector: spaces.unflatten(space, vector)
    if shape[-1] >= MIN_IMAGE_SIDE:
        return lambda image: image.reshape(shape)
    return lambda image: np.moveaxis(image.reshape(*shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)


def action_decoder(space: Space[Any], encoding: ActionEncoding = "auto") -> tuple[Actions, Decoder]:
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
    scaled, origin = _scaled(leaves, encoding), brief(space)
    counts = [count for leaf, own in zip(leaves, scaled, strict=True) if not own for count in options_of(leaf)[1]]
    if not any(scaled) and math.prod(counts) <= MAX_COMBINATIONS:

        def decode_number(batch: NDArray[Any]) -> Any:
            digits = iter(np.unravel_index(batch, counts))
            return _assemble(
                space, iter([_chosen(leaf, [next(digits) for _ in options_of(leaf)[1]]) for leaf in leaves])
            )

        return DiscreteActions(math.prod(counts)), decode_number
    if not any(map(_is_continuous, leaves)) and (combinations := _combinations(leaves)) > MAX_COMBINATIONS:
        count = f"{combinations:,}" if combinations < 10**15 else f"about 1e{round(math.log10(combinations))}"
        origin += f" has {count} combinations, over the limit of {MAX_COMBINATIONS:,} for one discrete choice"
    if sum(counts) > MAX_SCORES:
        fix = "Make it a Box of floats, or one of integers with env.action_encoding=rounded."
        raise UsageError(f"The action space {brief(space)} has over {MAX_SCORES:,} options. {fix}")

    literal = encoding is None
    parts = [_scaling(leaf, literal) if own else _scoring(leaf) for leaf, own in zip(leaves, scaled, strict=True)]
    ends = np.cumsum([actions.size for actions, _ in parts])

    def decode_vector(batch: NDArray[Any]) -> Any:
        pieces = zip(parts, np.split(batch, ends[:-1], 1), strict=True)
        return _assemble(space, iter([decode(piece) for (_, decode), piece in pieces]))

    actions = ContinuousActions(int(ends[-1]), all(actions.bounded for actions, _ in parts), origin)
    return actions, parts[0][1] if space is leaves[0] else decode_vector


def _scaled(leaves: list[Any], encoding: ActionEncoding) -> list[bool]:
    """Which leaves are quantities, with one entry of the vector for each element. The others are choices."""
    most = {"rounded": 0, "auto": MAX_UNORDERED}.get(encoding or "choices", math.inf)
    return [
        _is_continuous(leaf) or (isinstance(leaf, spaces.Box) and max(options_of(leaf)[1], default=0) > most)
        for leaf in leaves
    ]


def _combinations(leaves: list[Any]) -> int:
    return math.prod(count for leaf in leaves for count in options_of(leaf)[1])


def choice_counts(space: Space[Any]) -> list[int]:
    """The number of options of each discrete choice in an action."""
    return [count for leaf in _leaves(space, "Actions") if not _is_continuous(leaf) for count in options_of(leaf)[1]]


def action_doubt(space: Space[Any], encoding: ActionEncoding) -> str | None:
    """Bounds that are scaled to, although they may be meant as none."""
    leaves = list(_leaves(space, "Actions"))
    for leaf in itertools.compress(leaves, _scaled(leaves, encoding)):
        if (radius := float(scale_of(leaf, encoding is None).radius.max(initial=0))) >= WIDE:
            return (
                f"actions are scaled to the bounds of {brief(leaf)}, so they start out at a size of about "
                f"{radius:.0e}. If those bounds stand for no limit, write np.inf, or give the range that is useful."
            )
    return None


def action_encoder(space: Space[Any], encoding: ActionEncoding = "auto") -> Callable[[Any], NDArray[Any]]:
    """The way back from `action_decoder`, for actions that are stacked along a first axis in each leaf."""
    leaves, numbered = list(_leaves(space, "Actions")), isinstance(action_decoder(space, encoding)[0], DiscreteActions)
    scaled = _scaled(leaves, encoding)

    def encode(actions: Any) -> NDArray[Any]:
        columns = [np.reshape(column, (len(column), -1)) for column in _take_apart(space, actions)]
        pairs = list(zip(leaves, columns, strict=True))
        if not numbered:
            vectors = [
                _unscaled(leaf, column, encoding is None) if own else _as_scores(leaf, column)
                for (leaf, column), own in zip(pairs, scaled, strict=True)
            ]
            return np.concatenate(vectors, 1)
        digits = np.concatenate([column.astype(np.int64) - options_of(leaf)[0] for leaf, column in pairs], 1)
        counts = [count for leaf in leaves for count in options_of(leaf)[1]]
        return digits[:, 0] if len(counts) == 1 else np.asarray(np.ravel_multi_index(tuple(digits.T), counts))

    return encode


def _take_apart(space: Space[Any], actions: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _take_apart(part, actions[key])
    else:
        yield actions


def vector_layout(space: Space[Any], encoding: ActionEncoding) -> list[Scaling | Options]:
    """Where an action is a vector: how `action_decoder` reads the entries of each leaf, in their order."""
    leaves = list(_leaves(space, "Actions"))
    pairs = zip(leaves, _scaled(leaves, encoding), strict=True)
    return [_scaling_of(leaf, encoding is None) if own else options_of(leaf) for leaf, own in pairs]


def _unscaled(box: Any, column: NDArray[Any], literal: bool) -> NDArray[Any]:
    middle, radius, _ = (part.reshape(1, -1) for part in scale_of(box, literal))
    return (column.clip(box.low.ravel(), box.high.ravel()) - middle) / np.where(radius, radius, 1)


def _as_scores(leaf: Any, column: NDArray[Any]) -> NDArray[Any]:
    firsts, counts = options_of(leaf)
    chosen = [(column[:, [at]] - firsts[at]) == np.arange(count) for at, count in enumerate(counts)]
    if not all(each.any(1).all() for each in chosen):
        raise ValueError("one is out of range")
    return np.where(np.concatenate(chosen, 1), 1.0, -1.0)


def _is_continuous(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def options_of(leaf: Any) -> Options:
    if isinstance(leaf, spaces.MultiBinary):
        return Options(np.zeros(math.prod(leaf.shape), np.int64), [2] * math.prod(leaf.shape))
    if isinstance(leaf, spaces.Box):
        bounds = zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True)
        return Options(leaf.low.ravel().astype(np.int64), [high - low + 1 for low, high in bounds])
    return Options(np.ravel(leaf.start), np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist())


def _chosen(leaf: Any, digits: list[Any]) -> NDArray[Any]:
    return (np.stack(digits, 1) + options_of(leaf)[0]).astype(leaf.dtype).reshape(-1, *leaf.shape)


def _scoring(leaf: Any) -> tuple[ContinuousActions, Decoder]:
    ends = np.cumsum(options_of(leaf)[1])
    return ContinuousActions(int(ends[-1])), lambda batch: _chosen(
        leaf, [scores.argmax(1) for scores in np.split(batch, ends[:-1], 1)]
    )


def _scaling_of(box: Any, literal: bool) -> Scaling:
    low, high, whole = box.low[None], box.high[None], not _is_continuous(box)
    if whole:  # beyond this a float is not exact, and might not be cast
        low, high = (bound.astype(np.float64).clip(-(2**53), 2**53) for bound in (low, high))
    return Scaling(*scale_of(box, literal), low, high, whole)


def _scaling(box: Any, literal: bool) -> tuple[ContinuousActions, Decoder]:
    middle, radius, bounded, low, high, whole = _scaling_of(box, literal)
    dtype, flat = box.dtype, len(box.shape) == 1
    rescale = bool(middle.any() or (radius != 1).any())

    def decode(batch: NDArray[Any]) -> NDArray[Any]:
        actions = batch if flat else batch.reshape(-1, *box.shape)
        if rescale:
            actions = middle + radius * actions
        clipped = np.minimum(np.maximum(actions, low), high)  # in a third of np.clip's time
        if whole:
            clipped = np.rint(clipped)
        return clipped if clipped.dtype == dtype else clipped.astype(dtype)

    return ContinuousActions(math.prod(box.shape), bool(bounded.all())), decode


def _assemble(space: Space[Any], leaves: Iterator[Any]) -> Any:
    """One action of `space` for each environment, from a batch for each of its leaves."""
    if isinstance(space, spaces.Tuple):
        return list(zip(*(_assemble(part, leaves) for part in space), strict=True))
    if isinstance(space, spaces.Dict):
        rows = zip(*(_assemble(part, leaves) for part in space.values()), strict=True)
        return [dict(zip(space.keys(), row, strict=True)) for row in rows]
    return next(leaves)
