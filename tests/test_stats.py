import numpy as np
import pytest
import scipy.stats
from hypothesis import given, strategies as st

from rlrun import stats

OLD, NEW = [10.0, 12.5, 9.0, 14.0, 11.0], [9.5, 7.0, 10.0, 8.5, 9.0, 4.0]


def test_welch_agrees_with_scipy():
    expected = scipy.stats.ttest_ind(OLD, NEW, equal_var=False, alternative="greater")
    high = scipy.stats.ttest_ind(OLD, NEW, equal_var=False, alternative="less").confidence_interval(0.95).high
    assert stats.welch(OLD, NEW) == pytest.approx((expected.pvalue, high))


def test_a_mean_below_a_level_agrees_with_scipy():
    assert stats.below_p(NEW, 10) == pytest.approx(scipy.stats.ttest_1samp(NEW, 10, alternative="less").pvalue)


def test_the_permutation_test_finds_the_exact_p_of_a_clean_split():
    assert stats.permutation_p([5, 6, 7, 8], [1, 2, 3, 4]) == pytest.approx(1 / 70, rel=0.15)
    assert stats.permutation_p([500] * 4, [20] * 4) == pytest.approx(1 / 70, rel=0.15)
    assert stats.permutation_p([1, 2, 3, 4], [5, 6, 7, 8]) == 1
    assert stats.permutation_p([500] * 4, [500] * 4) == 1


def test_the_permutation_test_sees_past_an_outlier_and_sees_collapsed_seeds():
    rng = np.random.default_rng(0)
    assert stats.permutation_p([-5000, *rng.normal(100, 2, 9)], rng.normal(80, 2, 10)) < 0.005
    assert stats.permutation_p(rng.normal(100, 2, 40), [*rng.normal(101, 2, 28), *[0] * 12]) < 0.001


def test_the_pooled_test_of_one_case_is_mann_whitney_with_ties():
    expected = scipy.stats.mannwhitneyu(OLD, NEW, alternative="greater", method="asymptotic", use_continuity=False)
    assert stats.pooled_p([(OLD, NEW)]) == pytest.approx(expected.pvalue)


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert stats.holm([0.04, 0.001, 0.016, 0.03], 0.05) == [False, True, True, False]


def test_summaries_agree_with_scipy():
    assert stats.interquartile_mean(OLD + NEW) == pytest.approx(scipy.stats.trim_mean(OLD + NEW, 0.25))
    low, high = stats.interquartile_interval(OLD)
    assert min(OLD) <= low < stats.interquartile_mean(OLD) < high <= max(OLD)
    wins = scipy.stats.mannwhitneyu(NEW, OLD).statistic / 30
    assert stats.probability_of_improvement(OLD, NEW) == pytest.approx(wins)
    assert stats.probability_of_improvement(OLD, NEW, lower_is_better=True) == pytest.approx(1 - wins)


@given(*[st.lists(st.floats(-1e150, 1e150), min_size=3, max_size=4)] * 2)
def test_any_scores_give_probabilities(old, new):
    for p in (stats.welch(old, new)[0], stats.permutation_p(old, new), stats.pooled_p([(old, new)])):
        assert 0 <= p <= 1
