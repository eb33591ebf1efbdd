"""The guides to checking a library do what they say, on examples/tiny-library."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
import yaml

from rlrun.diff.result import DiffVerdict
from rlrun.probes.result import ProbeVerdict
from rlrun.release.record.model import CaseVerdict, ReleaseVerdict, TimeVerdict
from tests.support.docs import blocks, prose, run_guide
from tests.support.program import CHECKOUT


@pytest.fixture
def checkout():
    """Where a reader starts. The guides work in a folder beside it."""
    Path("rlrun").mkdir()
    Path("rlrun/examples").symlink_to(CHECKOUT / "examples")
    return "rlrun"


def record(path):
    return json.loads(Path(path).read_text())


def verdicts(output, name):
    return re.findall(rf"^{name}: (\w+)", output, re.MULTILINE)


def test_check_your_library_catches_its_bug_in_three_ways(checkout):
    page = "guides/check-your-library.md"
    output = run_guide(page, cwd=checkout)

    written = yaml.safe_load(Path("tiny-library/rlrun-suite.yaml").read_text())
    assert written == yaml.safe_load(blocks(page, "yaml")[0])
    assert Path("tiny-library/.github/workflows/rlrun.yml").exists()
    assert record("tiny-library/releases/v1.0.json")["cases"]["train"]["verdict"] == "new"
    assert verdicts(output, "train") == ["different", "regressed"]
    assert output.count("+ next_value = 0.0 if truncated") == 2  # by the diff, and by the check
    assert verdicts(output, "termination") == ["fail", "pass"]
    for probe in ("learns", "time_limit", "reset", "discount", "seeding"):
        assert verdicts(output, probe) == ["pass"]


def test_failed_check_gets_from_a_crash_to_a_pass(checkout):
    output = run_guide("guides/failed-check.md", cwd=checkout)

    assert verdicts(output, "v1.1") == ["fail", "fail", "pass"]
    assert verdicts(output, "v1.2") == ["incomplete", "pass"]
    in_tables = re.findall(r"^cartpole +(\w+)", output, re.MULTILINE)
    assert in_tables == ["failed", "regressed", "identical", "incomplete", "pass"]
    assert "Traceback (most recent call last)" in output
    assert "+ next_value = 0.0 if terminated else max(q[state])" in output
    assert re.findall(r"[0-9a-f]{40} (.*)", output) == ["Tidy the target"]  # only bisect prints a whole hash
    assert "identical" in verdicts(output, "cartpole")


@pytest.mark.parametrize(
    ("subject", "words"),
    {
        "release": ReleaseVerdict,
        "case": CaseVerdict,
        "time": TimeVerdict,
        "probe": ProbeVerdict,
        "diff": DiffVerdict,
    }.items(),
)
def test_failed_check_explains_every_verdict_and_no_other(subject, words):
    section = prose("guides/failed-check.md").split(f"\n## The verdict of a {subject}\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"^- \*\*`(\w+)`", section, re.MULTILINE)) == sorted(get_args(words))
