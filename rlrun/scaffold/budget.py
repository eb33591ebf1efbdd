"""Choose a budget from trial runs: the shortest at which the agent has clearly learned."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from rlrun.release.record.model import Curve
from rlrun.scaffold.options import Option

GROWTH = 4
MAX_BUDGETS = 6
_FIRST_STEPS, _FIRST_EPISODES = 4096, 16  # powers of two, as most rollouts' lengths are
_MAX_LAST = 100


@dataclass(frozen=True)
class Learning:
    start: float
    end: float
    error: float  # the standard error of the gain; 0 where there are too few values to tell

    @property
    def shows(self) -> bool:
        return self.end - self.start > max(3 * self.error, 0.1 * max(abs(self.start), abs(self.end)))

    @property
    def is_clear(self) -> bool:
        """Whether a release that learned nothing would have a quarter of the score, or four times the penalty."""
        return self.shows and self.end - self.start >= 0.75 * max(abs(self.start), abs(self.end))


def _ceiling(option: Option) -> float:
    """The script's own budget, which is never exceeded."""
    is_set = isinstance(option.default, int | float) and 1 <= option.default < math.inf
    return int(option.default or 0) if is_set else math.inf


def first_budget(option: Option) -> int:
    return int(min(_FIRST_STEPS if option.counts_steps else _FIRST_EPISODES, _ceiling(option)))


def untried_budget(option: Option | None) -> int | None:
    """A guess at what a small task needs."""
    return int(min(GROWTH**2 * first_budget(option), _ceiling(option))) if option else None


def next_budget(option: Option, timed: Sequence[tuple[int, float]], most_seconds: float) -> int | None:
    """`timed` holds each budget so far with its run's seconds. None if no longer run would fit."""
    (earlier, earlier_seconds), (budget, seconds) = [(0, 0.0), *timed][-2:]
    rate = max(0.0, seconds - earlier_seconds) / (budget - earlier)  # which leaves out the time to start
    for factor in (GROWTH, 2) if len(timed) < MAX_BUDGETS else ():
        longer = int(min(factor * budget, _ceiling(option)))
        if longer > budget and seconds + rate * (longer - budget) <= most_seconds:
            return longer
    return None


def values_to_average(curve: Curve) -> int:
    """Those of the run's last quarter. One episode's return is too noisy to be a score."""
    count = sum(step > curve[0][0] + 0.75 * (curve[-1][0] - curve[0][0]) for step, _ in curve)
    return max(1, min(count if count < 10 else count // 10 * 10, _MAX_LAST))


def learning(shortest: Curve, longest: Curve) -> Learning:
    """From the start of the shortest run to the end of the longest."""
    start = [value for _, value in shortest[: max(1, min(len(shortest) // 4, _MAX_LAST))]]
    end = [value for _, value in longest[-values_to_average(longest) :]]
    error = math.sqrt(sum(statistics.variance(values) / len(values) for values in (start, end) if len(values) > 1))
    return Learning(statistics.fmean(start), statistics.fmean(end), error)
