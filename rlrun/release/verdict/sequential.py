"""The group-sequential design: after how many fresh seeds a test looks at them, and what each look may spend.

A test's error rate is split over its looks by Bonferroni's inequality. That holds for any distribution of the scores,
and whichever looks are taken, so a test may skip a look, stop early or run out of budget.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rlrun.release.record.model import Criteria, Revision, Trial
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request

MIN_CLEAR_SEEDS = 3  # the first look: with the screening seeds, enough to clear a case that had one poor seed
MIN_CONFIRM_SEEDS = 10  # the second: the first that can confirm anything, unless the cap is lower
# The chance that some look gives too low a bound is under 5%. Most cases end at the first, so that gets the most.
FIRST_BOUND_ALPHA, LATER_BOUNDS_ALPHA = 0.025, 0.02


class Look(NamedTuple):
    seeds: int  # fresh ones in each release, those of earlier looks included
    share: float  # of the test's false alarms; 0 if this look can only clear
    bound_alpha: float  # the chance that its bound clears a case by luck
    last: bool


class Need(NamedTuple):
    """The runs that an open test rests on, finished ones included."""

    now: Sequence[Request]  # at its next look
    at_most: Sequence[Request]  # at its last


def cap(criteria: Criteria, screening_seeds: int) -> int:
    """Many screening seeds raise the case's own cap, so that --seeds can settle a suspect too."""
    return max(criteria.max_confirm_seeds, screening_seeds if screening_seeds > MIN_CONFIRM_SEEDS else 0)


def looks(criteria: Criteria, screening_seeds: int, small_first: bool = True) -> list[Look]:
    """At 3, 10, 20 and 40 seeds by default. The last look has half of the false alarms, and the others share the rest.

    Without `small_first`, the look that can only clear is skipped.
    """
    most = cap(criteria, screening_seeds)
    sizes = [MIN_CLEAR_SEEDS, MIN_CONFIRM_SEEDS, max(round(math.sqrt(MIN_CONFIRM_SEEDS * most)), 2 * MIN_CONFIRM_SEEDS)]
    # A look must be worth its wait in a queue, and a few seeds must not overrule many.
    sizes = [size for size in sizes if 1.5 * size <= most and 2 * size >= screening_seeds]
    early = [size for size in sizes if size >= MIN_CONFIRM_SEEDS]
    shares = {size: 0.5 / len(early) for size in early} | {most: 0.5 if early else 1.0}
    later = [Look(size, share, LATER_BOUNDS_ALPHA / len(shares), size == most) for size, share in shares.items()]
    has_first = small_first and MIN_CLEAR_SEEDS in sizes
    return [Look(MIN_CLEAR_SEEDS, 0.0, FIRST_BOUND_ALPHA, False)] * has_first + later


@functools.lru_cache(maxsize=1024)
def fresh_requests(revision: Revision, case: str, seeds: int) -> tuple[Request, ...]:
    return tuple(Request(revision, case, FIRST_FRESH_INDEX + offset) for offset in range(seeds))


def looks_done(runs: Sequence[Sequence[Request]], trials: Mapping[Request, Trial]) -> int:
    """`runs` are those of each look, which include the earlier looks'."""
    return next((count for count in range(len(runs), 0, -1) if has_run(runs[count - 1], trials)), 0)


def has_run(requests: Sequence[Request], trials: Mapping[Request, Trial]) -> bool:
    return all(request in trials for request in reversed(requests))  # the last is the likeliest to be missing
