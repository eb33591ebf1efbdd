from dataclasses import replace

import pytest

from rlrun.release.record.model import Conditions
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX
from rlrun.release.verdict.rules import percent
from rlrun.release.verdict.stored import compare
from tests.support.releases import World, at_first, crash, cycling, lost, noisy, with_case, with_trials

UNLUCKY = [80, 82, 79, 81, 78]


def one_case(old, new):
    return World(v1={"a": old}, v2={"a": new})


def test_a_first_release_is_new_and_passes():
    record = one_case(None, noisy(100)).check(old=None)
    assert (record.verdict, record.cases["a"].verdict, record.baseline) == ("pass", "new", None)


def test_equal_fingerprints_and_scores_are_identical_and_cost_no_runs():
    world = one_case(noisy(100, 50), noisy(100, 50))
    world.same_as["v2"] = "v1"
    assert world.check().cases["a"].verdict == "identical"
    assert world.ran == world.timed == []


def test_an_identical_case_shows_the_means_of_the_seeds_that_both_have():
    world = one_case(noisy(100, 50), noisy(100, 50))
    world.same_as["v2"] = "v1"
    old = world.screened("v1")
    case = compare(with_case(old, "a", trials=old.cases["a"].trials[:3]), world.screened("v2")).cases["a"]
    assert (case.verdict, case.baseline.old_mean) == ("identical", case.baseline.new_mean)


def test_a_pass_rules_out_a_drop_beyond_the_tolerance():
    world = one_case(noisy(100), noisy(100))
    case = world.check().cases["a"]
    assert case.verdict == "pass"
    assert 0 < case.baseline.bound < 0.2
    assert world.ran == []
    stricter = world.check(tolerance=case.baseline.bound * 0.9).cases["a"]
    assert stricter.fresh and stricter.baseline.bound <= case.baseline.bound * 0.9


def test_scores_too_noisy_for_the_cap_are_inconclusive_with_the_drop_still_possible():
    record = one_case(cycling(20, 100, 180), cycling(180, 100, 20)).check(seeds=6)
    case = record.cases["a"]
    assert (case.verdict, len(case.fresh)) == ("inconclusive", 40)
    assert f"up to {percent(case.baseline.bound)}" in case.reason and "`max_confirm_seeds` to" in case.reason
    assert (record.verdict, exit_code(record)) == ("incomplete", 3)


def test_an_unsettled_case_beside_a_cleared_one_passes_unless_strict():
    world = World(v1={"a": noisy(100), "b": noisy(500, 0)}, v2={"a": noisy(100), "b": noisy(500, 0)})
    old, new = world.screened("v1"), world.screened("v2", max_confirm_seeds=4)
    tasks = [with_case(it, "b", conditions=Conditions(task={"frames": n})) for it, n in ((new, 5), (old, 9))]
    for pair, verdict in (((new, old), "inconclusive"), (tasks, "not_comparable")):
        record = judge(*pair, world)
        assert (record.cases["b"].verdict, exit_code(record), exit_code(record, strict=True)) == (verdict, 0, 3)


def test_a_few_scores_at_a_ceiling_do_not_rule_out_collapsing_seeds():
    world = one_case(noisy(500, 0), noisy(500, 0))
    stored = compare(world.screened("v1"), world.screened("v2")).cases["a"]
    assert (stored.verdict, stored.baseline.bound) == ("inconclusive", pytest.approx(0.45, abs=0.01))
    assert world.check(max_confirm_seeds=8).cases["a"].verdict == "inconclusive"
    for seeds, fresh in ((5, 10), (14, 0)):
        case = world.check(seeds=seeds).cases["a"]
        assert (case.verdict, len(case.fresh)) == ("pass", fresh)


def test_a_single_seed_settles_nothing_without_fresh_ones():
    world = one_case(noisy(100), noisy(101))
    assert world.check(seeds=1, budget=0).cases["a"].verdict == "inconclusive"
    assert world.check(seeds=1).cases["a"].verdict == "pass"
    assert one_case(noisy(100), noisy(50)).check(seeds=1).cases["a"].verdict == "regressed"


@pytest.mark.parametrize(
    ("old", "new", "criteria", "drop"),
    [
        (100, 70, {}, 0.3),
        (-200, -300, {}, 0.5),
        (-200, -400, {"random": -1200}, 0.2),
        (0, -30, {"scale": 100}, 0.3),
        (100, 130, {"lower_is_better": True}, 0.3),
        (100, 190, {"lower_is_better": True, "random": 1000}, 0.1),
    ],
)
def test_a_drop_is_confirmed_and_measured_as_a_share(old, new, criteria, drop):
    record = one_case(noisy(old), noisy(new)).check(**criteria)
    comparison = record.cases["a"].baseline
    assert (record.verdict, comparison.verdict, comparison.outside, exit_code(record)) == (
        "fail",
        "regressed",
        False,
        1,
    )
    assert (comparison.drop, comparison.new_mean) == pytest.approx((drop, new), rel=0.05)


