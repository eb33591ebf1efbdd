import pytest

from rlrun.release.record.model import CaseResult, Revision, Trial
from rlrun.release.verdict import timing
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.slowdowns import judge_times
from rlrun.release.verdict.stored import compare
from tests.support.releases import World, lost, noisy, with_case, with_trials


def timed(recorded, interleaved=None):
    """A world in which (v1, v2) take `recorded` seconds in their checks, and `interleaved` when interleaved."""
    world = World(v1={"a": noisy(100)}, v2={"a": noisy(100)})
    world.same_as["v2"] = "v1"
    world.seconds = lambda request, paired: (interleaved or recorded if paired else recorded)[
        request.revision.tag == "v2"
    ]
    return world


def test_a_slowdown_is_confirmed_interleaved_and_fails_identical_results():
    world = timed((10, 13))
    record = world.check()
    assert (record.verdict, record.cases["a"].verdict, record.cases["a"].time_verdict) == (
        "fail",
        "identical",
        "slower",
    )
    assert [request.revision.tag for request in world.timed] == ["v1", "v2", "v2", "v1", "v1", "v2"]


@pytest.mark.parametrize(("compiled", "verdict"), [(False, "same"), (True, "slower")])
def test_under_a_second_counts_only_in_compiled_runs(compiled, verdict):
    old, new = (
        CaseResult(code=Revision(tag=tag), trials=[Trial(index=0, score=1, seconds=seconds, compiled=compiled)])
        for tag, seconds in (("v1", 1.0), ("v2", 1.3))
    )
    pair = timing.TimingPair("a", old.code, new.code)
    stored = {pair: timing.from_records(old, new)}
    timed = {pair: timing.TimedRuns(old.trials * 3, new.trials * 3)} if judge_times(stored, {}).wanted else {}
    assert judge_times(stored, timed).timings[pair].verdict == verdict


@pytest.mark.parametrize(("snapshot", "verdict"), [("one", "same"), ("other", "slower")])
def test_code_is_not_timed_against_itself(snapshot, verdict):
    world = timed((10, 13))
    old, new = (
        with_case(world.screened(tag), "a", code=Revision(tag=tag, snapshot=name))
        for tag, name in (("v1", "one"), ("v2", snapshot))
    )
    assert (judge(new, old, world).cases["a"].time_verdict, bool(world.timed)) == (verdict, verdict == "slower")


def test_a_busy_machine_is_no_slowdown_and_an_idle_one_no_gain():
    assert timed((10, 20), interleaved=(10, 10.2)).check().cases["a"].time_verdict == "same"
    assert timed((20, 10), interleaved=(10, 9.8)).check().cases["a"].time_verdict == "same"
    assert timed((20, 10)).check().cases["a"].time_verdict == "faster"


@pytest.mark.parametrize(("seconds", "is_timed"), [((20, 10), False), ((10, 20), True)])
def test_on_a_cluster_a_gain_alone_costs_no_round_in_the_queue(seconds, is_timed):
    world = timed(seconds)
    world.queues = True
    assert (world.check().cases["a"].time_verdict == "slower", bool(world.timed)) == (is_timed, is_timed)


@pytest.mark.parametrize("seconds", [(100, 109), (0.5, 1.4)])
def test_a_change_must_exceed_a_tenth_and_a_second(seconds):
    world = timed(seconds)
    assert world.check().cases["a"].time_verdict == "same"
    assert world.timed == []


def test_times_from_other_hardware_are_not_comparable():
    world = timed((10, 30))
    record = judge(with_trials(world.screened("v2"), "a", machine="b"), world.screened("v1"), world)
    assert (record.verdict, record.cases["a"].time_verdict) == ("pass", "not_comparable")


def batched(world, machine="a", **sizes):
    return (with_trials(world.screened(tag), "a", machine=machine, batched=size) for tag, size in sizes.items())


