"""Scale an algorithm's vector, in which -1 and 1 stand for the bounds, to a Box of actions."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

_HUGE_AROUND_ZERO = 1e12
_HUGE = 1e30
WIDE = 1e5  # a radius from which on the bounds may or may not be meant as none


class ActionScale(NamedTuple):
    """An action is `middle + radius * vector`. Each array is [1, *shape]."""

    middle: NDArray[Any]
    radius: NDArray[Any]
    bounded: NDArray[np.bool_]


def _largest(dtype: Any) -> float:
    """The magnitude from which on a bound of this type can only stand for infinity."""
    if np.issubdtype(dtype, np.floating):
        return min(float(np.finfo(dtype).max), _HUGE)
    return float(np.iinfo(dtype).max) if np.dtype(dtype).itemsize >= 4 else _HUGE


def scale_of(box: spaces.Box, literal: bool = False) -> ActionScale:
    """With `literal`, every finite bound is a bound, and an element with fewer than two is centred on 0."""
    whole = not np.issubdtype(box.dtype, np.floating)
    low, high = (bound[None].astype(np.float64 if whole else box.dtype) for bound in (box.low, box.high))
    size, largest = np.maximum(np.abs(low), np.abs(high)).astype(np.float64), _largest(box.dtype)
    limit = np.where((low <= 0) & (high >= 0), min(_HUGE_AROUND_ZERO, largest), largest)
    bounded = size < (np.inf if literal else limit)
    lower, upper = np.where(bounded, low, -1), np.where(bounded, high, 1)
    middle, radius = upper / 2 + lower / 2, upper / 2 - lower / 2
    if not literal:  # around 0, every action of Box(5, inf) would be clipped to 5
        middle = np.where(bounded, middle, np.zeros_like(low).clip(low, high))
    # Rounding then gives the two outermost numbers as large a share as any other.
    return ActionScale(middle, radius + bounded / 2 if whole else radius, bounded)
