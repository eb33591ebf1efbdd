"""Decide whether a running trial is hopeless, from its seeds' evaluations and those of the trials before it."""

import math
import statistics
from collections.abc import Sequence

from rlrun.release.record.model import Curve
from rlrun.tuning.curves import by_step, value_at
from rlrun.tuning.standings import best_trial
from rlrun.tuning.study import Trial

MIN_PEERS = 5
WARM_UP = 0.25  # the share of its budget that every trial gets
PATIENCE = 2  # evaluations in a row, since a good run has dips


def quorum(seeds: int) -> int:
    """How many seeds speak for a trial. Waiting for all would save little where they run one after another."""
    return max(min(seeds, 2), math.ceil(seeds / 2))


def is_hopeless(trial: Trial, curves: Sequence[Curve], trials: Sequence[Trial]) -> bool:
    """Whether all of its seeds were under the bar at its latest evaluations. `curves` has one for each seed."""
    latest = by_step(curves, quorum(len(curves)))[-PATIENCE:]
    if len(latest) < PATIENCE or latest[-1][0] < WARM_UP * trial.budget:
        return False
    if all(curve and curve[-1][0] >= trial.budget for curve in curves):  # there is nothing left to save
        return False
    # Schedules stretch with the budget, so under another budget the same step is another stage of training.
    peers = [it for it in trials if it.curve and (it.budget, it.unit) == (trial.budget, trial.unit)]
    return all(max(values) < _bar(peers, step) for step, values in latest)


def _bar(peers: Sequence[Trial], step: float) -> float:
    """The peers' median at `step`. If the best of them was lower there, a slow start can win, and that is the bar."""
    values = [value for peer in peers if (value := value_at(peer.curve, step)) is not None]
    best = best_trial(peers)
    if len(values) < MIN_PEERS or best is None or (leader := value_at(best.curve, step)) is None:
        return -math.inf
    return min(statistics.median(values), leader)
