"""How often the verdict is wrong, measured by running `judge` and `compare` on releases made of resampled scores."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from rlrun import stats
from rlrun.release.record.model import CaseResult, Criteria, MoreScore, Record, Revision, Trial
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.protocol import Request
from rlrun.release.verdict.stored import compare

SECONDS = 60.0
TIME_NOISE = 0.1  # the standard deviation of a run's log time
LOAD_NOISE = 0.1  # likewise of a whole screening, whose runs share a machine's load

_OLD, _NEW, _REFERENCE = Revision(tag="old"), Revision(tag="new"), Revision(tag="reference")


@dataclass(frozen=True)
class Scenario:
    """What is true of the new release. A drop lowers each score by that share of its absolute value."""

    name: str
    drop: float = 0.0  # in the first case, and only in the last of its scores
    shared_drop: float = 0.0  # in every case
    collapse: float = 0.0  # the share of the first case's seeds that lose everything
    outside: bool = False  # the drops hit every run made today, the old release's too
    slowdown: float = 0.0  # in the first case
    shared_slowdown: float = 0.0  # in every case
    tolerance: float = Criteria.tolerance  # of every case
    all_gates: bool = False  # with a floor at each case's true mean, a reference, and seeds that never replay


SCENARIOS = (
    Scenario("healthy"),
    Scenario("healthy, every gate at its limit", all_gates=True),
    Scenario("one case drops 20%", drop=0.2),
    Scenario("one case loses 30% of its seeds", collapse=0.3),
    Scenario("every case drops 5%", shared_drop=0.05),
    Scenario("one case drops 20%, from outside", drop=0.2, outside=True),
    Scenario("one case takes 30% longer", slowdown=0.3),
    Scenario("every case takes 30% longer", shared_slowdown=0.3),
    Scenario("one case drops 10%, tolerance 0.1", drop=0.1, tolerance=0.1),
)


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    """Shares of the simulated releases."""

    scenario: str
    check_fails: float
    check_catches: float  # fails through the first case or, where all cases share the fault, through the gate for that
    first_case_passes: float
    compare_fails: float
    compare_catches: float
    fresh_runs: float  # from here on, means a release
    timed_runs: float
    fresh_rounds: float
    timed_rounds: float
    inconclusive: float  # the share of its cases


class Resampler:
    """A `Runner` whose scores are drawn from pools. A seed has other luck in each release, and in each score."""

    def __init__(
        self, pools: Mapping[str, Sequence[float]], scenario: Scenario, rng: np.random.Generator, more_scores: int = 0
    ) -> None:
        criteria = Criteria(tolerance=scenario.tolerance)
        self._more = {str(i): MoreScore(source={"key": str(i)}, criteria=criteria) for i in range(more_scores)}
        self._pools, self._scenario, self._rng = pools, scenario, rng
        self._first = next(iter(pools))
        self._drawn: dict[Request, list[float]] = {}
        self.spent: Counter[str] = Counter()

    queues = False

    def screened(self, revision: Revision, seeds: int) -> Record:
        load = self._rng.normal(0, LOAD_NOISE)
        cases = {}
        for name, pool in self._pools.items():
            trials = self._trials([Request(revision, name, index) for index in range(seeds)], revision == _NEW, load)
            floor = stats.mean(pool) if self._scenario.all_gates else None
            criteria = Criteria(floor=floor, tolerance=self._scenario.tolerance)
            cases[name] = CaseResult(code=revision, criteria=criteria, trials=trials, more_scores=self._more)
        return Record(tag=revision.tag, cases=cases)

    def run(self, requests: Sequence[Request]) -> list[Trial]:
        self.spent.update(fresh_runs=len(requests), fresh_rounds=1)
        return self._trials(requests, today=True, load=0.0)

    def run_interleaved(self, requests: Sequence[Request]) -> list[Trial]:
        self.spent.update(timed_runs=len(requests), timed_rounds=1)
        return self._trials(requests, today=True, load=0.0)

    def _trials(self, requests: Sequence[Request], today: bool, load: float) -> list[Trial]:
        truth, trials = self._scenario, []
        draws = self._rng.random((2 + len(self._more), len(requests))).T.tolist()
        times = (SECONDS * self._rng.lognormal(load, TIME_NOISE, len(requests))).tolist()
        for request, (*picks, chance), seconds in zip(requests, draws, times, strict=True):
            pool, first = self._pools[request.case], request.case == self._first
            scores = [pool[int(pick * len(pool))] for pick in picks]
            if not truth.all_gates:
                scores = self._drawn.setdefault(request, scores)
            if request.revision == _NEW or (truth.outside and today):
                drops = [truth.shared_drop] * len(scores)
                drops[-1] += first * (truth.drop + (chance < truth.collapse))
                scores = [score - drop * abs(score) for score, drop in zip(scores, drops, strict=True)]
                seconds *= 1 + first * truth.slowdown + truth.shared_slowdown
            more, tag = dict(zip(self._more, scores[1:], strict=True)), request.revision.tag
            trials.append(
                Trial(index=request.index, score=scores[0], more_scores=more, seconds=seconds, fingerprint=tag)
            )
        return trials


def simulate(
    pools: Sequence[Sequence[float]],
    scenario: Scenario,
    *,
    releases: int,
    cases: int = 25,
    seeds: int = 5,
    more_scores: int = 0,
    seed: int = 0,
) -> ErrorRates:
    """Judge `releases` releases whose cases draw from `pools` in turn. The first case draws from the first."""
    named = {str(case): pool for case, pool in zip(range(cases), itertools.cycle(pools))}
    rng = np.random.default_rng(seed)
    counts: Counter[str] = Counter()
    for _ in range(releases):
        runner = Resampler(named, scenario, rng, more_scores)
        old, new = runner.screened(_OLD, seeds), runner.screened(_NEW, seeds)
        checked = judge(new, old, runner, runner.screened(_REFERENCE, seeds) if scenario.all_gates else None)
        for method, record in (("check", checked), ("compare", compare(old, new))):
            counts[f"{method}_fails"] += record.verdict == "fail"
            counts[f"{method}_catches"] += _catches(record, scenario)
        counts["first_case_passes"] += checked.cases["0"].verdict in ("pass", "improved")
        counts["inconclusive"] += sum(case.verdict == "inconclusive" for case in checked.cases.values())
        counts.update(runner.spent)
    means = {field.name: counts[field.name] / releases for field in fields(ErrorRates)[1:]}
    return ErrorRates(scenario=scenario.name, **means | {"inconclusive": means["inconclusive"] / cases})


def _catches(record: Record, scenario: Scenario) -> bool:
    if scenario.shared_drop:
        return record.pooled is not None and record.pooled.verdict == "regressed"
    if scenario.shared_slowdown:
        return any(case.time_verdict == "slower" for case in record.cases.values())
    return record.cases["0"].fails
