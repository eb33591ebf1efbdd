"""A recording: the events of one run, as `injected/rlrun_events.py` writes them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

STAGES = ("first weights", "observation", "action", "reward", "gradient", "optimiser step")
WEIGHTS, OBSERVATION, ACTION, REWARD, GRADIENT, OPTIMISER_STEP = range(len(STAGES))
OF_OPTIMISERS = (WEIGHTS, GRADIENT, OPTIMISER_STEP)
SAMPLES = 32  # of an array of more than twice as many values; a sketch of as many numbers follows them
_PART_COLUMNS = 10

_EVENT = np.dtype(
    [
        ("time", "<f8"),
        ("stream", "<u4", 4),
        ("stage", "<u4"),
        ("steps", "<u4"),  # of the environment
        ("digest", "<u4"),
        ("parts_digest", "<u4"),  # the same for any order of the parts
        ("parts", "<u4"),  # 0 if there are not several
        ("size", "<u8"),
        ("start", "<u8"),  # in its process's file of values
        ("norm", "<f8"),
        ("loss", "<f8"),  # of a gradient
    ]
)

Indices = NDArray[np.int64]


class Stream(NamedTuple):
    """The events of one optimiser, or those of one environment from one seed to the next."""

    start: int  # a hash of its first value
    process: int
    number: int  # within its process, in the order of time
    owner: int  # the number of the first stream of its environment or optimiser


@dataclass(frozen=True)
class Limits:
    """How far to look: until one optimiser has made `updates`, or all environments together have taken `steps`."""

    updates: int = 500
    steps: int = 100_000

    @classmethod
    def of(cls, updates: int | None, steps: int | None) -> "Limits":
        return cls(updates or cls.updates, steps or cls.steps)


@dataclass(frozen=True)
class Event:
    stage: int
    digest: int
    parts_digest: int
    size: int
    norm: float
    values: NDArray[np.float64]  # all of a small array, or its samples and its sketch
    parts: NDArray[np.float64]  # for each tensor of an optimiser or entry of a Dict: its size, its norm and a sketch

    @property
    def is_whole(self) -> bool:
        return self.size <= 2 * SAMPLES


@dataclass(frozen=True, eq=False)
class Recording:
    events: NDArray[Any]  # by time
    source: Indices  # for each event, which of `files` holds its values
    files: Sequence[Path]  # one for each process

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, index: int) -> Event:
        _, _, stage, _, digest, parts_digest, parts, size, start, norm, _ = self.events[index].item()
        stored, end = self._values[self.source[index]], start + min(size, 2 * SAMPLES)
        table = stored[end : end + parts * _PART_COLUMNS].reshape(parts, _PART_COLUMNS)
        return Event(stage, digest, parts_digest, size, norm, stored[start:end], table)

    @cached_property
    def _values(self) -> list[NDArray[np.float64]]:
        return [np.fromfile(file.with_suffix(".values"), "<f8") for file in self.files]

    def _part(self, wanted: slice | NDArray[np.bool_]) -> "Recording":
        return Recording(self.events[wanted], self.source[wanted], self.files)

    @cached_property
    def streams(self) -> dict[Stream, Indices]:
        """The events of each, in the order in which they began."""
        order = np.lexsort(self.events["stream"].T)
        ends = np.flatnonzero(np.diff(self.events["stream"][order], axis=0).any(axis=1)) + 1
        parts = sorted(np.split(order, ends) if len(self) else [], key=lambda it: it[0])
        return {Stream(*self.events["stream"][it[0]].tolist()): it for it in parts}

    @cached_property
    def closed(self) -> set[Stream]:
        """The streams whose environments have gone on to another seed."""
        return self.streams.keys() - {(it.process, it.owner): it for it in self.streams}.values()

    @cached_property
    def learners(self) -> set[int]:
        """Those of `files` whose processes have an optimiser."""
        return set(self.source[self.of_optimisers].tolist())

    @cached_property
    def steps_at(self) -> Indices:
        """For each event, the steps that the environments had been given by then."""
        return np.cumsum(self.events["steps"], dtype=np.int64)

    @cached_property
    def updates_at(self) -> Indices:
        """For each event, the steps that the busiest optimiser had made by then."""
        counts = np.zeros(len(self), np.int64)
        for indices in (it for it in self.streams.values() if self.of_optimisers[it[0]]):
            counts[indices] = np.cumsum(self.events["stage"][indices] == OPTIMISER_STEP)
        return np.maximum.accumulate(counts)

    @property
    def steps(self) -> int:
        return int(self.steps_at.max(initial=0))

    @cached_property
    def updates(self) -> int:
        return int(self.updates_at.max(initial=0))

    def reaches(self, limits: Limits) -> bool:
        return self.updates >= limits.updates or self.steps >= limits.steps

    def until(self, limits: Limits) -> "Recording":
        end = min(self.updates_at.searchsorted(limits.updates), self.steps_at.searchsorted(limits.steps))
        return self._part(slice(end + 1))

    @cached_property
    def of_optimisers(self) -> NDArray[np.bool_]:
        return np.isin(self.events["stage"], OF_OPTIMISERS)


def count_events(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*.events")) // _EVENT.itemsize


def read_recording(folder: Path) -> Recording:
    files = sorted(folder.glob("*.events"))
    parts = [np.fromfile(file, _EVENT, file.stat().st_size // _EVENT.itemsize) for file in files]
    events = np.concatenate([np.empty(0, _EVENT), *parts])
    source = np.repeat(np.arange(len(files)), np.array([len(part) for part in parts], np.int64))
    order = np.argsort(events["time"], kind="stable")
    return Recording(events[order], source[order], files)


def read_coverage(folder: Path, recording: Recording) -> dict[tuple[str, int], int]:
    """For each line of a changed file that ran, how many events came before its first time."""
    noted = [json.loads(line) for file in folder.glob("*.lines") for line in file.read_text().splitlines()]
    times = np.ascontiguousarray(recording.events["time"])
    latest_first = sorted(noted, key=lambda it: -it[2])
    return {(path, line): int(times.searchsorted(time)) for path, line, time in latest_first}
