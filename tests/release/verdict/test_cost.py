"""A budget caps the runs that a check adds, and clears nothing."""

import re

import pytest

from rlrun.release.check.merge import with_earlier_failures
from rlrun.release.record.model import Revision
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.decision import judge
from tests.support.releases import World, at_first, cycling, noisy, with_case

WIDE = cycling(20, 100, 180)


def troubled():
    """`worse` drops, `wide` is too noisy to settle, `slow` takes longer, and `fine` does none of that."""
    before = {"wide": WIDE, "worse": noisy(100), "slow": noisy(100), "fine": noisy(100)}
    world = World(v1=before, v2=before | {"worse": noisy(50)})
    world.seconds = lambda request, _: 20 if (request.revision.tag, request.case) == ("v2", "slow") else 10
    return world


@pytest.mark.parametrize("budget", [0, 5, 6, 20, 21, 28, 60, 107])
def test_a_budget_is_never_exceeded_and_clears_no_case(budget):
    world = troubled()
    record = world.check(budget=budget)
    assert len(world.ran) + len(world.timed) <= budget
    for case in (record.cases[name] for name in ("wide", "worse", "slow")):
        assert case.fails or (case.unsettled and "--budget" in case.reason) or len(case.fresh) == 40
    assert record.cases["fine"].cleared and exit_code(record) in (1, 3)


def test_a_budget_that_is_enough_changes_nothing():
    world = troubled()
    unlimited = world.check()
    limited = troubled().check(budget=len(world.ran) + len(world.timed))
    assert (limited.cases, limited.notes) == (unlimited.cases, [])


def test_a_budget_goes_to_the_suspect_first():
    cases = troubled().check(budget=21).cases
    assert (cases["worse"].verdict, cases["wide"].verdict, cases["wide"].fresh) == ("regressed", "inconclusive", [])


def test_the_budget_that_a_check_names_pays_for_another_round():
    world = World(v1={"a": noisy(100)}, v2={"a": noisy(50)})
    record = world.check(budget=20)
    assert (record.cases["a"].verdict, exit_code(record), world.ran) == ("incomplete", 3, [])
    named = int(re.search(r"--budget (\d+)", record.notes[0])[1])
    assert (named, world.check(budget=named).verdict) == (21, "fail")


def test_a_shared_drop_or_a_missed_floor_that_the_budget_cannot_test_is_no_answer():
    old, new = (dict.fromkeys("abcdefgh", noisy(mean)) for mean in (100, 96))
    shared = World(v1=old, v2=new).check(budget=50)
    assert (shared.verdict, shared.pooled.verdict) == ("incomplete", "incomplete")
    floor = World(v2={"a": at_first([80] * 5, noisy(100))}).check(old=None, floor=90, budget=9)
    assert floor.verdict == "incomplete" and "--budget" in floor.cases["a"].reason


def test_checking_again_on_a_budget_erases_no_failure():
    def on_one_commit(record):
        for name in record.cases:
            record = with_case(record, name, code=Revision(tag="v2", commit="c0ffee"))
        return record

    earlier, later = (on_one_commit(troubled().check(budget=budget)) for budget in (None, 0))
    record = with_earlier_failures(earlier, later)
    assert (record.verdict, record.cases["worse"].verdict, record.cases["slow"].fails) == ("fail", "regressed", True)
    assert "leave out --budget" in record.notes[-1]


def test_a_slowdown_since_the_reference_that_the_budget_cannot_test_is_unsettled():
    world = World(**{tag: {"a": noisy(100)} for tag in ("v0", "v1", "v2")})
    world.seconds = lambda request, _: 10 if request.revision.tag == "v0" else 20
    case = judge(world.screened("v2"), world.screened("v1"), world, world.screened("v0"), budget=0).cases["a"]
    assert (case.verdict, case.unsettled) == ("pass", True) and "--budget" in case.reason
