"""Draw indices in proportion to their weights, and change weights, both in batches and in logarithmic time."""

import numpy as np
from numpy.typing import NDArray

_FAN = 32  # a wide tree has few levels, and each level costs a few NumPy calls


class SumTree:
    """Every sum is recomputed from its children, so none drifts, and the leaves are the whole state."""

    def __init__(self, size: int) -> None:
        self._levels: list[NDArray[np.float64]] = []  # [nodes, children], from the leaves up
        while not self._levels or size > 1:
            size = -(-size // _FAN)
            self._levels.append(np.zeros((size, _FAN)))
        self.leaves = self._levels[0].reshape(-1)

    def set(self, index: NDArray[np.int64], weight: NDArray[np.float64] | float) -> None:
        self.leaves[index] = weight
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            index = index // _FAN
            above.reshape(-1)[index] = below[index].sum(1)

    def rebuild(self) -> None:
        """Call after writing to `leaves`."""
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            above.reshape(-1)[: len(below)] = below.sum(1)

    def find(self, shares: NDArray[np.float64]) -> NDArray[np.int64]:
        """The leaves at these shares, from 0 to 1, of the running total. One that weighs 0 is never found."""
        index, rows = np.zeros(len(shares), np.int64), np.arange(len(shares))
        mass = shares * self._levels[-1].sum()
        for level in reversed(self._levels):
            running = level[index].cumsum(1)
            mass = np.minimum(mass, np.nextafter(running[:, -1], 0))  # rounding must not step past the last child
            child = (running > mass[:, None]).argmax(1)
            mass = mass - np.where(child > 0, running[rows, child - 1], 0)
            index = index * _FAN + child
        return index
