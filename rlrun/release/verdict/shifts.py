"""Which logged metrics moved between two releases. They explain a verdict, and never change one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlrun import stats
from rlrun.release.record.model import Band, CaseResult, Shift, Trial

# A case that regressed on fresh seeds is tested on those too. Its chance of that, 2%, brings this to 5%.
SHIFTS_ALPHA = 0.03
PLOTTED = 6


def with_shifts(case: CaseResult, old: CaseResult) -> CaseResult:
    """`case`, with its metrics set against those of `old`, the same case in its baseline."""
    baseline = case.baseline
    if baseline is None or baseline.verdict == "not_comparable":
        return case
    before, after = old.trials, case.trials
    if case.regressed_since("baseline"):
        before, after = before + baseline.old_fresh, after + case.fresh
    before, after = ([it for it in trials if it.metrics and it.score is not None] for trials in (before, after))
    if not (before and after):
        return case
    enough = stats.smallest_max_t_p(len(before), len(after)) <= SHIFTS_ALPHA
    not_finite = [
        name
        for name in after[0].not_finite
        if all(name in it.not_finite for it in after) and not any(name in it.not_finite for it in before)
    ]
    return replace(
        case,
        shifts=find_shifts(before, after) if enough else None,
        appeared=_only_in(after, before),
        vanished=[name for name in _only_in(before, after) if name not in not_finite],
        not_finite=not_finite,
    )


def without_shifts(case: CaseResult) -> CaseResult:
    return replace(case, shifts=None, appeared=[], vanished=[], not_finite=[])


def _in_every(trials: Sequence[Trial]) -> list[str]:
    return [name for name in trials[0].metrics if all(name in trial.metrics for trial in trials)]


def _only_in(trials: Sequence[Trial], others: Sequence[Trial]) -> list[str]:
    return [name for name in _in_every(trials) if not any(name in other.metrics for other in others)]


def _last_quarter(parts: Sequence[float]) -> float:
    return stats.mean(parts[-max(len(parts) // 4, 1) :])


def find_shifts(old: Sequence[Trial], new: Sequence[Trial]) -> list[Shift]:
    """Of the metrics that every run logged, those that settle at another value, the clearest first."""
    trials = [*old, *new]
    if not (names := _in_every(trials)):
        return []
    settled = np.array([[_last_quarter(trial.metrics[name]) for name in names] for trial in trials])
    shifts: list[Shift] = []
    for column, p in stats.max_t_test(settled, len(old)):
        if p > SHIFTS_ALPHA:
            break
        name, values = names[column], settled[:, column].tolist()
        before, after = (float(f"{stats.mean(side):.6g}") for side in (values[: len(old)], values[len(old) :]))
        shift = Shift(metric=name, old=before, new=after, p=float(f"{p:.2g}"))
        plotted = len(shifts) < PLOTTED
        shifts.append(replace(shift, old_band=_band(old, name), new_band=_band(new, name)) if plotted else shift)
    return shifts


def _band(trials: Sequence[Trial], name: str) -> Band:
    parts = len(trials[0].metrics[name])
    seeds = zip(*(trial.metrics[name] for trial in trials if len(trial.metrics[name]) == parts), strict=True)
    return [(min(values), float(f"{stats.mean(values):.5g}"), max(values)) for values in seeds]
