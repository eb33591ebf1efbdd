from hypothesis import example, given, strategies as st

from rlrun.release.record.model import Criteria, Trial
from rlrun.report.site.charts import BOTTOM, TOP, Axis, Seeds, band, seeds_chart


@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=4))
@example([500.0, 500.0])
@example([0.0])
@example([0.0, 5e-324])
def test_a_scale_holds_its_values_and_has_a_few_ticks(values):
    scale = Axis.around(values, BOTTOM, TOP, margin=0.08)
    assert all(TOP <= scale(value) <= BOTTOM for value in [*values, *scale.ticks])
    assert 2 <= len(set(scale.ticks)) <= 7


def test_a_band_interpolates_seeds_that_log_at_other_steps_and_never_extends_them():
    assert band([[(0, 0), (10, 10)], [(5, 1), (20, 4)]]) == [(0, 0, 0, 0), (5, 1, 3, 5), (10, 2, 6, 10), (20, 4, 4, 4)]


def test_a_floor_is_drawn_if_it_is_near_or_missed():
    seeds = [Seeds("v1", "new", "", [Trial(index=0, score=10), Trial(index=1, score=12)])]

    def drawn(**criteria):
        return any(shape.style == "floor" for shape in seeds_chart(seeds, Criteria(**criteria)).shapes)

    assert [drawn(floor=9), drawn(floor=500), drawn(floor=-500), drawn()] == [True, True, False, False]
    assert [drawn(floor=floor, lower_is_better=True) for floor in (500, -500)] == [False, True]
