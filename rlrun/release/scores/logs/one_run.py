"""Tell a log of one run, perhaps resumed or a little out of order, from a log that holds several."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from rlrun.release.scores.logs.series import ONE_SEED, NoScoreError, Series
from rlrun.release.scores.scoring import NO_STEP

DISORDER = 0.05  # a step back by up to this share of the whole log is a row that was written late
START = 1 / 3  # a step back into this first share of the steps so far begins a new run
MAX_RESUMES = 100


def rows_of_one_run(series: Series, last: int) -> NDArray[np.bool_]:
    """Which rows count. A resumed run's rows replace those that it had written after its checkpoint."""
    steps = np.frombuffer(series.steps)
    kept = np.ones(len(steps), bool)
    stepped = ~np.isnan(steps)
    if stepped.any():
        kept[stepped] = _without_replaced(steps[stepped], series)
    _refuse_several_labels(series, last)
    return kept


def _without_replaced(steps: NDArray[np.float64], series: Series) -> NDArray[np.bool_]:
    kept = np.ones(len(steps), bool)
    falls = np.flatnonzero(steps[:-1] - steps[1:] > DISORDER * np.ptp(steps)) + 1
    for row in falls:
        earlier, step = steps[:row], steps[row]
        if len(falls) > MAX_RESUMES or _is_restart(np.unique(earlier), step, goes_on=steps[-1] > earlier.max()):
            raise NoScoreError(
                f"There seem to be several runs in {series.source}: the {series.step_name} goes back from "
                f"{steps[row - 1]:,.10g} to {step:,.10g}. {ONE_SEED}. If that number does not count through a run, "
                f"name one that does as the step, or set score.step to {NO_STEP}."
            )
        if row + 1 < len(steps) and steps[row + 1] <= earlier.max():  # not one late row
            kept[:row] &= earlier < step
    return kept


def _is_restart(earlier: NDArray[np.float64], step: float, goes_on: bool) -> bool:
    """Whether going back to `step`, after the sorted steps `earlier`, begins a new run."""
    if len(earlier) == 1:
        return not goes_on
    if step in earlier[1:] and np.ptp(np.diff(earlier)) == 0:  # at fixed intervals, a new run repeats the first step
        return False
    return bool(step < earlier[0] + START * (earlier[-1] - earlier[0]))


def _refuse_several_labels(series: Series, last: int) -> None:
    """A label such as a seed may also belong to an episode, or to one part of a resumed run."""
    runs = np.frombuffer(series.runs, np.int64)
    count = len(np.unique(runs))
    if count < 2:
        return
    in_score = Counter(runs[-last:].tolist())
    consecutive = np.count_nonzero(runs[1:] != runs[:-1]) == count - 1
    if len(in_score) == count and len(set(in_score.values())) == 1:  # the score is their mean
        return
    if consecutive and (series.steps[0] < series.steps[-1] or (count == len(runs) and last > 1)):
        return
    mean = f", or set score.last to {count} for their mean" if len(set(runs[-count:])) == count else ""
    raise NoScoreError(
        f"There seem to be several runs in {series.source}: the {series.run_name} has {count} values. {ONE_SEED}{mean}."
    )
