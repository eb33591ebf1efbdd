"""The verdict of a release check: screen every case, add fresh seeds until each is settled, then time the slow ones.

`next_runs` and `verdict` are pure functions of the evidence. Nothing here draws a random number or reads a file, so the
same trials always lead to the same requests and the same verdict.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rlrun.release.record.model import CaseResult, Comparison, Record, Timing, Trial
from rlrun.release.verdict import cost, timing
from rlrun.release.verdict.conclusion import conclude, conclude_case, removed_cases
from rlrun.release.verdict.confirmation import Confirmation, confirm
from rlrun.release.verdict.more_scores import conclude_scores
from rlrun.release.verdict.probes import conclude_probes
from rlrun.release.verdict.protocol import Request, Runner
from rlrun.release.verdict.rules import is_unchanged
from rlrun.release.verdict.shifts import with_shifts
from rlrun.release.verdict.slowdowns import Times, judge_times
from rlrun.release.verdict.suspects import Against, Screening, find_suspects
from rlrun.release.verdict.timing import TimedRuns, TimingPair

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """The screening seeds, and those run since. Each round of timing asks again what they show, so that is cached."""

    screening: Screening
    trials: Mapping[Request, Trial] = field(default_factory=dict)  # fresh seeds, and recorded ones run again

    @cached_property
    def confirmation(self) -> Confirmation:
        return confirm(self.screening, self.trials)


@dataclass(frozen=True)
class Evidence:
    """All that has been run."""

    scores: Scores
    timed: Mapping[TimingPair, TimedRuns] = field(default_factory=dict)
    queues: bool = False  # whether each round waits for a cluster

    @property
    def extra_runs(self) -> int:
        """Those beyond the screening seeds."""
        return len(self.scores.trials) + sum(len(old) + len(new) for old, new in self.timed.values())

    @cached_property
    def times(self) -> Times:
        screening = self.scores.confirmation.screening
        stored = _stored_times(screening)
        # Runs in turn would time the same code against itself.
        unchanged = {it.timing_pair for it in screening.matches if is_unchanged(it.old, it.new, it.comparison)}
        changed = {pair: it for pair, it in stored.items() if pair not in unchanged}
        times = judge_times(changed, self.timed, gains_alone=not self.queues)
        return times._replace(timings={pair: _as_unchanged(it) for pair, it in stored.items()} | times.timings)


class Runs(NamedTuple):
    """What to run next. At most one of the two holds anything."""

    requests: list[Request]  # in any order
    pairs: dict[TimingPair, range]  # the repeats of each, interleaved


def judge(
    new: Record, baseline: Record | None, runner: Runner, reference: Record | None = None, budget: int | None = None
) -> Record:
    """`new`, whose cases hold their screening trials, with every verdict filled in, after at most `budget` runs."""
    evidence = Evidence(Scores(find_suspects(new, baseline, reference)), queues=runner.queues)
    while any(runs := next_runs(evidence, budget)):
        if log.isEnabledFor(logging.INFO):
            log.info("%s", _progress(evidence, runs, budget))
        if requests := runs.requests:
            trials = {**evidence.scores.trials, **dict(zip(requests, runner.run(requests), strict=True))}
            evidence = replace(evidence, scores=replace(evidence.scores, trials=trials))
        else:
            evidence = replace(evidence, timed=timing.joined(evidence.timed, timing.run_pairs(runner, runs.pairs)))
    return replace(verdict(evidence), budget=budget)


def next_runs(evidence: Evidence, budget: int | None = None) -> Runs:
    """Nothing, once every test is settled or the budget allows no further look.

    Scores come first, since they decide what is worth timing.
    """
    left = math.inf if budget is None else budget - evidence.extra_runs
    requests = cost.affordable_requests(evidence.scores.confirmation.needs, evidence.scores.trials, left)
    return Runs(requests, {} if requests else cost.affordable_pairs(evidence.times.wanted, left))


def _progress(evidence: Evidence, runs: Runs, budget: int | None) -> str:
    if runs.requests:
        action, count, names = "Adding fresh seeds to", len(runs.requests), [it.case for it in runs.requests]
        most = cost.most_requests(evidence.scores.confirmation.needs, evidence.scores.trials)
    else:
        action, count, names = "Timing", cost.timed_runs(runs.pairs), [it.case for it in runs.pairs]
        most = cost.most_timed_runs(runs.pairs)
    spent = evidence.extra_runs
    later = (most if budget is None else min(most, budget - spent)) - count
    total = f"{spent + count:,}" + ("" if budget is None else f" of a budget of {budget:,}")
    return (
        f"{action} {', '.join(dict.fromkeys(names))}: {count:,} more run{'s' * (count != 1)}, which makes {total}."
        + f" Later rounds may add up to {later:,}." * (later > 0)
    )


def verdict(evidence: Evidence) -> Record:
    """What the evidence shows, once `next_runs` asks for no more."""
    confirmed, missed, _ = evidence.scores.confirmation
    new, baseline, reference = confirmed.new, confirmed.baseline, confirmed.reference
    timings = evidence.times.timings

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
            notes=new.notes + _budget_notes(evidence),
            cases=cases | removed_cases(new, baseline.old),
        )
    )


def _budget_notes(evidence: Evidence) -> list[str]:
    """Empty unless a test is still open, which only a budget leaves it."""
    needs, trials, pairs = evidence.scores.confirmation.needs, evidence.scores.trials, evidence.times.wanted
    if not (needs or pairs):
        return []
    spent = evidence.extra_runs
    enough = spent + len(cost.affordable_requests(needs, trials, math.inf)) + cost.timed_runs(pairs)
    most = spent + cost.most_requests(needs, trials) + cost.most_timed_runs(pairs)
    note = f"The budget ran out after {spent:,} extra runs. For one more round of runs, pass --budget {enough}."
    return [note + f" To settle every case may take --budget {most}." * (most > enough) + " Finished seeds are reused."]


def _stored_times(confirmed: Screening) -> dict[TimingPair, Timing]:
    screened = {}
    regressed = {match.timing_pair for match in confirmed.scores if match.comparison.verdict == "regressed"}
    for match in confirmed.matches:
        unscored = any(trial.score is None for trial in match.new.trials + match.new.fresh)
        if unscored or match.comparison.verdict == "not_comparable":
            continue
        # A case that learns worse does other work, and fails already, so no runs are spent on its time.
        moot = match.timing_pair in regressed and match.times.verdict != "same"
        screened[match.timing_pair] = replace(match.times, verdict="not_comparable") if moot else match.times
    return screened


def _as_unchanged(stored: Timing) -> Timing:
    if stored.verdict not in ("slower", "faster"):
        return stored
    return replace(stored, verdict="same", reason="The times differ, but the code, settings and packages do not.")
