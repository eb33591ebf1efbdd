import io
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.console import Console

from rlrun.release.record.json_format import read_record, write_record
from rlrun.release.verdict.conclusion import exit_code
from rlrun.release.verdict.stored import compare
from rlrun.report.record.junit import junit
from rlrun.report.record.markdown import markdown
from rlrun.report.record.terminal import show_record
from rlrun.report.site.pages import write_site
from tests.support.releases import probed

OLD = probed("v1", learns="pass", reset="pass")


def outcomes(record, strict=False):
    tests = ElementTree.fromstring(junit(record, strict)).iter("testcase")
    return {test.get("name"): [(it.tag, it.get("message")) for it in test if it.get("message")] for test in tests}


def test_junit_has_a_test_for_each_probe():
    words = {"learns": "pass", "reset": "fail", "time_limit": "fail", "discount": "inconclusive", "memory": "skipped"}
    record = compare(OLD, probed("v2", ["time_limit"], **words, bounds="script", seeding="lost"))
    assert outcomes(record) == {
        "probed: learns": [],
        "probed: reset": [("failure", "fail: Its reason is fail.")],
        "probed: time_limit": [("skipped", "known failure: Its reason is fail.")],
        "probed: discount": [("skipped", "inconclusive: Its reason is inconclusive.")],
        "probed: memory": [("skipped", "skipped: Its reason is skipped.")],
        "probed: bounds": [("failure", "inconclusive: Its reason is script.")],
        "probed: seeding": [("error", "inconclusive: Its reason is lost.")],
    }


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("known", [[], ["reset"]])
@pytest.mark.parametrize("word", ["pass", "fail", "inconclusive", "skipped", "script", "lost"])
def test_junit_is_red_exactly_when_the_exit_code_is_not_0(word, known, strict):
    record = compare(OLD, probed("v2", known, reset=word))
    found = {tag for test in outcomes(record, strict).values() for tag, _ in test}
    assert bool(found & {"failure", "error"}) == bool(exit_code(record, strict))


def test_a_stored_known_failure_shows_in_every_report_of_a_release_that_passes():
    new = probed("v2", ["reset"], learns="pass", reset="fail", memory="skipped")
    probes = new.cases["probed"].probes
    probes["reset"] = replace(probes["reset"], reason="It leaks <b>credit</b>.")
    write_record(Path("v2.json"), judged := compare(OLD, new))
    record = read_record(Path("v2.json"))
    assert record == judged and record.verdict == "pass"
    show_record(record, Console(file=(terminal := io.StringIO()), soft_wrap=True))
    page = write_site([OLD, record], Path("site"), Path("runs")).read_text()
    for text in (terminal.getvalue(), markdown(record), page):
        assert "1 known failure, 1 pass" in text and "It leaks" in text and "This probe passed in v1." in text
        assert "standard deviation" not in text and "Learning curves" not in text
    assert "<b>credit" not in page + markdown(record)
