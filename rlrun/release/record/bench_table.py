"""What `rlrun bench` found, as plain data. A release's record may hold it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1

Verdict = Literal["same", "faster", "slower", "new", "removed", "crashed"]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Seconds for one call, over all of a commit's turns."""

    max: float
    mean: float
    ops: float  # calls a second


@dataclass(frozen=True, kw_only=True)
class BenchRow:
    verdict: Verdict
    new: Figures | None = None
    old: Figures | None = None
    change: float | None = None  # +0.2: takes 20% longer
    low: float | None = None  # its 95% interval
    high: float | None = None
    pairs: int = 0  # of processes that `change` comes from
    error: str | None = None
    old_error: str | None = None


@dataclass(frozen=True, kw_only=True)
class BenchTable:
    commit: str | None = None
    against: str | None = None
    against_commit: str | None = None
    device: str = "cpu"
    machine: str = ""
    benchmarks: dict[str, BenchRow] = field(default_factory=dict)

    def totals(self) -> Counter[str]:
        return Counter(row.verdict for row in self.benchmarks.values())

    @property
    def fails(self) -> bool:
        return any(row.verdict in ("slower", "crashed") for row in self.benchmarks.values())
