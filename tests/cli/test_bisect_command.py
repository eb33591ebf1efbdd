import json
import subprocess
from pathlib import Path

import pytest

from tests.support.program import rlrun

SUITE = """\
cases:
  toy:
    command: ["{python}", train.py, "{seed}"]
    score: {pattern: 'score (\\S+)'}
"""
SCRIPT = "import random, sys\nprint('score', random.Random(sys.argv[1]).gauss({mean}, 3))\n"
BISECT = ["bisect", "--case", "toy", "logger=none"]


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True).strip()


def commit(subject, script):
    Path("train.py").write_text(f"{script}# {subject}\n")
    git("add", "train.py", "rlrun-suite.yaml")
    git("commit", "-qm", subject)
    git("tag", subject)


@pytest.fixture(autouse=True)
def _history(_in_empty_folder):
    """start - same - broken - mended - culprit - after - tip, and a branch from start."""
    git("init", "-q", "-b", "main")
    Path("rlrun-suite.yaml").write_text(SUITE)
    good, bad = SCRIPT.format(mean=100), SCRIPT.format(mean=60)
    commit("start", good)
    git("switch", "-qc", "side")
    commit("branch", good)
    git("switch", "-q", "main")
    scripts = {"same": good, "broken": "(", "mended": good, "culprit": bad, "after": bad, "tip": bad}
    for subject, script in scripts.items():
        commit(subject, script)


def test_the_culprit_is_found_from_the_merge_base_without_touching_the_tree_and_is_not_run_twice():
    Path("train.py").write_text("an edit in progress")
    found = json.loads(rlrun(*BISECT, "--good", "branch", "--bad", "tip", "--json").stdout)
    assert (found["commit"], found["good"]) == (git("rev-parse", "culprit"), git("rev-parse", "start"))
    assert "merge base" in found["reason"]
    assert (Path("train.py").read_text(), git("branch", "--show-current")) == ("an edit in progress", "main")

    logs = {log: log.stat().st_mtime_ns for log in Path("runs").rglob("job.log")}
    assert f"{found['commit']} culprit" in rlrun(*BISECT, "--good", "branch", "--bad", "tip").stdout
    assert {log: log.stat().st_mtime_ns for log in Path("runs").rglob("job.log")} == logs != {}


def test_a_broken_commit_next_to_the_culprit_leaves_no_answer():
    git("switch", "-q", "--detach", "broken")
    commit("worse", SCRIPT.format(mean=60))
    lines = rlrun(*BISECT, "--good", "same", "--bad", "worse", expect=3).stdout.splitlines()
    assert [line.split()[1] for line in lines[-2:]] == ["broken", "worse"]


def test_ends_that_do_not_differ_are_said_not_to():
    assert "do not differ" in rlrun(*BISECT, "--good", "start", "--bad", "same", "--measure", "score").stdout


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [("nowhere", "tip", "names no commit"), ("tip", "start", "swapped"), ("tip", "main", "the same commit")],
)
def test_unusable_ends_are_refused(good, bad, cause):
    assert cause in rlrun(*BISECT, "--good", good, "--bad", bad, expect=2).stderr


def test_with_the_good_commit_last_it_finds_the_fix():
    for subject, mean in (("still", 60), ("fix", 100), ("later", 100)):
        commit(subject, SCRIPT.format(mean=mean))
    shown = rlrun(*BISECT, "--bad", "culprit", "--good", "later").stdout
    assert shown.splitlines()[-2:] == ["The first good commit is:", f"  {git('rev-parse', 'fix')} fix"]


def test_the_runs_of_a_check_serve_for_the_two_ends():
    shown = rlrun("release-check", "--tag", "next", "--baseline", "start", "logger=none", expect=1).stdout
    offered = shown.partition("To find the commit: rlrun ")[2].splitlines()[0]
    assert " culprit" in rlrun(*offered.split()).stdout
    ran = {folder.name for folder in Path("runs/bisections").glob("*/*")}
    assert ran and ran.isdisjoint(git("rev-parse", "--short=7", end) for end in ("start", "tip"))
