"""Tests and estimates on lists of numbers, where higher is better. All tests but `max_t_test` ask: is `new` lower?"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Sample = Sequence[float]

CONFIDENCE = 0.95
SHUFFLES = 40_000  # the smallest p is the inverse of this
MAX_T_SHUFFLES = 2000


def mean(values: Sample) -> float:
    """Exact for equal values, so that a constant score meets a floor of the same number."""
    return values[0] if min(values) == max(values) else math.fsum(values) / len(values)


def std(values: Sample) -> float:
    """The standard deviation: exactly 0 for equal values, and for a single one."""
    if min(values) == max(values):
        return 0.0
    centre = mean(values)
    return math.hypot(*(value - centre for value in values)) / math.sqrt(len(values) - 1)


def standard_error(values: Sample) -> float:
    return std(values) / math.sqrt(len(values))


def t_margin(error: float, df: float, confidence: float = CONFIDENCE) -> float:
    """Half the width of Student's two-sided interval, for an estimate with this standard error."""
    return float(special.stdtrit(df, (1 + confidence) / 2)) * error


def mean_interval(values: Sample, confidence: float = CONFIDENCE) -> tuple[float, float] | None:
    """Student's interval of the mean; None for a single value."""
    if len(values) < 2:
        return None
    margin = t_margin(standard_error(values), len(values) - 1, confidence)
    return mean(values) - margin, mean(values) + margin


def _t_test(fall: float, error: float, df: float) -> tuple[float, float]:
    if error == 0:
        return (0.5 if fall == 0 else float(fall < 0)), fall
    return float(special.stdtr(df, -fall / error)), fall + error * float(special.stdtrit(df, CONFIDENCE))


def welch(old: Sample, new: Sample) -> tuple[float, float]:
    """Welch's p, and the upper confidence bound of the fall of the mean. Each side needs two values."""
    old_error, new_error = standard_error(old), standard_error(new)
    error = math.hypot(old_error, new_error)
    share = (old_error / error) ** 2 if error else 0.5
    df = 1 / (share**2 / (len(old) - 1) + (1 - share) ** 2 / (len(new) - 1))
    return _t_test(mean(old) - mean(new), error, df)


class _Capping(NamedTuple):
    """A sample whose highest values are cut down to one cap, which lies `excess` above the `centre` of the others.

    Its mean is `centre + share * excess`, and the mean's variance is `fixed + growth * excess ** 2`.
    """

    centre: float
    share: float
    fixed: float
    growth: float
    excesses: tuple[float, float]  # between these, the cap cuts just that many values

    def near(self, excess: float) -> tuple[float, float]:
        """The mean and its standard error at the possible excess that is nearest to this one."""
        excess = max(self.excesses[0], min(excess, self.excesses[1]))
        return self.centre + self.share * excess, math.sqrt(self.fixed + self.growth * excess**2)


def _cappings(values: Sample, error: float) -> Iterator[_Capping]:
    """One for each number of values that are cut. `error` is a further standard error, which adds to theirs."""
    ordered, count = sorted(values), len(values)
    centre = squares = 0.0
    for kept, value in enumerate(ordered[:-1], 1):  # Welford's update
        step = value - centre
        centre += step / kept
        squares += step * (value - centre)
        share, pairs = 1 - kept / count, count * (count - 1)
        excesses = value - centre, ordered[kept] - centre
        yield _Capping(centre, share, error**2 + squares / pairs, share * kept / pairs, excesses)


def lower_bound(values: Sample, confidence: float, error: float = 0.0, df: int | None = None) -> float:
    """Student's lower bound of the mean of two or more values, at the cap that makes it highest."""
    t, bounds = float(special.stdtrit(df or len(values) - 1, confidence)), []
    for it in _cappings(values, error):
        room = it.growth * (t * t * it.growth - it.share**2)
        centre, total = it.near(it.share * math.sqrt(it.fixed / room) if room > 0 else math.inf)
        bounds.append(centre - t * total)
    return max(bounds)


def _above_p(values: Sample, target: float, error: float, df: int) -> float:
    """Student's p for a mean above `target`, at the cap that makes it smallest."""
    if (gain := mean(values) - target) <= 0:
        return _t_test(gain, math.hypot(error, standard_error(values)), df)[0]
    ratios = []
    for it in _cappings(values, error):
        lead = it.centre - target
        centre, total = it.near(it.share * it.fixed / it.growth / lead if lead > 0 else math.inf)
        ratios.append((centre - target) / total if total else math.inf if centre > target else 0.0)
    return float(special.stdtr(df, -max(ratios)))


