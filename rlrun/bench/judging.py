"""Decide which benchmarks changed: screen them all, and test the suspects on timings that the screening never saw.

A sample is the logarithm of new time over old time, from one pair of fresh processes that took turns.
"""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from scipy import special

from rlrun.stats import holm, t_margin

THRESHOLD = 0.05  # a smaller change is never flagged
ALPHA = 0.04  # the chance of any flag in a table in which nothing changed, even without the threshold
SCREENING_PAIRS = 3
CONFIRMING_PAIRS = 12
_SUSPECT = math.log(1.04)
_CLEARED_AFTER, _CLEARED = 4, math.log(1.025)  # dropping a suspect early can only spare a flag
_TRIMMED = 0.2  # of the samples, at each end

Sampler = Callable[[Sequence[str]], Mapping[str, float]]  # one sample of each name, unless it crashed


class SpeedChange(NamedTuple):
    verdict: Literal["same", "faster", "slower"]
    change: float
    low: float | None
    high: float | None
    pairs: int


class _Estimate(NamedTuple):
    centre: float
    error: float
    df: int


def _estimate(samples: Sequence[float]) -> _Estimate:
    """The trimmed mean, with Tukey and McLaughlin's standard error: one disturbed pair must not hide a change."""
    ordered, cut = sorted(samples), int(_TRIMMED * len(samples))
    kept = ordered[cut : len(ordered) - cut]
    if len(kept) < 2:
        return _Estimate(kept[0], math.inf, 0)
    squares = statistics.pvariance([kept[0]] * cut + kept + [kept[-1]] * cut) * len(samples)
    return _Estimate(statistics.fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1)


def _p_value(samples: Sequence[float], direction: float) -> float:
    centre, error, df = _estimate(samples)
    return float(special.stdtr(df, -direction * centre / max(error, 1e-12)))


def _speed_change(samples: Sequence[float], significant: bool) -> SpeedChange:
    centre, error, df = _estimate(samples)
    change = math.expm1(centre)
    verdict: Literal["same", "faster", "slower"] = "slower" if change > 0 else "faster"
    margin = t_margin(error, df) if df else None
    low, high = (None, None) if margin is None else (math.expm1(centre - margin), math.expm1(centre + margin))
    return SpeedChange(verdict if significant and abs(change) > THRESHOLD else "same", change, low, high, len(samples))


def compare_speeds(names: Sequence[str], measure: Sampler) -> dict[str, SpeedChange]:
    """How the speed changed, for each name that was measured at least once."""
    screened: dict[str, list[float]] = {}
    for _ in range(SCREENING_PAIRS):
        for name, sample in measure(names).items():
            screened.setdefault(name, []).append(sample)
    middles = {name: statistics.median(samples) for name, samples in screened.items()}
    directions = {name: math.copysign(1, middle) for name, middle in middles.items() if abs(middle) > _SUSPECT}

    fresh: dict[str, list[float]] = {name: [] for name in directions}
    doubtful = list(directions)
    for done in range(1, CONFIRMING_PAIRS + 1):
        if not doubtful:
            break
        for name, sample in (measured := measure(doubtful)).items():
            fresh[name].append(sample)
        doubtful = [
            name
            for name in measured
            if done < _CLEARED_AFTER or directions[name] * statistics.median(fresh[name]) > _CLEARED
        ]
    p_values = [_p_value(fresh[name], directions[name]) if name in doubtful else 1.0 for name in directions]
    significant = dict(zip(directions, holm(p_values, ALPHA), strict=True))
    return {
        name: _speed_change(fresh.get(name) or samples, significant.get(name, False))
        for name, samples in screened.items()
    }
