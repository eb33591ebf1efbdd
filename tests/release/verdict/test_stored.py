from rlrun.release.verdict.stored import compare
from tests.support.releases import World, at_first, crash, noisy


def compared(world, **criteria):
    return compare(world.screened("v1"), world.screened("v2", **criteria))


def test_the_correction_is_over_all_cases_not_only_the_suspects():
    old, new = {"a": at_first([100, 110, 90, 105, 95], None)}, {"a": at_first([85, 95, 75, 90, 80], None)}
    others = {f"other{number}": noisy(100) for number in range(20)}
    assert compared(World(v1=old, v2=new)).cases["a"].verdict == "regressed"
    assert compared(World(v1=old | others, v2=new | others)).cases["a"].verdict == "inconclusive"


def test_noisy_scores_are_inconclusive_with_the_drop_still_possible():
    old, new = at_first([60, 80, 100, 120, 140], None), at_first([140, 120, 100, 80, 61], None)
    case = compared(World(v1={"a": old}, v2={"a": new})).cases["a"]
    # Each mean has a standard error of about 14.1, and t(0.95, 4) is 2.13.
    assert case.verdict == "inconclusive" and "up to 42.2%" in case.reason and "--seeds 35" in case.reason


def test_crashes_floors_and_shared_drops_fail_too():
    cases = {name: noisy(100) for name in "abcdef"}
    assert compared(World(v1=cases, v2=cases)).verdict == "pass"
    assert compared(World(v1=cases, v2=cases | {"a": crash})).cases["a"].verdict == "failed"
    assert compared(World(v1=cases, v2=cases), floor=200).cases["a"].verdict == "failed"
    assert compared(World(v1=cases, v2=dict.fromkeys(cases, noisy(96)))).pooled.verdict == "regressed"


def test_a_stored_slowdown_must_stand_out_from_the_load_that_all_cases_share():
    cases = {name: noisy(100) for name in "abcdef"}
    world = World(v1=cases, v2=cases)
    for slow, factor, verdict in (("a", 1.2, "slower"), (cases, 1.2, "inconclusive"), (cases, 2, "slower")):
        factors = {("v2", name): factor for name in slow}
        world.seconds = lambda it, _, by=factors: (10 + it.index / 100) * by.get((it.revision.tag, it.case), 1)
        assert compared(world).cases["a"].time_verdict == verdict


def test_what_the_check_learned_from_more_runs_is_not_lost():
    world = World(v1={"a": noisy(100)}, v2={"a": at_first([80, 82, 79, 81, 78], noisy(100))})
    world.seconds = lambda request, in_turn: 10 if in_turn or request.revision.tag == "v1" else 30
    record = compare(world.screened("v1"), world.check())
    assert (record.cases["a"].verdict, record.cases["a"].time_verdict) == ("regressed", "same")
    assert record.notes == ["The release check of v2 could run fresh seeds, and its verdict was: pass."]
