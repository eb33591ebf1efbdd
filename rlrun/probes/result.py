"""What a probe concluded, as plain data. A release record stores it."""

from dataclasses import dataclass
from typing import Literal

ProbeVerdict = Literal["pass", "fail", "inconclusive", "skipped"]


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    verdict: ProbeVerdict
    reason: str  # whole sentences
    # Why an `inconclusive` has no answer, if the learner's actions are not why: the script crashed, hung or never
    # stepped the environment; or a job was cancelled or lost.
    trouble: Literal["script", "lost"] | None = None
    estimate: float | None = None  # the discount, or the entropy in nats a dimension
    runs: int = 0
    steps: int = 0  # that were judged, over all runs
    seconds: float = 0.0  # over all runs
