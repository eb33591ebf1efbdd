"""Which rows of a replay buffer go into a batch. Samplers see indices only, and run on the CPU."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rlrun.data.sum_tree import SumTree
from rlrun.errors import UsageError

Indices = NDArray[np.int64]
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _source_keyword(method: _Method) -> _Method:
    """Also take `rng` by its older name, `source`, which is public."""

    @functools.wraps(method)
    def call(*args: Any, source: Generator | None = None, **kwargs: Any) -> Any:
        return method(*args, **kwargs) if source is None else method(*args, rng=source, **kwargs)

    return cast(_Method, call)


class Draw(NamedTuple):
    rows: Indices
    weight: NDArray[np.float32] | None = None  # corrects for drawing some rows more often
    mask: NDArray[np.bool_] | None = None  # false where a short slice is padded


class Sampler(ABC):
    """Rows are numbered as they were written. Those from `oldest` up to `written` may be drawn."""

    needs_ends = False

    def attach(self, capacity: int, streams: int = 1) -> None:
        """Rows of `streams` environments alternate, so a row's successor is that many places on."""
        self.capacity, self.streams = capacity, streams
        self.oldest = self.written = 0

    def __len__(self) -> int:
        return self.written - self.oldest

    def add(self, count: int, ends: NDArray[np.bool_] | None = None, oldest: int = 0) -> None:
        """`count` rows were appended; `ends` marks the last of an episode. Rows before `oldest` are given up early."""
        self.written += count
        self.oldest = max(self.oldest, oldest, self.written - self.capacity)

    def _newest(self, count: int) -> Indices:
        return np.arange(self.written - min(count, self.capacity), self.written) % self.capacity

    def _uniform(self, rng: Generator, shape: int | tuple[int, ...]) -> Indices:
        """Row numbers."""
        return (rng.random(shape) * len(self)).astype(np.int64) + self.oldest  # a third of `integers`' time

    @abstractmethod
    def draw(self, rng: Generator, batch_size: int) -> Draw: ...

    def state(self) -> dict[str, NDArray[Any]]:
        return {"span": np.array([self.oldest, self.written])}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        self.oldest, self.written = state["span"].tolist()


class UniformSampler(Sampler):
    """Every row is as likely, each time."""

    @_source_keyword
    def draw(self, rng: Generator, batch_size: int) -> Draw:
        return Draw(self._uniform(rng, batch_size) % self.capacity)


class WithoutReplacementSampler(Sampler):
    """Goes through the rows in a shuffled order, and then shuffles again. New rows wait for the next pass."""

    def attach(self, capacity: int, streams: int = 1) -> None:
        super().attach(capacity, streams)
        self._left: Indices = np.empty(0, np.int64)  # row numbers

    @_source_keyword
    def begin_pass(self, rng: Generator) -> None:
        self._left = rng.permutation(len(self)) + self.oldest

    @_source_keyword
    def draw(self, rng: Generator, batch_size: int) -> Draw:
        chosen: Indices = np.empty(0, np.int64)
        while len(chosen) < batch_size:
            if not len(self._left):
                self.begin_pass(rng)
            wanted = batch_size - len(chosen)
            taken, self._left = self._left[:wanted], self._left[wanted:]
            chosen = np.concatenate([chosen, taken[taken >= self.oldest]])
        return Draw(chosen % self.capacity)

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"left": self._left}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._left = state["left"]


