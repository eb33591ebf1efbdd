"""A trace: every step that a script took in the probe environment, in all of its copies and processes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TIME, _COPY, _SEEDINGS, _DRAW, _QUESTION, _SIDE, _ACTION = range(7)
_COPIES_A_PROCESS = 2**32


@dataclass(frozen=True)
class Trace:
    rows: Floats  # [steps, columns], by time

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, steps: slice | NDArray[np.bool_]) -> "Trace":
        return Trace(self.rows[steps])

    @property
    def copy(self) -> Floats:
        """Which copy of the environment took each step."""
        return self.rows[:, _COPY]

    @property
    def seedings(self) -> Floats:
        """How often that copy had been reset with a seed."""
        return self.rows[:, _SEEDINGS]

    @property
    def draw(self) -> Floats:
        """What the generator that the script seeds gave at the episode's start."""
        return self.rows[:, _DRAW]

    @property
    def question(self) -> NDArray[np.int64]:
        """The row of a bandit's table, or the index of a question; -1 where none was asked, as after an end."""
        return self.rows[:, _QUESTION].astype(np.int64)

    @property
    def asked(self) -> "Trace":
        """The steps that asked a question."""
        return self[self.question >= 0]

    @property
    def side(self) -> Floats:
        return self.rows[:, _SIDE]

    @property
    def action(self) -> Floats:
        """[steps, dimensions], unclipped."""
        return self.rows[:, _ACTION:]


def trace_files(folder: Path) -> list[Path]:
    """One for each process that has opened the environment."""
    return sorted(folder.glob("*.steps"))


def count_steps(folder: Path, action_size: int) -> int:
    return sum(file.stat().st_size // (8 * (_ACTION + action_size)) for file in trace_files(folder))


def read_trace(folder: Path, action_size: int) -> Trace:
    width = _ACTION + action_size
    parts = [np.empty((0, width))]
    for index, file in enumerate(trace_files(folder)):
        values = np.fromfile(file, "<f8")
        parts.append(values[: len(values) // width * width].reshape(-1, width))  # a row may be half written
        parts[-1][:, _COPY] += index * _COPIES_A_PROCESS
    rows = np.concatenate(parts)
    return Trace(rows[np.argsort(rows[:, _TIME], kind="stable")])