def test_no_runs_are_spent_on_the_time_of_a_case_that_regressed():
    world = one_case(noisy(100), noisy(50))
    world.seconds = lambda request, _: 10 if request.revision.tag == "v1" else 30
    case = world.check().cases["a"]
    assert (case.verdict, case.time_verdict, world.timed) == ("regressed", "not_comparable", [])


def test_a_gain_is_improved_in_either_direction():
    assert one_case(noisy(100), noisy(130)).check().cases["a"].verdict == "improved"
    assert one_case(noisy(100), noisy(70)).check(lower_is_better=True).cases["a"].verdict == "improved"


def test_a_significant_but_tiny_drop_passes():
    assert one_case(noisy(100, 0.01), noisy(98, 0.01)).check().cases["a"].verdict == "pass"


def test_a_baseline_of_about_zero_asks_for_a_scale_and_still_catches_a_collapse():
    about_zero = at_first([-1, 1, 0.5, -0.5, 0.1], noisy(0))
    for new, verdict in ((noisy(0.5), "inconclusive"), (noisy(-50), "regressed")):
        case = one_case(about_zero, new).check().cases["a"]
        assert (case.verdict, case.baseline.drop) == (verdict, None)
        assert "`scale`" in case.reason


def test_unlucky_seeds_are_cleared_by_fresh_ones_on_both_releases():
    world = one_case(noisy(100), at_first(UNLUCKY, noisy(100)))
    case = world.check().cases["a"]
    assert (case.verdict, case.scores) == ("pass", UNLUCKY)
    assert [trial.index for trial in case.fresh] == [trial.index for trial in case.baseline.old_fresh]
    assert min(trial.index for trial in case.fresh) == FIRST_FRESH_INDEX


def test_more_screening_seeds_settle_a_suspect_whatever_its_cap():
    world = one_case(noisy(100, 30), noisy(72, 30))
    assert world.check(seeds=60, max_confirm_seeds=10).cases["a"].verdict == "regressed"


def test_a_case_that_the_reference_leaves_open_is_unsettled():
    world = World(v0={"a": noisy(500, 0)}, v1={"a": noisy(500, 0)}, v2={"a": noisy(500, 0)})
    world.same_as["v2"] = "v1"
    record = judge(world.screened("v2", max_confirm_seeds=4), world.screened("v1"), world, world.screened("v0"))
    assert (record.cases["a"].verdict, exit_code(record), exit_code(record, strict=True)) == ("identical", 0, 3)


def test_a_collapse_that_too_few_seeds_cannot_confirm_is_no_answer():
    record = World(v1=dict.fromkeys("ab", noisy(100)), v2=dict.fromkeys("ab", noisy(30))).check(max_confirm_seeds=4)
    assert (record.cases["a"].verdict, exit_code(record)) == ("incomplete", 3)
    assert "max_confirm_seeds" in record.cases["a"].reason

    world = one_case(noisy(100), noisy(30))
    baseline = world.screened("v1", seeds=1)
    world.releases["v1"]["a"] = noisy(30)
    record = judge(world.screened("v2"), baseline, world)
    assert exit_code(record) == 3
    assert "no longer gives its recorded scores" in record.cases["a"].reason


def test_repeating_a_check_asks_for_the_same_runs():
    first, second = (one_case(noisy(100, 15), noisy(70, 15)) for _ in range(2))
    assert first.check() == second.check()
    assert first.ran == second.ran != []


def test_a_crash_fails_the_case_whether_it_is_a_screening_seed_or_a_fresh_one():
    def third_crashes(rng, index):
        return crash(rng, index) if index == 2 else 100

    case = one_case(noisy(100), third_crashes).check().cases["a"]
    assert (case.verdict, case.scores) == ("failed", [100, 100, None, 100, 100])
    assert "1 of 5 runs failed (seed 2): ZeroDivisionError" in case.reason
    assert one_case(noisy(100), at_first(UNLUCKY, crash)).check().cases["a"].verdict == "failed"


def test_a_lost_run_is_no_answer():
    record = one_case(noisy(100), at_first([100, 100], lost)).check()
    assert (record.cases["a"].verdict, record.verdict, exit_code(record)) == ("incomplete", "incomplete", 3)


def test_a_baseline_whose_runs_were_all_lost_is_no_answer():
    record = World(v1={"a": lost, "b": noisy(100)}, v2={"a": noisy(1), "b": noisy(100)}).check()
    assert (record.cases["a"].verdict, exit_code(record)) == ("incomplete", 3)
    assert "git fetch" in record.cases["a"].reason


