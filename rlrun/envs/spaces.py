"""Translate between Gymnasium's spaces and what algorithms see: flat float32 observations and plain actions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.errors import UsageError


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


def observation_encoder(space: Space[Any]) -> tuple[int, Callable[[Any], Any] | None]:
    """The size of a flat observation, and the function that flattens one (None if it is flat already)."""
    _check_observations(space)
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return space.shape[0], None
    return spaces.flatdim(space), lambda observation: spaces.flatten(space, observation)


def _check_observations(space: Space[Any]) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check_observations(part)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise UsageError(f"Observations of the space {type(space).__name__} are not supported.")


def action_decoder(space: Space[Any]) -> tuple[Actions, Callable[[NDArray[Any]], Any]]:
    """What algorithms act in, and the function from a batch of their actions to the environment's own."""
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return DiscreteActions(int(space.n)), lambda batch: (batch + start if start else batch).tolist()
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise UsageError(f"The action space {space} is not supported: it must be Discrete, or a Box of floats.")

    low, high, flat = space.low[None], space.high[None], len(space.shape) == 1
    bounded = np.isfinite(low) & np.isfinite(high)
    lower, upper = np.where(bounded, low, -1), np.where(bounded, high, 1)
    middle, radius = upper / 2 + lower / 2, upper / 2 - lower / 2
    rescale = bool(middle.any() or (radius != 1).any())

    def decode(batch: NDArray[Any]) -> NDArray[Any]:
        actions = batch if flat else batch.reshape(-1, *space.shape)
        if rescale:
            actions = middle + radius * actions
        clipped = np.minimum(np.maximum(actions, low), high)  # in a third of np.clip's time
        return clipped if clipped.dtype == low.dtype else clipped.astype(low.dtype)

    return ContinuousActions(math.prod(space.shape), bool(bounded.all())), decode
