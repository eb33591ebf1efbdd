"""Split a space into the arrays that an exported file takes or gives for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray


@dataclass(frozen=True)
class Field:
    """One array: a leaf of a space, or a Tuple of like leaves, which are stacked as `np.array` would."""

    path: tuple[Any, ...]  # the keys and indices that lead to it
    space: Any

    @property
    def stacked(self) -> bool:
        return isinstance(self.space, spaces.Tuple)

    @property
    def leaves(self) -> list[Any]:
        return list(self.space) if self.stacked else [self.space]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.space), *self.space[0].shape) if self.stacked else self.space.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.leaves[0].dtype)

    def read(self, value: Any) -> NDArray[Any]:
        """Its array, out of one observation or action of the whole space."""
        for key in self.path:
            value = value[key]
        parts = value if self.stacked else [value]
        arrays = [np.asarray(it.detach().cpu() if hasattr(it, "detach") else it) for it in parts]
        return np.stack([array.reshape(self.leaves[0].shape) for array in arrays]).reshape(self.shape)


def fields_of(space: Space[Any], path: tuple[Any, ...] = ()) -> Iterator[Field]:
    """In the order in which `rlrun.envs.spaces` lays the leaves out."""
    if not _has_parts(space) or _stacks(space):
        yield Field(path, space)
        return
    parts: Any = space
    for key, part in parts.items() if isinstance(space, spaces.Dict) else enumerate(parts):
        yield from fields_of(part, (*path, key))


def _has_parts(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def _stacks(space: Space[Any]) -> bool:
    if not isinstance(space, spaces.Tuple) or any(map(_has_parts, space)):
        return False
    return len({(part.shape, part.dtype) for part in space}) == 1
