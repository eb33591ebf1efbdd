"""What a check may cost in runs beyond its screening seeds, and which of them fit a budget.

A look is paid for whole or not at all, so a budget ends a test early and never changes its thresholds.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rlrun.release.record.model import Trial
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.verdict import sequential
from rlrun.release.verdict.protocol import Request
from rlrun.release.verdict.sequential import Need
from rlrun.release.verdict.slowdowns import SAMPLE
from rlrun.release.verdict.timing import ROUNDS, TimingPair

_MOST_PAIRS = ROUNDS[-1].stop


class WorstCase(NamedTuple):
    """If every test of every case went on to its last look."""

    fresh_runs: int  # with the recorded seeds that run again
    fresh_rounds: int
    timed_runs: int
    timed_rounds: int


def worst_case(cases: Iterable[CaseSpec], older_releases: int) -> WorstCase:
    cases = [case for case in cases if older_releases or case.criteria.floor is not None]
    fresh = rounds = 0
    for case in cases:
        criteria = [case.criteria, *(it.criteria for it in case.more_scores.values() if not it.built_in)]
        seeds = {look.seeds for it in criteria for look in sequential.looks(it, case.seeds, older_releases > 0)}
        fresh += max(seeds) + older_releases * (max(seeds) + case.seeds)
        rounds = max(rounds, len(seeds))
    pairs = len(cases) * older_releases
    # Beyond a sample, the cases that look slower wait until one is confirmed, and then have rounds of their own.
    stages = (pairs > 0) * (1 + (len(cases) > SAMPLE))
    return WorstCase(fresh, rounds, 2 * _MOST_PAIRS * pairs, stages * len(ROUNDS))


def affordable_requests(needs: Sequence[Need], done: Mapping[Request, Trial], budget: float) -> list[Request]:
    """The runs of each next look that still fits, in turn. All are asked for at once, to wait in a queue once."""
    requests: dict[Request, None] = {}
    for need in needs:
        more = [request for request in need.now if request not in done and request not in requests]
        if len(requests) + len(more) <= budget:
            requests |= dict.fromkeys(more)
    return list(requests)


def affordable_pairs(wanted: Mapping[TimingPair, range], budget: float) -> dict[TimingPair, range]:
    pairs: dict[TimingPair, range] = {}
    for pair, repeats in wanted.items():
        if timed_runs(pairs) + 2 * len(repeats) <= budget:
            pairs[pair] = repeats
    return pairs


def timed_runs(pairs: Mapping[TimingPair, range]) -> int:
    return 2 * sum(map(len, pairs.values()))


def most_requests(needs: Sequence[Need], done: Mapping[Request, Trial]) -> int:
    """How many more runs these tests take if none stops early."""
    return len({request for need in needs for request in need.at_most if request not in done})


def most_timed_runs(pairs: Mapping[TimingPair, range]) -> int:
    return 2 * sum(_MOST_PAIRS - repeats.start for repeats in pairs.values())
