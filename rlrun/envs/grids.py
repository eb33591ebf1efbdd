"""Find the images and grids in an observation that is flattened into one vector."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlrun.shapes import Image

_MIN_SIDE = 3
_MAX_ASPECT = 4  # of two axes without channels. A longer table is more likely a stack of vectors


def find_images(leaves: Iterable[Any], size: int) -> tuple[Image, ...]:
    """`leaves` are the spaces that a vector of `size` entries is made of, in its order."""
    images, start = [], 0
    for leaf in leaves:
        if isinstance(leaf, spaces.Box | spaces.MultiBinary) and (axes := _axes(leaf)):
            height, width, _ = axes
            images.append(Image(start, size, math.prod(leaf.shape) // (height * width), *axes, _high(leaf)))
        start += spaces.flatdim(leaf)
    return tuple(images)


def _axes(leaf: Any) -> tuple[int, int, int] | None:
    """Its height, its width, and the channels that follow them."""
    shape = leaf.shape
    if len(shape) == 2 and leaf.dtype.kind in "biu" and max(shape) <= _MAX_ASPECT * min(shape):
        axes = (shape[0], shape[1], 1)
    elif len(shape) >= 3:
        first, middle, last = shape[-3:]
        channels_last = first == middle or (middle != last and last <= first)
        axes = (first, middle, last) if channels_last else (middle, last, 1)
    else:
        return None
    return axes if min(axes[:2]) >= _MIN_SIDE else None


def _high(leaf: Any) -> float:
    """Only bytes have a known range. The bounds of other numbers are often far wider than their values."""
    is_byte = isinstance(leaf, spaces.Box) and np.all(leaf.high == 255) and np.all(leaf.low == 0)
    return 255.0 if is_byte else 1.0
