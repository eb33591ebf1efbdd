"""Arithmetic on learning curves: lists of (step, value), in order of step."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rlrun import stats
from rlrun.release.record.model import Curve


def thinned(curve: Curve, most: int) -> Curve:
    """At most `most` of its points, evenly spaced, with both ends."""
    if len(curve) <= most:
        return curve
    return [curve[place] for place in np.linspace(0, len(curve) - 1, most).round().astype(int)]


def value_at(curve: Curve, step: float) -> float | None:
    """Read off the line between its points. None before the first and after the last."""
    if not curve or not curve[0][0] <= step <= curve[-1][0]:
        return None
    return float(np.interp(step, *np.array(curve).T))


def by_step(curves: Sequence[Curve], quorum: int) -> list[tuple[float, list[float]]]:
    """The values of several seeds at each step that at least `quorum` of them have logged."""
    values = defaultdict(list)
    for curve in curves:
        for step, value in curve:
            values[step].append(value)
    return [(step, found) for step, found in sorted(values.items()) if len(found) >= quorum]


def mean_curve(curves: Sequence[Curve], quorum: int) -> Curve:
    return [(step, stats.mean(values)) for step, values in by_step(curves, quorum)]


def mean_height(curve: Curve) -> float:
    """Higher for a run that learned sooner."""
    return stats.mean([value for _, value in curve]) if curve else -np.inf
