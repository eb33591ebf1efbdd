from dataclasses import replace

import pytest

from rlrun.release.check.merge import merged
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.decision import judge
from rlrun.release.verdict.stored import compare
from tests.support.releases import World, noisy, probed


def joined(record, other):
    return replace(record, cases=record.cases | other.cases)


@pytest.mark.parametrize(
    ("words", "known", "verdict", "code"),
    [
        ({"learns": "pass", "memory": "skipped"}, [], "pass", 0),
        ({"reset": "fail", "discount": "lost"}, [], "failed", 1),
        ({"reset": "fail"}, ["reset"], "pass", 0),
        ({"reset": "fail", "discount": "fail"}, ["reset"], "failed", 1),
        ({"learns": "pass", "reset": "inconclusive"}, ["reset"], "pass", 0),
        ({"learns": "pass", "reset": "inconclusive"}, [], "inconclusive", 3),
        ({"reset": "script"}, ["reset"], "failed", 1),
        ({"reset": "lost", "discount": "inconclusive"}, ["reset"], "incomplete", 3),
        ({"memory": "skipped"}, [], "inconclusive", 3),
    ],
)
def test_a_case_gets_the_gravest_verdict_of_its_probes(words, known, verdict, code):
    record = judge(probed("v1", known, **words), None, World())
    assert (record.cases["probed"].verdict, exit_code(record)) == (verdict, code)


@pytest.mark.parametrize("verdict", [compare, lambda old, new: judge(new, old, World())])
def test_the_reason_says_what_changed_since_the_baseline_and_which_known_failure_is_mended(verdict):
    old = probed("v1", learns="pass", reset="pass", discount="fail", seeding="fail")
    new = probed("v2", ["discount", "seeding"], learns="pass", reset="fail", discount="pass", seeding="fail")
    assert verdict(old, new).cases["probed"].reason.splitlines() == [
        "reset: fail. Its reason is fail.",
        "This probe passed in v1.",
        "discount: pass. Its reason is pass.",
        "This probe failed in v1. Now that it passes, remove it from the case's `known_failures`.",
        "seeding: known failure. Its reason is fail.",
    ]


def test_a_probe_case_asks_for_no_run_and_may_come_go_or_take_a_scored_cases_name():
    world = World(v1={"a": noisy(100), "probed": noisy(100)}, v2={"a": noisy(100)}, v3={"a": noisy(100)})
    world.same_as = {"v2": "v1", "v3": "v1"}
    old, new = world.screened("v1"), joined(world.screened("v2"), probed("v2", learns="pass"))
    for record in (judge(new, old, world), compare(old, new)):
        assert {name: case.verdict for name, case in record.cases.items()} == {"a": "identical", "probed": "pass"}
    assert judge(world.screened("v3"), new, world).cases["probed"].verdict == "removed"
    assert judge(old, new, world).cases["probed"].verdict == "new"
    assert not world.ran and not world.timed


def test_passing_probes_do_not_stand_in_for_scores_that_could_not_be_compared():
    world = World(v1={"a": noisy(100)}, v2={"b": noisy(100)})
    record = judge(joined(world.screened("v2"), probed("v2", learns="pass")), world.screened("v1"), world)
    assert record.verdict == "incomplete" and "No case could be compared with v1" in record.notes[-1]


def test_a_check_of_other_cases_keeps_a_failed_probe_case_whatever_its_baseline():
    world = World(v0={"a": noisy(100)}, v1={"a": noisy(100)})
    earlier = judge(replace(probed("v1", reset="fail"), unchecked=["a"]), None, world)
    later = judge(replace(world.screened("v1"), unchecked=["probed"]), world.screened("v0"), world)
    record = merged(earlier, later)
    assert (record.verdict, record.partial, record.cases["probed"]) == ("fail", False, earlier.cases["probed"])
