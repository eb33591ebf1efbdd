"""Lowering a new score never improves a verdict or a bound."""

import pytest
import scipy.stats
from hypothesis import example, given, settings, strategies as st

from rlrun import stats
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.stored import compare
from tests.support.releases import World, at_first, cycling

WORST_FIRST = ["failed", "regressed", "incomplete", "inconclusive", "pass", "improved"]
SCORE = st.sampled_from([500, 500, 499, 480, 400, 20]) | st.integers(300, 700) | st.integers(-2000, 5000)
LOWERING = st.integers(0, 9), st.sampled_from([1, 5, 50, 400, 9000])  # which score, and by how much


def lowered(scores, place, by):
    return [score - by * (i == place % len(scores)) for i, score in enumerate(scores)]


def assert_no_better(lower, higher):
    assert WORST_FIRST.index(lower.verdict) <= WORST_FIRST.index(higher.verdict)
    assert higher.baseline.bound is None or lower.baseline.bound >= higher.baseline.bound - 1e-9


@settings(max_examples=400)
@given(*[st.lists(SCORE, min_size=2, max_size=7)] * 2, *LOWERING, st.sampled_from([None, 450]))
@example([500] * 5, [500] * 5, 0, 1, None)  # at a ceiling
@example([500, 501, 499, 502, 498], [500, 501, 499, 502, 900], 4, 400, None)  # one lucky seed
@example([500, 501, 499, 502, 498], [600, 601, 599, 602, 5000], 4, 400, None)
@example([500, 501, 499, 502, 498], [300, 301, 299, 302, 298], 0, 9000, None)  # one collapsed seed
@example([300, 301, 299, 302, 298], [300, 301, 299, 302, 298], 0, 9000, 450)
def test_on_stored_scores(old, new, place, by, floor):
    def case(scores):
        world = World(v1={"a": at_first(old, None)}, v2={"a": at_first(scores, None)})
        return compare(world.screened("v1", len(old)), world.screened("v2", len(scores), floor=floor)).cases["a"]

    assert_no_better(case(lowered(new, place, by)), case(new))


@settings(max_examples=150)
@given(*[st.lists(SCORE, min_size=10, max_size=10)] * 2, *LOWERING)
def test_on_fresh_seeds(old, new, place, by):
    def case(scores):
        world = World(
            v1={"a": at_first([500, 501], lambda _, index: old[index % 10])},
            v2={"a": at_first([100, 101], lambda _, index: scores[index % 10])},
        )
        screened = world.screened("v2", 2, max_confirm_seeds=10)
        return judge(screened, world.screened("v1", 2), world).cases["a"]

    lower, higher = case(lowered(new, place, by)), case(new)
    assert WORST_FIRST.index(lower.verdict) <= WORST_FIRST.index(higher.verdict)
    if lower.verdict == higher.verdict:  # else one bound is of the fresh seeds, and the other of all
        assert_no_better(lower, higher)


@settings(max_examples=60)
@given(st.lists(st.sampled_from([510, 500, 490, 440, 400, 20]), min_size=10, max_size=10), *LOWERING)
def test_at_whichever_look_the_test_stops(new, place, by):
    def verdict(scores):
        old = at_first([500, 510, 490, 505, 495], cycling(500, 510, 490))
        world = World(v1={"a": old}, v2={"a": at_first([500, 510, 490, 505, 300], cycling(*scores))})
        return WORST_FIRST.index(world.check().cases["a"].verdict)

    assert verdict(lowered(new, place, by)) <= verdict(new)


def test_without_an_outlier_it_is_welchs_statistic_on_the_smaller_sides_degrees_of_freedom():
    old, new = [10.0, 12.5, 9.0, 14.0, 11.0], [9.5, 8.0, 10.0, 8.5, 9.0, 8.2]
    t = scipy.stats.ttest_ind(old, new, equal_var=False).statistic
    fall = sum(old) / 5 - sum(new) / 6
    expected = scipy.stats.t.sf(t, 4), scipy.stats.t.cdf(t, 4), fall + fall / t * scipy.stats.t.ppf(0.95, 4)
    assert stats.monotone_welch(old, new) == pytest.approx(expected)


def test_five_seeds_a_side_never_claim_more_than_their_order_shows():
    world = World(v1={"a": at_first([500] * 5, None)}, v2={"a": at_first([20] * 5, None)})
    comparison = compare(world.screened("v1"), world.screened("v2")).cases["a"].baseline
    assert (comparison.verdict, comparison.p) == ("regressed", 1 / 252)
    assert "(p <= 0.004)" in comparison.reason