@pytest.mark.parametrize("today", [lost, crash])
def test_a_suspect_is_never_cleared_if_the_baseline_cannot_run(today):
    for fresh, verdict in ((noisy(100), "incomplete"), (noisy(50), "regressed")):
        world = one_case(noisy(100), at_first(UNLUCKY, fresh))
        baseline = world.screened("v1")
        world.releases["v1"]["a"] = today
        case = judge(world.screened("v2"), baseline, world).cases["a"]
        assert case.verdict == verdict
        assert today(None, 0).error in case.reason


def test_a_missed_floor_is_confirmed_with_fresh_seeds():
    def verdict(scores, **criteria):
        return one_case(None, scores).check(old=None, floor=90, **criteria).cases["a"].verdict

    assert verdict(noisy(80)) == verdict(noisy(100), lower_is_better=True) == "failed"
    assert verdict(at_first(UNLUCKY, noisy(100))) == verdict(noisy(90, 0)) == "new"
    assert verdict(at_first(UNLUCKY, lambda rng, index: 69 + 40 * (index % 2))) == "inconclusive"


def test_a_floor_is_checked_even_if_the_baseline_missed_it_too():
    world = one_case(noisy(10), noisy(10))
    world.same_as["v2"] = "v1"
    assert world.check(floor=90).cases["a"].verdict == "failed"


def many(scores):
    return {f"case{number}": scores for number in range(12)}


def test_a_small_drop_that_all_cases_share_fails_the_release():
    record = World(v1=many(noisy(100)), v2=many(noisy(96))).check()
    assert {case.verdict for case in record.cases.values()} == {"pass"}
    assert (record.verdict, record.pooled.verdict) == ("fail", "regressed")
    assert record.pooled.drop == pytest.approx(0.04, abs=0.005)


def test_a_pooled_drop_must_show_on_fresh_seeds_too():
    world = World(v1=many(noisy(100)), v2=many(at_first([96] * 5, noisy(100))))
    assert world.check().verdict == "pass"
    assert world.ran


def test_one_regressed_case_is_no_pooled_drop():
    cases = {name: noisy(100) for name in "abc"}
    assert World(v1=cases, v2=cases | {"a": noisy(10)}).check().pooled.verdict == "pass"


def test_a_drop_that_hits_the_baseline_too_comes_from_outside():
    world = one_case(noisy(100), noisy(70))
    baseline = world.screened("v1")
    world.releases["v1"]["a"] = noisy(70)
    case = judge(world.screened("v2"), baseline, world).cases["a"]
    assert (case.verdict, case.baseline.outside) == ("regressed", True)
    assert "outside the repository" in case.reason


def test_a_pooled_drop_can_come_from_outside():
    world = World(v1=many(noisy(100)), v2=many(noisy(96)))
    baseline = world.screened("v1")
    world.releases["v1"] = many(noisy(96))
    pooled = judge(world.screened("v2"), baseline, world).pooled
    assert (pooled.verdict, pooled.outside) == ("regressed", True)


def test_a_lucky_record_that_replays_is_not_blamed_on_the_outside():
    assert one_case(at_first([130, 131, 129, 132, 128], noisy(100)), noisy(100)).check().cases["a"].verdict == "pass"


def test_a_reference_release_catches_slow_drift():
    world = World(v0={"a": noisy(110, 0.1)}, v1={"a": noisy(103, 0.1)}, v2={"a": noisy(100, 0.1)})
    record = judge(world.screened("v2"), world.screened("v1"), world, world.screened("v0"))
    case = record.cases["a"]
    assert (case.baseline.verdict, case.verdict, record.reference) == ("pass", "regressed", "v0")
    assert "worse than v0" in case.reason


def test_another_task_or_another_commands_final_step_is_not_comparable_and_nothing_compared_is_incomplete():
    world = one_case(noisy(100), noisy(50))
    sides = ((world.screened("v2"), 500), (world.screened("v1"), 1000))
    budgets = [with_case(it, "a", conditions=Conditions(task={"frames": n})) for it, n in sides]
    steps = [with_trials(it, "a", final_step=n) for it, n in sides]
    commands = [
        with_case(it, "a", conditions=Conditions(task={"score.last": 1}, settings={"suite.command": [it.tag]}))
        for it in steps
    ]
    for pair, reason in ((budgets, "frames from 1000 to 500"), (commands, "from 1,000 to 500")):
        record = judge(*pair, world)
        assert (record.cases["a"].verdict, record.verdict) == ("not_comparable", "incomplete")
        assert reason in record.cases["a"].reason
    assert judge(*steps, world).cases["a"].verdict == "regressed"


def test_cases_come_and_go_but_an_unchecked_one_is_not_removed():
    world = World(v1={name: noisy(100) for name in "abc"}, v2={name: noisy(100) for name in "ad"})
    record = judge(replace(world.screened("v2"), unchecked=["b"]), world.screened("v1"), world)
    assert {name: case.verdict for name, case in record.cases.items()} == {"a": "pass", "d": "new", "c": "removed"}
    assert (record.verdict, record.partial) == ("pass", True)
