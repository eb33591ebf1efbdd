from dataclasses import replace
from xml.etree import ElementTree

import pytest

from rlrun.release.record.model import Pooled, Record
from rlrun.release.verdict.conclusion import exit_code
from rlrun.report.record.junit import junit
from tests.support.releases import World, lost, noisy
from tests.support.showcase import HOSTILE, showcase


def parsed(record, strict=False):
    return ElementTree.fromstring(junit(record, strict).encode())


def test_each_case_is_a_test_with_its_outcome_and_the_totals_add_up():
    root = parsed(showcase(HOSTILE)[-1])
    outcomes = {test.get("name"): test[0].tag for test in root.iter("testcase")}
    assert outcomes == {
        HOSTILE.replace("\x1b", "\\x1b"): "failure",
        "sac_pendulum": "failure",
        "dqn_acrobot": "failure",
        **dict.fromkeys(["their_td3", "ppo_hopper", "a2c_cartpole"], "skipped"),
        **dict.fromkeys(["sac_ant", "ppo_cartpole", "dqn_pong", "all cases pooled, against v0.9"], "system-out"),
    }
    assert "skipped" not in root.attrib  # Jenkins's schema refuses it there
    assert [root[0].get(total) for total in ("tests", "failures", "errors", "skipped")] == ["10", "3", "0", "3"]
    assert root.find(".//testcase[@name='dqn_acrobot']/failure").get("message").startswith("slower: ")
    shown = root.find(".//testcase[@name='sac_pendulum']/system-out").text
    assert "entropy <script>alert(1)</script>" in shown and "No longer logged: loss/critic" in shown
    assert "+lr: 0.01" in root.find(".//testcase[@name='their_td3']/system-out").text


@pytest.mark.parametrize("strict", [False, True])
def test_it_is_red_exactly_when_the_exit_code_is_not_zero(strict):
    healthy = World(v1={"a": noisy(100)}, v2={"a": noisy(100)}).check()
    shared_drop = Pooled(against="v1", verdict="regressed", cases=["a"], drop=0.1, p=0.001, reason="A shared drop.")
    inconclusive = replace(healthy, cases={"a": replace(healthy.cases["a"], verdict="inconclusive")})
    records = [
        healthy,
        inconclusive,
        replace(healthy, cases={"a": replace(healthy.cases["a"], verdict="not_comparable")}),
        replace(healthy, verdict="fail", pooled=shared_drop),
        World(v1={"a": noisy(100)}, v2={"a": lost}).check(),
        World(v1={"a": noisy(100)}, v2={"b": noisy(100)}).check(),  # nothing to compare
        Record(tag="v1"),
    ]
    for record in records:
        root = parsed(record, strict)
        assert (root.get("failures") != "0", root.get("errors") != "0") == tuple(
            exit_code(record, strict) == code for code in (1, 3)
        )
