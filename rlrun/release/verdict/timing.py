"""Whether a case got slower. Recorded times only raise the question; interleaved runs on one machine answer it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from rlrun import stats
from rlrun.release.record.model import CaseResult, Revision, Timing, Trial
from rlrun.release.verdict.protocol import FIRST_TIMED_INDEX, Request, Runner
from rlrun.release.verdict.rules import TIME_ALPHA, percent

MIN_CHANGE = 0.1
MIN_SECONDS, MIN_COMPILED_SECONDS = Timing.min_seconds, 0.1
ROUNDS = (range(3), range(3, 7), range(7, 16))  # pairs of runs; later rounds are for slowdowns that are still open
LOAD_ALLOWANCE = 0.25  # the most of a slowdown in stored times that is put down to a busier machine


@dataclass(frozen=True)
class TimingPair:
    case: str
    old: Revision
    new: Revision


class TimedRuns(NamedTuple):
    old: list[Trial]
    new: list[Trial]


def _seconds(trials: Sequence[Trial]) -> list[float]:
    return [trial.seconds for trial in trials if trial.seconds and trial.status == "finished"]


def _min_seconds(trials: Sequence[Trial]) -> float:
    return MIN_COMPILED_SECONDS if all(trial.compiled for trial in trials if _seconds([trial])) else MIN_SECONDS


def estimate(old: Sequence[float], new: Sequence[float], min_seconds: float) -> Timing:
    """The verdict that the medians suggest."""
    before, after = median(old), median(new)
    change = min(after / before - 1, 1e9)
    timing = Timing(verdict="same", old_seconds=before, new_seconds=after, change=change, min_seconds=min_seconds)
    if abs(after - before) <= max(min_seconds, MIN_CHANGE * before):
        return timing
    return replace(timing, verdict="slower" if after > before else "faster")


def _comparable(old: Sequence[Trial], new: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
    """The timed runs from the kind of machine and the size of batch that the two have most runs with."""
    old, new = ([trial for trial in trials if _seconds([trial])] for trials in (old, new))
    named = all(trial.machine is not None for trial in (*old, *new))  # scores from a CSV file name no machine

    def kind(trial: Trial) -> tuple[str | None, int]:
        return trial.machine if named else None, trial.batched

    shared = [it for it, _ in (Counter(map(kind, old)) & Counter(map(kind, new))).most_common(1)]
    before, after = ([trial for trial in trials if kind(trial) in shared] for trials in (old, new))
    return before, after


def _independent_seconds(trials: Sequence[Trial]) -> list[float]:
    """One time for each batch, since its seeds have equal shares of one measurement. The batches are of one size."""
    size = trials[0].batched
    return [median(_seconds(trials[start : start + size])) for start in range(0, len(trials), size)]


def _estimate_from(old: Sequence[Trial], new: Sequence[Trial]) -> Timing | None:
    before, after = _comparable(old, new)
    return estimate(_seconds(before), _seconds(after), _min_seconds([*old, *new])) if before else None


def from_records(old: CaseResult, new: CaseResult, can_run: bool = True) -> Timing:
    """If runs in turn can follow, which go singly on both sides, even batches of two sizes may raise the question."""
    if like_with_like := _estimate_from(old.trials, new.trials):
        return like_with_like
    if not (_seconds(old.trials) and _seconds(new.trials)):
        return Timing()
    rough = _estimate_from(*([replace(it, batched=1) for it in case.trials] for case in (old, new)))
    if not rough:
        return Timing(reason="The times are not compared, since the releases ran on different hardware.")
    if can_run and rough.verdict == "slower":
        return rough
    was, now = (" or ".join(map(str, sorted({it.batched for it in case.trials}))) for case in (old, new))
    return Timing(
        reason=f"The times are not compared: each process ran {now} of the seeds, against {was} in {old.code.tag}."
    )


def run_pairs(runner: Runner, wanted: Mapping[TimingPair, range]) -> dict[TimingPair, TimedRuns]:
    """Run these repeats of each pair. The order is old, new, new, old, so that a drifting machine favours neither."""
    order = [(pair, repeat, (turn + repeat) % 2) for pair in wanted for repeat in wanted[pair] for turn in (0, 1)]
    requests = [Request((it.old, it.new)[side], it.case, FIRST_TIMED_INDEX + repeat) for it, repeat, side in order]
    results = {pair: TimedRuns([], []) for pair in wanted}
    for (pair, _, side), trial in zip(order, runner.run_interleaved(requests), strict=True):
        results[pair][side].append(trial)
    return results


def joined(*rounds: Mapping[TimingPair, TimedRuns]) -> dict[TimingPair, TimedRuns]:
    results: dict[TimingPair, TimedRuns] = {}
    for pair, (old, new) in (item for timed in rounds for item in timed.items()):
        before = results.get(pair, TimedRuns([], []))
        results[pair] = TimedRuns(before.old + old, before.new + new)
    return results


def log_speeds(old: Sequence[Trial], new: Sequence[Trial]) -> list[float] | None:
    """The new code's speed over the old's in each pair of runs, as a logarithm; None unless all were timed."""
    before, after = _seconds(old), _seconds(new)
    if len(before) < len(old) or len(after) < len(new):
        return None
    return [math.log(a / b) for a, b in zip(before, after, strict=True)]


def _tested(timing: Timing, slower_p: float, alpha: float, against: str, evidence: str) -> Timing:
    change = percent(abs(timing.change or 0))
    if timing.verdict == "slower" and slower_p <= alpha:
        return replace(timing, reason=f"Takes {change} longer than {against}, {evidence}.")
    if timing.verdict == "slower":
        reason = f"Took {change} longer than {against}, {evidence}, which noise or a busier machine could explain."
        return replace(timing, verdict="inconclusive", reason=reason)
    if timing.verdict == "faster" and slower_p >= stats.CONFIDENCE:
        return replace(timing, reason=f"Takes {change} less time than {against}, {evidence}.")
    return replace(timing, verdict="same")


def _judge_pairs(earlier: Timing, old: list[Trial], new: list[Trial], alpha: float, against: str) -> Timing:
    speeds = log_speeds(old, new)
    if speeds is None:
        cause = next((trial.error for trial in old + new if trial.error), "a run reported no time.")
        verdict = "same" if earlier.verdict in ("same", "faster") else "inconclusive"
        timing = replace(earlier, verdict=verdict, reason=f"Could not be timed against {against}: {cause}")  # type: ignore[arg-type]
    else:
        evidence = f"in {len(speeds)} pairs of alternating runs"
        estimated = estimate(_seconds(old), _seconds(new), _min_seconds(old + new))
        timing = _tested(estimated, stats.below_p(speeds, 0), alpha, against, evidence)
    return replace(timing, old_in_turn=old, new_in_turn=new)


def unanswered(timing: Timing) -> bool:
    """Whether a suspected slowdown could not be tested."""
    return timing.verdict == "inconclusive" and log_speeds(timing.old_in_turn, timing.new_in_turn) is None


def confirm(
    suspects: Mapping[TimingPair, Timing], timed: Mapping[TimingPair, TimedRuns], alpha: float = TIME_ALPHA
) -> dict[TimingPair, Timing]:
    """`suspects`, each put to the test of the rounds that have been timed so far."""
    timings = dict(suspects)
    alpha /= len(ROUNDS) * max(1, len(suspects))  # one that looked faster may turn out slower
    for pair in suspects:
        old, new = timed.get(pair, TimedRuns([], []))
        for count in (repeats.stop for repeats in ROUNDS if repeats.stop <= len(new)):
            timings[pair] = _judge_pairs(timings[pair], old[:count], new[:count], alpha, pair.old.tag)
    return timings


def next_pairs(timings: Mapping[TimingPair, Timing]) -> dict[TimingPair, range]:
    """The next round of each suspect that `confirm` leaves open."""
    pairs_done = {pair: len(timing.new_in_turn) for pair, timing in timings.items() if _is_open(timing)}
    return {pair: repeats for pair, done in pairs_done.items() for repeats in ROUNDS if repeats.start == done}


def _is_open(timing: Timing) -> bool:
    return not timing.new_in_turn or (timing.verdict == "inconclusive" and not unanswered(timing))


def judge_stored(cases: Mapping[str, tuple[CaseResult, CaseResult]]) -> dict[str, Timing]:
    """The verdicts on (old, new) cases when nothing can be run: Welch's test on the logarithms, corrected over all.

    A release's runs share a machine's load, so a case must be slower by more than the other cases are.
    """
    timings = {name: from_records(old, new, can_run=False) for name, (old, new) in cases.items()}
    changes = {name: timing.change for name, timing in timings.items() if timing.change is not None}
    for name in [name for name, timing in timings.items() if timing.verdict in ("slower", "faster")]:
        others = [change for other, change in changes.items() if other != name]
        load = max(0, min(median(others), LOAD_ALLOWANCE)) if len(others) > 2 else MIN_CHANGE
        allowed = 1 + load if timings[name].verdict == "slower" else 1
        before, after = map(_independent_seconds, _comparable(*(case.trials for case in cases[name])))
        old, new = [-math.log(seconds * allowed) for seconds in before], [-math.log(seconds) for seconds in after]
        p = stats.welch(old, new)[0] if min(len(old), len(new)) > 1 else 0.5
        against = cases[name][0].code.tag
        timings[name] = _tested(timings[name], p, TIME_ALPHA / len(changes), against, "by the stored times")
    return timings
