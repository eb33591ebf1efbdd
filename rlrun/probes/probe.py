"""What every probe has: a task for each of its runs, and a way to read their traces."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from rlrun.probes.options import Actions, ProbeOptions
from rlrun.probes.tasks import Task
from rlrun.probes.trace import Trace


@dataclass(frozen=True)
class Reading:
    """What one seed shows. It is `slow` if it needs more steps, and `mixed` if another seed might settle it."""

    outcome: Literal["right", "wrong", "mixed", "slow"]
    text: str  # whole sentences
    findings: tuple[str, ...] = ()  # what was wrong; another seed confirms it only by finding one of the same
    estimate: float | None = None
    advice: str | None = None  # what to try, if more steps would not help
    is_proof: bool = False  # chance cannot make a right learner do this, so other seeds do not outvote it


@dataclass(frozen=True)
class Probe(ABC):
    options: ProbeOptions
    actions: Actions

    runs: ClassVar[int] = 1  # for each seed
    needs: ClassVar[Actions | None] = None

    @property
    def budget(self) -> int:
        return self.options.budget(self.actions)

    def skipped(self) -> str | None:
        """Why it does not apply to this learner."""
        return None

    @abstractmethod
    def task(self, run: int) -> Task: ...

    def seed(self, seed: int, run: int) -> int:
        return seed

    @abstractmethod
    def read(self, traces: Sequence[Trace]) -> Reading:
        """What the runs of one seed show at their ends."""

    def is_clear(self, trace: Trace) -> bool:
        """Whether a run may end here."""
        return self.read([trace]).outcome in ("right", "wrong")

    def clear_at(self, trace: Trace, after: int = 0) -> int | None:
        """The first step at which the run may end. Only fixed steps are tried, so timing does not change a verdict."""
        looks = itertools.takewhile(lambda step: step <= min(len(trace), self.budget), _looks())
        return next((step for step in looks if step > after and self.is_clear(trace[:step])), None)


def _looks() -> Iterator[int]:
    return (round(500 * 1.06**index) for index in itertools.count())