@pytest.mark.parametrize("machine", ["a", None])
@pytest.mark.parametrize("seconds", [(10, 30), (30, 10)])
def test_stored_times_are_compared_only_between_batches_of_one_size(machine, seconds):
    record = compare(*batched(timed(seconds), machine, v1=1, v2=5))
    assert (record.verdict, record.cases["a"].time_verdict) == ("pass", "not_comparable")
    assert "ran 5 of the seeds, against 1 in v1" in record.cases["a"].reason


@pytest.mark.parametrize(
    ("recorded", "singly", "verdict"),
    [((10, 30), (30, 30), "same"), ((10, 60), (30, 60), "slower"), ((30, 10), (30, 30), "not_comparable")],
)
def test_a_case_that_looks_slower_in_another_size_of_batch_is_timed_singly(recorded, singly, verdict):
    world = timed(recorded, singly)
    old, new = batched(world, v1=5, v2=2)
    assert judge(new, old, world).cases["a"].time_verdict == verdict


@pytest.mark.parametrize(("size", "verdict"), [(5, "inconclusive"), (2, "slower"), (1, "slower")])
def test_the_seeds_of_a_batch_are_one_measurement_of_time(size, verdict):
    assert compare(*batched(timed((10, 30)), v1=size, v2=size)).cases["a"].time_verdict == verdict


def test_erratic_times_get_more_pairs_and_stay_inconclusive():
    world = timed(None)
    world.seconds = lambda request, paired: 10 if request.revision.tag == "v1" else (16, 16, 4)[request.index % 3]
    record = world.check()
    assert (record.verdict, record.cases["a"].time_verdict, len(world.timed)) == ("pass", "inconclusive", 32)


def test_a_slowdown_that_cannot_be_tested_is_not_cleared():
    world = timed((10, 20))
    baseline = world.screened("v1")
    world.releases["v1"]["a"] = lost
    record = judge(world.screened("v2"), baseline, world)
    assert record.verdict == "incomplete"
    assert "git fetch" in record.cases["a"].reason


def suite(recorded, interleaved):
    """Eight cases. In v2 they take so many times as long in its check, and when interleaved; by default once."""
    cases = dict.fromkeys("abcdefgh", noisy(100))
    world = World(v1=cases, v2=cases)
    world.same_as["v2"] = "v1"
    world.seconds = lambda it, paired: (
        10 if it.revision.tag == "v1" else 10 * (interleaved if paired else recorded).get(it.case, 1)
    )
    return world


def test_a_load_that_all_cases_share_costs_the_timing_of_a_sample():
    world = suite(dict.fromkeys("abcdefgh", 1.3), {})
    assert ({case.time_verdict for case in world.check().cases.values()}, len(world.timed)) == ({"same"}, 18)


def test_a_slowdown_that_all_cases_share_is_confirmed_in_each():
    slow = dict.fromkeys("abcdefgh", 1.3)
    assert {case.time_verdict for case in suite(slow, slow).check().cases.values()} == {"slower"}


def test_a_slowdown_that_an_idle_machine_hides_stands_out_from_the_other_cases():
    world = suite(dict.fromkeys("bcdefgh", 0.8), {"a": 1.3})
    assert [case.time_verdict for case in world.check().cases.values()] == ["slower"] + ["same"] * 7
    assert {request.case for request in world.timed} == {"a"}


def test_only_a_large_gain_is_worth_timing():
    fast = {"a": 0.5, "b": 0.85}
    world = suite(fast, fast)
    cases = world.check().cases
    assert (cases["a"].time_verdict, cases["b"].time_verdict, len(world.timed)) == ("faster", "same", 6)
    assert "15% less time" in cases["b"].reason


def test_a_sample_that_is_not_settled_clears_no_other_case():
    record = suite(dict.fromkeys("abcdefgh", 1.3), {}).check(budget=12)
    assert [case.time_verdict for case in record.cases.values()] == ["same"] * 2 + ["inconclusive"] * 6
