"""How much each setting mattered, and whether the trials are enough to say so.

The trials' ranks are fitted by least squares with a sum of one term for each setting: a parabola for a number, and a
level for each other value. A setting's importance is how much worse the fit is without its term. The others stay in,
so a setting gets no credit for having been drawn together with one that matters, as an adaptive sampler makes likely.
Optuna's own estimates add up to 1 even where the scores are pure noise, and come with no test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from rlrun import stats
from rlrun.tuning.space import Choice, Dimension, Space
from rlrun.tuning.standings import standings
from rlrun.tuning.study import Trial

ALPHA = 0.05  # the chance of calling any setting clear when none matters
_SPARE_TRIALS = 6  # beyond one for each coefficient; these measure the noise

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Importance:
    key: str
    share: float  # of the variance of the ranks that this setting alone explains, less what chance would
    p: float  # of an F test
    clear: bool  # after Holm's correction


def trials_needed(space: Space) -> int:
    return 1 + sum(map(_coefficients, space.dimensions)) + _SPARE_TRIALS


def importances(space: Space, trials: Sequence[Trial]) -> list[Importance]:
    """The most important first. Empty with fewer than `trials_needed`, or if all trials did alike."""
    standing = standings(trials)
    if len(standing) < trials_needed(space) or len(set(standing.values())) == 1:
        return []
    values = np.array(list(standing.values()))
    ranks = (values[:, None] > values).sum(1) + (values[:, None] == values).sum(1) / 2
    points = [trial.point for trial in trials if trial.number in standing]
    terms = [_term(each, [point[each.key] for point in points]) for each in space.dimensions]
    total, _ = _fit([], ranks)
    residual, fitted = _fit(terms, ranks)
    spare = len(ranks) - fitted
    noise = max(residual / spare, 1e-12 * total)  # a perfect fit leaves only rounding errors
    shares, p_values = [], []
    for place in range(len(terms)):
        without, others = _fit(terms[:place] + terms[place + 1 :], ranks)
        gain, df = max(0.0, without - residual), fitted - others
        shares.append(max(0.0, (gain - df * noise) / (total + noise)))  # omega squared
        p_values.append(float(special.fdtrc(df, spare, gain / df / noise)) if df else 1.0)
    keys = (each.key for each in space.dimensions)
    found = map(Importance, keys, shares, p_values, stats.holm(p_values, ALPHA))
    return sorted(found, key=lambda each: (-each.share, each.p))


def _is_categorical(dimension: Dimension) -> bool:
    return isinstance(dimension, Choice) and not dimension.ordered


def _coefficients(dimension: Dimension) -> int:
    return int(dimension.size - 1 if _is_categorical(dimension) else min(dimension.size - 1, 2))


def _term(dimension: Dimension, values: Sequence[float]) -> Matrix:
    """[trials, columns]"""
    if _is_categorical(dimension):
        return np.equal.outer(values, np.unique(values)).astype(float)
    centred = np.array([dimension.share(value) for value in values]) - 0.5
    return np.stack([centred, centred**2], axis=1)


def _fit(terms: Sequence[Matrix], ranks: Matrix) -> tuple[float, int]:
    """The sum of squared residuals, and the number of independent coefficients."""
    design = np.hstack([np.ones((len(ranks), 1)), *terms])
    weights, _, independent, _ = np.linalg.lstsq(design, ranks, rcond=1e-9)
    return float(np.sum((ranks - design @ weights) ** 2)), int(independent)
