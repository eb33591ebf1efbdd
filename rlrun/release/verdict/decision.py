"""The verdict of a release check: screen every case, confirm the suspects with fresh seeds, then time the slow ones.

`next_runs` and `verdict` are pure functions of the evidence. Nothing here draws a random number or reads a file, so the
same trials always lead to the same requests and the same verdict.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rlrun.release.record.model import CaseResult, Comparison, Record, Timing, Trial, finished_scores
from rlrun.release.verdict import timing
from rlrun.release.verdict.conclusion import conclude, conclude_case, judge_floors, removed_cases
from rlrun.release.verdict.confirmation import confirm
from rlrun.release.verdict.more_scores import conclude_scores
from rlrun.release.verdict.probes import conclude_probes
from rlrun.release.verdict.protocol import Request, Runner
from rlrun.release.verdict.shifts import with_shifts
from rlrun.release.verdict.suspects import Against, Screening, confirming_requests, find_suspects
from rlrun.release.verdict.timing import TimedRuns, TimingPair

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """The screening seeds, and those run since. Each round of timing asks again what they show, so that is cached."""

    screening: Screening
    trials: Mapping[Request, Trial] = field(default_factory=dict)  # fresh seeds, and recorded ones run again

    @cached_property
    def missing(self) -> list[Request]:
        return [request for request in confirming_requests(self.screening) if request not in self.trials]

    @cached_property
    def confirmed(self) -> Screening:
        return confirm(self.screening, self.trials)


@dataclass(frozen=True)
class Evidence:
    """All that has been run."""

    scores: Scores
    timed: Mapping[TimingPair, TimedRuns] = field(default_factory=dict)


class Runs(NamedTuple):
    """What to run next. At most one of the two holds anything."""

    requests: list[Request]  # in any order
    pairs: dict[TimingPair, range]  # the repeats of each, interleaved


def judge(new: Record, baseline: Record | None, runner: Runner, reference: Record | None = None) -> Record:
    """`new`, whose cases hold their screening trials, with every verdict filled in."""
    evidence = Evidence(Scores(find_suspects(new, baseline, reference)))
    while any(runs := next_runs(evidence)):
        if requests := runs.requests:
            log.info("Confirming with more runs (%d): %s", len(requests), ", ".join({r.case: 0 for r in requests}))
            trials = {**evidence.scores.trials, **dict(zip(requests, runner.run(requests), strict=True))}
            evidence = replace(evidence, scores=replace(evidence.scores, trials=trials))
        else:
            evidence = replace(evidence, timed=timing.joined(evidence.timed, timing.run_pairs(runner, runs.pairs)))
    return verdict(evidence)


def next_runs(evidence: Evidence) -> Runs:
    """Nothing, once the evidence is enough for a verdict. Scores come first, since they decide what is worth timing."""
    missing = evidence.scores.missing
    return Runs(missing, {} if missing else timing.next_pairs(_timings(evidence)))


def verdict(evidence: Evidence) -> Record:
    """What the evidence shows, once `next_runs` asks for no more."""
    confirmed = evidence.scores.confirmed
    new, baseline, reference = confirmed.new, confirmed.baseline, confirmed.reference
    timings = _timings(evidence)
    missed = judge_floors(
        {name: new.cases[name] for name in confirmed.floors if finished_scores(new.cases[name].fresh)}
    )

    def comparison(against: Against, name: str) -> Comparison | None:
        match = against.matches.get(name)
        return replace(match.comparison, timing=timings.get(match.timing_pair, Timing())) if match else None

    def concluded(name: str, case: CaseResult) -> CaseResult:
        if case.probes:
            return conclude_probes(name, case, baseline.old)
        compared = replace(case, baseline=comparison(baseline, name), reference=comparison(reference, name))
        judged = conclude_case(conclude_scores(name, compared, baseline.scores, reference.scores), missed.get(name))
        return with_shifts(judged, baseline.matches[name].old) if name in baseline.matches else judged

    cases = {name: concluded(name, case) for name, case in new.cases.items()}
    return conclude(
        replace(
            new,
            baseline=baseline.old.tag if baseline.old else None,
            reference=reference.old.tag if reference.old else None,
            pooled=baseline.pooled,
            pooled_reference=reference.pooled,
            cases=cases | removed_cases(new, baseline.old),
        )
    )


def _timings(evidence: Evidence) -> dict[TimingPair, Timing]:
    screened, confirmed = {}, evidence.scores.confirmed
    regressed = {match.timing_pair for match in confirmed.scores if match.comparison.verdict == "regressed"}
    for match in confirmed.matches:
        unscored = any(trial.score is None for trial in match.new.trials + match.new.fresh)
        if unscored or match.comparison.verdict == "not_comparable":
            continue
        # A case that learns worse does other work, and fails already, so no runs are spent on its time.
        moot = match.timing_pair in regressed and match.times.verdict != "same"
        screened[match.timing_pair] = replace(match.times, verdict="not_comparable") if moot else match.times
    return timing.confirm(screened, evidence.timed)