def monotone_below_p(values: Sample, target: float, error: float = 0.0, df: int | None = None) -> float:
    """As `below_p`, but lowering a value never weakens the evidence. `error` is the standard error of `target`."""
    return _above_p([-value for value in values], -target, error, df or len(values) - 1) if len(values) > 1 else 1.0


def monotone_welch(old: Sample, new: Sample, confidence: float = CONFIDENCE) -> tuple[float, float, float]:
    """The p of a fall, the p of a rise, and the upper confidence bound of the fall. Each side needs two values.

    In Welch's test, one collapsed seed can hide a drop and one lucky seed a gain, since each adds more to the spread
    than to the mean. Here such seeds are winsorised as far as that helps, so a lower new score is never better news.
    The degrees of freedom are the smaller side's, which no score changes and which pay for that freedom.
    """
    return _monotone_welch(tuple(old), tuple(new), confidence)


@functools.lru_cache(maxsize=1024)  # each round of a check asks again about the cases that are settled
def _monotone_welch(old: Sample, new: Sample, confidence: float) -> tuple[float, float, float]:
    target, error, df = mean(old), standard_error(old), min(len(old), len(new)) - 1
    return (
        monotone_below_p(new, target, error, df),
        _above_p(new, target, error, df),
        target - lower_bound(new, confidence, error, df),
    )


def below_p(values: Sample, target: float) -> float:
    """Student's p for a mean under `target`."""
    if len(values) < 2:
        return 1.0
    return _t_test(target - mean(values), standard_error(values), len(values) - 1)[0]


def _centred_ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2


@functools.lru_cache(maxsize=16)
def _shuffled_labels(old: int, new: int) -> NDArray[np.float32]:
    """[SHUFFLES, old + new], with 1 for "old". Seeded, so that the same scores always give the same p."""
    keys = np.random.default_rng(0).random((SHUFFLES, old + new), dtype=np.float32)
    return (keys <= np.partition(keys, old - 1, axis=1)[:, old - 1 : old]).astype(np.float32)


@functools.lru_cache(maxsize=16)
def _shuffled_rank_sums(old: int, new: int) -> NDArray[np.float32]:
    return np.sort(_shuffled_labels(old, new) @ np.arange(old + new, dtype=np.float32))


def permutation_p(old: Sample, new: Sample) -> float:
    """A permutation test, which holds its level whatever the scores' distribution.

    Two tests are combined by Simes's rule. That of the scores' sum sees a few seeds collapse; that of their ranks sees
    a small shift behind an outlier. A tie counts for the new score, so lowering one never raises either p.
    """
    scores = np.array([*old, *new])
    if scores.min() == scores.max():
        return 1.0
    ranks = np.argsort(np.argsort(scores, kind="stable"))
    by_ranks = SHUFFLES - _shuffled_rank_sums(len(old), len(new)).searchsorted(ranks[: len(old)].sum())
    scores = (scores - scores.mean()) / np.ptp(scores)
    observed = scores[: len(old)].sum() - 1e-5  # a tie must survive rounding
    by_sum = np.count_nonzero(_shuffled_labels(len(old), len(new)) @ scores.astype(np.float32) >= observed)
    smaller, larger = sorted((int(as_extreme) + 1) / (SHUFFLES + 1) for as_extreme in (by_ranks, by_sum))
    return min(2 * smaller, larger)


def smallest_p(old: int, new: int) -> float:
    """The least that so many seeds can show without a model of their distribution: all on one side of the others."""
    return max(1 / math.comb(old + new, new), 1 / SHUFFLES)


@functools.lru_cache(maxsize=16)
def _splits(old: int, new: int) -> NDArray[np.float64]:
    """[splits, old + new], with 1 for "old", the true split first. All of them if they are few, else a sample."""
    if math.comb(old + new, old) > MAX_T_SHUFFLES:
        return np.vstack([np.arange(old + new) < old, _shuffled_labels(old, new)[: MAX_T_SHUFFLES - 1]]).astype(float)
    return np.array(
        [np.bincount(it, minlength=old + new) for it in itertools.combinations(range(old + new), old)], float
    )


