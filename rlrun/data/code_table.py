"""Number distinct codes in the order of their arrival: a hash table whose every probe works on a whole batch."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.data.hashes import Codes

Words = NDArray[np.uint64]  # [rows, words]
Rows = NDArray[np.int64]

_SLOTS_PER_ROW = 4  # a batch takes as many rounds as its longest probe, so the table is kept sparse
_SMALL = 100_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mixed(x: Words) -> Words:
    """The finaliser of SplitMix64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def digests(words: Words) -> Words:
    """Only where a search starts depends on it: a row is found by comparing whole codes."""
    folded: Words = words ^ (words >> np.uint64(32))  # a product never carries high bits down
    return _mixed(folded @ _multipliers(words.shape[1]))


@functools.cache
def _multipliers(count: int) -> Words:
    salts: Words = np.arange(1, count + 1, dtype=np.uint64)
    salts *= _GOLDEN
    return _mixed(salts) | np.uint64(1)


def has_repeats(numbers: NDArray[Any]) -> bool:
    ordered = np.sort(numbers)
    return bool((ordered[1:] == ordered[:-1]).any())


def _words(codes: Codes) -> Words:
    padded = np.zeros((len(codes), max(1, -(-codes.shape[1] // 8)) * 8), np.uint8)
    padded[:, : codes.shape[1]] = codes
    return padded.view(np.uint64)


class CodeTable:
    def __init__(self) -> None:
        self._count = 0
        self._words: Words = np.zeros((0, 1), np.uint64)
        self._slots: NDArray[np.int32] = np.full(16, -1, np.int32)

    def __len__(self) -> int:
        return self._count

    def codes(self) -> Codes:
        """In the order of their rows, padded with zeros."""
        return self._words[: self._count].view(np.uint8)

    def find(self, codes: Codes) -> Rows:
        """Each code's row, or -1."""
        return self._find(_words(codes))

    def _start(self, words: Words) -> Rows:
        return digests(words).view(np.int64) & (len(self._slots) - 1)

    def _find(self, words: Words) -> Rows:
        if not self._count:
            return np.full(len(words), -1, np.int64)
        places, every = self._start(words), np.ones(words.shape[1], np.bool_)
        found = rows = self._slots.take(places).astype(np.int64)
        asking = np.arange(len(words))
        # A product of bools is `any`, at a fraction of its cost on so short an axis.
        while len(onward := (((self._words.take(rows, 0) != words) @ every) & (rows >= 0)).nonzero()[0]):
            asking, words = asking[onward], words.take(onward, 0)
            places = (places[onward] + 1) & (len(self._slots) - 1)
            found[asking] = rows = self._slots.take(places)
        return found

    def add(self, codes: Codes) -> Rows:
        """Each code's row, which is the next free one if it is new."""
        words = _words(codes)
        rows = self._find(words)
        if len(absent := np.flatnonzero(rows < 0)):
            new = words.take(absent, 0)
            if not has_repeats(digests(new)):  # so no code is repeated either
                rows[absent] = np.arange(self._count, self._count + len(new))
                self._append(new)
                return rows
            _, first, which = np.unique(new.view(f"V{new[0].nbytes}").ravel(), return_index=True, return_inverse=True)
            rows[absent] = self._count + first.argsort().argsort()[which]
            self._append(new[np.sort(first)])
        return rows

    def _append(self, words: Words) -> None:
        start, self._count = self._count, self._count + len(words)
        if self._count > len(self._words):
            larger = np.zeros((2 * self._count, words.shape[1]), np.uint64)
            larger[:start] = self._words[:start]
            self._words = larger
        self._words[start : self._count] = words
        if self._count * _SLOTS_PER_ROW > len(self._slots):
            growth = 4 if self._count < _SMALL else 1  # a small table can afford to be rebuilt less often
            self._slots, start = np.full(growth << (self._count * _SLOTS_PER_ROW).bit_length(), -1, np.int32), 0
        rows, places = np.arange(start, self._count), self._start(self._words[start : self._count])
        while len(rows):
            free = self._slots.take(places) < 0
            self._slots[places[free]] = rows[free]  # of several that want one slot, one gets it
            onward = self._slots.take(places) != rows
            rows, places = rows[onward], (places[onward] + 1) & (len(self._slots) - 1)
