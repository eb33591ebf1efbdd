import pytest

from rlrun.release.record.model import CaseResult, Conditions, Criteria, Record, Revision, Trial
from rlrun.report.site.history import case_history, overall_history


def release(tag, frames=1, criteria=None, **scores):
    def case(values):
        trials = [Trial(index=i, score=score, fingerprint=tag) for i, score in enumerate(values)]
        conditions = Conditions(task={"frames": frames})
        return CaseResult(code=Revision(tag=tag), trials=trials, conditions=conditions, criteria=criteria or Criteria())

    return Record(tag=tag, cases={name: case(values) for name, values in scores.items()})


def test_a_case_has_its_interquartile_mean_and_chance_of_improvement_in_each_release():
    records = [release("v1", a=[0, 10, 12, 100]), release("v2", b=[1]), release("v3", a=[10, 11, 13, 14])]
    first, absent, last = case_history(records, "a")
    assert (first.mean, first.improvement) == (11, None)
    assert (absent.verdict, absent.mean) == ("", None)
    assert (last.mean, last.improvement) == (12, (1.5 + 2 + 3 + 3) / 16)
    assert 10 <= last.interval[0] < 12 < last.interval[1] <= 14


def test_a_release_with_another_task_is_not_set_beside_the_newest():
    records = [release("v1", frames=5, a=[1, 2]), release("v2", a=[3, 4])]
    assert [(point.mean, point.improvement) for point in case_history(records, "a")] == [(None, None), (3.5, None)]


def test_cases_of_any_scale_and_direction_add_up():
    losses = Criteria(lower_is_better=True, random=10)
    records = [release("v1", criteria=losses, a=[6, 6]), release("v2", criteria=losses, a=[2, 2])]
    for record, score in zip(records, (500, 1000), strict=True):
        record.cases.update(release(record.tag, b=[score, score]).cases)
    old, new = overall_history(records, [case_history(records, name) for name in "ab"])
    assert (old.mean, new.mean) == (pytest.approx(0.5), pytest.approx(1))
    assert (new.improvement, new.cases) == (1, 2)


@pytest.mark.parametrize("newest", [[20, 21], [0, 0, 300]], ids=["no better than random", "mostly collapsed"])
def test_a_bad_newest_release_leaves_every_release_its_scores(newest):
    records = [
        release("v1", criteria=Criteria(random=22), a=[100, 100]),
        release("v2", criteria=Criteria(random=22), a=newest),
    ]
    old, new = overall_history(records, [case_history(records, "a")])
    assert (old.mean, old.cases, new.cases) == (pytest.approx(1), 1, 1)