class PrioritizedSampler(Sampler):
    """Schaul et al. (2016), https://arxiv.org/abs/1511.05952: in proportion to priority ** `alpha`.

    A new row has the highest priority so far. Weights are probability ** -`beta`, over the largest in the batch.
    """

    def __init__(self, alpha: float = 0.6, beta: float = 0.4, floor: float = 1e-6) -> None:
        self.alpha, self.beta, self.floor = alpha, beta, floor

    def attach(self, capacity: int, streams: int = 1) -> None:
        super().attach(capacity, streams)
        self._tree = SumTree(capacity)
        self._highest = 1.0

    def add(self, count: int, ends: NDArray[np.bool_] | None = None, oldest: int = 0) -> None:
        overwritten = max(self.oldest, self.written + count - self.capacity)
        super().add(count, ends, oldest)
        self._tree.set(self._newest(count), self._highest)
        if self.oldest > overwritten:
            self._tree.set(np.arange(overwritten, self.oldest) % self.capacity, 0.0)

    @_source_keyword
    def draw(self, rng: Generator, batch_size: int) -> Draw:
        index = self._tree.find((np.arange(batch_size) + rng.random(batch_size)) / batch_size)  # one a stratum
        mass = self._tree.leaves[index]
        return Draw(index, ((mass.min() / mass) ** self.beta).astype(np.float32))

    def update(self, index: Indices, priority: NDArray[Any]) -> None:
        """A priority that is not finite counts as the highest so far: the loss that caused it is reported elsewhere."""
        mass = (np.abs(priority.astype(np.float64)) + self.floor) ** self.alpha
        mass = np.where(np.isfinite(mass), mass, self._highest)
        self._highest = max(self._highest, float(mass.max()))
        self._tree.set(index, mass)

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"mass": self._tree.leaves, "highest": np.array([self._highest])}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        super().restore(state)
        self._tree.leaves[...], self._highest = state["mass"], float(state["highest"][0])
        self._tree.rebuild()


class SliceSampler(Sampler):
    """Runs of `steps` consecutive rows of one episode, as [batch size / steps, steps]. Every start is as likely.

    Unless it is `strict`, a slice may be cut short by the episode's end. It then repeats its last row, under a mask.
    """

    needs_ends = True
    _TRIES = 8

    def __init__(self, steps: int, strict: bool = True) -> None:
        if steps < 1:
            raise UsageError(f"A slice should have at least 1 step, not {steps}.")
        self.steps, self.strict = steps, strict

    def attach(self, capacity: int, streams: int = 1) -> None:
        super().attach(capacity, streams)
        self.ends = np.zeros(capacity, np.bool_)

    def add(self, count: int, ends: NDArray[np.bool_] | None = None, oldest: int = 0) -> None:
        assert ends is not None
        super().add(count, ends, oldest)
        self.ends[self._newest(count)] = ends[-self.capacity :]

    def _slices(self, starts: Indices) -> tuple[Indices, NDArray[np.bool_]]:
        rows = starts[:, None] + self.streams * np.arange(self.steps)
        ends = self.ends[rows % self.capacity]
        return rows, (rows < self.written) & (ends.cumsum(1) == ends)  # no end before this row

    @_source_keyword
    def draw(self, rng: Generator, batch_size: int) -> Draw:
        count, remainder = divmod(batch_size, self.steps)
        if remainder or not count:
            raise UsageError(f"A batch of {batch_size} rows is not a whole number of slices of {self.steps} steps.")
        rows, mask = self._slices(self._whole_starts(rng, count) if self.strict else self._uniform(rng, count))
        last = np.where(mask, rows, 0).max(1, keepdims=True)
        return Draw(np.minimum(rows, last) % self.capacity, mask=mask)

    def _whole_starts(self, rng: Generator, count: int) -> Indices:
        tried = self._uniform(rng, self._TRIES * count)
        if len(starts := tried[self._slices(tried)[1][:, -1]]) >= count:
            return starts[:count]
        starts = np.arange(self.oldest, self.written)  # they are rare, so look at every row
        for _ in range(self.steps - 1):
            starts = starts[~self.ends[starts % self.capacity]] + self.streams
        if not len(starts := starts[starts < self.written]):
            raise UsageError(f"No stored episode has {self.steps} steps to slice. Use shorter slices.")
        return rng.choice(starts, count) - self.streams * (self.steps - 1)

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"ends": self.ends}

    def restore(self, state: dict[str, NDArray[Any]]) -> None:
        super().restore(state)
        self.ends[...] = state["ends"]
