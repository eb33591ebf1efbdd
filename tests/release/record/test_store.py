from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.check.merge import save_merged
from rlrun.release.record.json_format import read_record
from rlrun.release.record.model import Revision
from rlrun.release.record.store import Store, check_tag
from rlrun.release.verdict.decision import judge
from tests.support.releases import World, crash, lost, noisy, with_case

STORE = Store(Path("releases"))


def save(tag, cases=None, unchecked=(), snapshot="s1"):
    world = World(**{tag: cases or {"a": noisy(100)}})
    record = replace(world.screened(tag), unchecked=list(unchecked))
    for name in record.cases:
        record = with_case(record, name, code=Revision(tag=tag, snapshot=snapshot))
    return save_merged(
        STORE, judge(record, None, world), lambda saved: " ".join(sorted(saved.cases)), only=bool(unchecked)
    )


@pytest.mark.parametrize("tag", ["", "../v1", "a/b", ".hidden", "-v1", "v 1", "v1\n", "v" * 65, "\U00020000" * 64])
def test_an_unusable_tag_is_refused(tag):
    with pytest.raises(UsageError, match="cannot name a release"):
        check_tag(tag)


def test_the_baseline_is_the_highest_version_below_the_tag():
    for tag in ("v0.10", "v0.9", "v0.11rc1", "nightly", "1.0"):
        save(tag)
    chosen = {tag: STORE.default_baseline(tag)[0].tag for tag in ("v0.10", "v0.11rc1", "v0.11", "nightly")}
    assert chosen == {"v0.10": "v0.9", "v0.11rc1": "v0.10", "v0.11": "v0.11rc1", "nightly": "1.0"}
    assert [record.tag for record in STORE.history()] == ["v0.9", "v0.10", "v0.11rc1", "1.0", "nightly"]
    baseline, [hint] = STORE.default_baseline("v0.1")
    assert baseline is None and "--baseline" in hint


def test_a_failed_release_is_never_silently_the_baseline():
    save("v2", {"a": crash})
    baseline, [note] = STORE.default_baseline("v3")
    assert baseline.tag == "v2" and "failed its own check" in note
    save("v1")
    baseline, [note] = STORE.default_baseline("v3")
    assert baseline.tag == "v1" and "--baseline v2" in note


def test_the_cases_that_a_partial_baseline_lacks_come_from_the_release_before():
    save("v1", {"a": noisy(100), "b": noisy(100)})
    save("v2", {"a": noisy(100)}, unchecked=["b"])
    baseline, [note] = STORE.default_baseline("v3")
    assert {name: case.code.tag for name, case in baseline.cases.items()} == {"a": "v2", "b": "v1"}
    assert "v2 is partial" in note


def test_a_case_that_the_baseline_left_out_or_left_open_comes_from_the_release_before():
    save("v1", dict.fromkeys(["kept", "open", "left out", "retired"], noisy(100)))
    save("v2", {"kept": noisy(100), "open": lost})
    baseline, notes = STORE.default_baseline("v3", ["kept", "open", "left out", "brand new"])
    tags = {name: case.code.tag for name, case in baseline.cases.items()}
    assert tags == {"kept": "v2", "open": "v1", "left out": "v1"}
    assert "v1 is the baseline of open, left out" in notes[-1]


def test_checking_again_replaces_the_record_and_keeps_each_different_one():
    for scores in (crash, noisy(100), noisy(100), noisy(50)):
        save("v1", {"a": scores})
    kept = [read_record(path).verdict for path in sorted(Path("releases/replaced").iterdir())]
    assert (kept, STORE.tags()) == (["fail", "pass"], ["v1"])
    assert max(STORE.load("v1").cases["a"].scores) < 60


def test_only_adds_to_the_record_until_it_is_whole():
    assert save("v1", {"a": crash}, unchecked=["b"]).partial
    record = save("v1", {"b": noisy(100)}, unchecked=["a"])
    assert (record.partial, record.verdict, record.cases["a"].verdict) == (False, "fail", "failed")
    assert Path("releases/v1.md").read_text() == "a b"


def test_cases_kept_from_other_code_leave_the_record_partial():
    save("v1", {"a": crash, "b": noisy(100)})
    save("v1", {"a": noisy(100)}, unchecked=["b"], snapshot="fixed")
    record = STORE.load("v1")
    assert (record.verdict, record.partial, record.unchecked) == ("pass", True, ["b"])
    assert record.cases["b"].code.snapshot == "s1"


def test_cases_kept_from_a_check_against_another_baseline_leave_the_record_partial():
    world = World(v1=dict.fromkeys("ab", noisy(100)), v2={"a": noisy(100), "b": noisy(1)})
    save_merged(STORE, world.check(old=None), str)
    del world.releases["v2"]["b"]
    one = judge(replace(world.screened("v2"), unchecked=["b"]), world.screened("v1"), world)
    for _ in range(2):
        assert save_merged(STORE, one, str, only=True).unchecked == ["b"]


def test_rechecking_one_case_does_not_clear_a_pooled_drop():
    world = World(v1=dict.fromkeys("abcdef", noisy(100)), v2=dict.fromkeys("abcdef", noisy(96)))
    save_merged(STORE, world.check(), str)
    world.releases["v2"] = {"a": noisy(100)}
    one = judge(replace(world.screened("v2"), unchecked=list("bcdef")), world.screened("v1"), world)
    assert (one.verdict, save_merged(STORE, one, str, only=True).verdict) == ("pass", "fail")


def test_writers_at_the_same_moment_lose_no_case():
    names = set("abcdefgh")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: save("v1", {name: noisy(100)}, unchecked=names - {name}), names))
    assert (STORE.load("v1").cases.keys(), STORE.load("v1").partial) == (names, False)
    assert Path("releases/v1.md").read_text() == "a b c d e f g h"


def test_a_record_of_a_newer_format_is_neither_skipped_nor_overwritten():
    save("v1")
    STORE.path("v2").write_text('{"format": 99}')
    for action in (lambda: save("v2"), lambda: STORE.default_baseline("v3")):
        with pytest.raises(UsageError, match="format 99"):
            action()
    assert STORE.path("v2").read_text() == '{"format": 99}'