def _separations(table: NDArray[np.float64], old: int) -> NDArray[np.float64]:
    """[splits, columns]: how many pooled standard deviations lie between the means of the two sides."""
    count = len(table)
    table = (table - table.min(0)) / np.maximum(np.ptp(table, axis=0), 1e-300)  # exactly 0 for a constant
    table -= table.mean(0)
    difference = _splits(old, count - old) @ table * count / (old * (count - old))
    within = ((table**2).sum(0) - difference**2 * old * (count - old) / count) / max(count - 2, 1)
    # A flag that splits the rows evenly by chance has no spread, and would outrank every real difference.
    gaps = np.diff(np.sort(table, axis=0), axis=0)
    least = np.where(gaps > 0, gaps, 1).min(0) / 8
    return np.abs(difference) / np.sqrt(np.maximum(within, np.maximum(least**2, 1e-8)))


def max_t_test(table: NDArray[np.float64], old: int) -> list[tuple[int, float]]:
    """Each column of `table` with its two-sided p, corrected over all columns, the clearest difference first.

    `table` is [runs, metrics], and its first `old` rows are one side. This is Westfall and Young's step-down test.
    It shuffles whole rows, so it allows for columns that move together, and more columns do not raise its smallest p.
    """
    # On a logarithmic scale, a value that explodes is not hidden by its own spread.
    one_sign = (table > 0).all(0) | (table < 0).all(0)
    logs = np.log(np.abs(table), out=table.copy(), where=one_sign)
    separations = np.maximum(_separations(table, old), _separations(logs, old))
    order = np.argsort(-separations[0], kind="stable")
    largest = np.maximum.accumulate(separations[:, order[::-1]], axis=1)[:, ::-1]  # of each column and those after it
    as_extreme = largest >= separations[0, order] * (1 - 1e-6) - 1e-9  # a tie must survive rounding
    return list(zip(order.tolist(), np.maximum.accumulate(as_extreme.mean(0)).tolist(), strict=True))


def smallest_max_t_p(old: int, new: int) -> float:
    """With equal sides, a split and its mirror image are equally extreme."""
    return (1 + (old == new)) / min(math.comb(old + new, old), MAX_T_SHUFFLES)


def pooled_p(cases: Sequence[tuple[Sample, Sample]]) -> float:
    """Van Elteren's test on (old, new) pairs: the sum of within-case ranks, against its permutation variance."""
    total, variance = 0.0, 0.0
    for old, new in cases:
        count = len(old) + len(new)
        ranks = _centred_ranks(np.array([*old, *new])) / (count + 1)
        total += ranks[: len(old)].sum()
        variance += len(old) * len(new) / (count * (count - 1)) * float(ranks @ ranks)
    return float(special.ndtr(-total / math.sqrt(variance))) if variance else 1.0


def holm(p_values: Sample, alpha: float) -> list[bool]:
    """Which tests are significant, with a chance of at most `alpha` that any is so by luck."""
    significant = [False] * len(p_values)
    for passed, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > alpha / (len(p_values) - passed):
            break
        significant[index] = True
    return significant


def seeds_for(effect: float, noise: float, alpha: float, power: float = 0.95) -> float:
    """How many values a test at `alpha` needs to see `effect`, when each has the standard deviation `noise`."""
    ratio = float(special.ndtri(power) - special.ndtri(alpha)) * noise / effect
    return ratio * ratio


def unseen_share(count: int) -> float:
    """The largest share of seeds that may collapse although none of `count` did."""
    return 1 - (1 - CONFIDENCE) ** (1 / count)


def _interquartile_means(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    cut = rows.shape[-1] // 4
    return np.sort(rows)[..., cut : rows.shape[-1] - cut].mean(axis=-1)


def interquartile_mean(scores: Sample) -> float:
    return float(_interquartile_means(np.array(scores)))


def interquartile_interval(scores: Sample) -> tuple[float, float]:
    """A seeded percentile bootstrap interval of the interquartile mean."""
    resampled = np.random.default_rng(0).choice(np.array(scores), (2000, len(scores)))
    low, high = np.quantile(_interquartile_means(resampled), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def probability_of_improvement(old: Sample, new: Sample, lower_is_better: bool = False) -> float:
    """The chance that a seed of `new` beats a seed of `old`, a tie counting half."""
    higher = 0.5 + float(_centred_ranks(np.array([*old, *new]))[len(old) :].sum()) / (len(old) * len(new))
    return 1 - higher if lower_is_better else higher
