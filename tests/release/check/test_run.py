"""`rlrun release-check` as a maintainer uses it: which code and baseline it takes, and what it stores."""

import json
import shutil
import signal
import subprocess
import xml.etree.ElementTree as ElementTree
from os import environ

import pytest

from tests.support.cluster import wait_until
from tests.support.library import SUITE, TWO_CASES, Library
from tests.support.program import RLRUN


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path)
    library.commit("v0.1")
    return library


def mean(case):
    return sum(case["scores"]) / len(case["scores"])


def test_a_first_release_is_recorded_and_an_unchanged_one_is_identical(library):
    first = library.check("v0.1")
    assert first == library.record("v0.1")
    assert (first["verdict"], first["baseline"], first["commit"]) == ("pass", None, library.git("rev-parse", "HEAD"))
    assert (first["cases"]["toy"]["verdict"], len(set(first["cases"]["toy"]["scores"]))) == ("new", 3)
    assert "toy" in (library.root / "releases" / "v0.1.md").read_text()

    library.commit("v0.2")
    shown = library.run("v0.2", "--junit", "junit.xml")
    assert "identical" in shown.stdout
    assert library.record("v0.2")["baseline"] == "v0.1" and not library.record("v0.2").get("dirty")
    assert "toy" in [test.get("name") for test in ElementTree.parse(library.root / "junit.xml").iter("testcase")]


def test_a_drop_is_confirmed_on_both_releases_and_repeating_the_check_runs_nothing(library):
    library.check("v0.1")
    library.set_mean(70)
    shutil.rmtree(library.root / "runs")  # as in a fresh clone, where the baseline is rebuilt from its commit
    record = library.check("v0.2", expect=1)
    assert (record["cases"]["toy"]["verdict"], record["dirty"]) == ("regressed", True)
    [shift] = record["cases"]["toy"]["shifts"]
    assert (shift["metric"], [shift["old"], shift["new"]]) == ("eval/return", pytest.approx([100, 70], abs=3))
    calls = library.calls()
    old, new = ({call.split()[1] for call in calls if call.startswith(f"{mean} ")} for mean in (100, 70))
    assert old == new and len(new) > 10

    assert library.check("v0.2", expect=1)["cases"] == record["cases"]
    assert library.calls() == calls
    advice = library.run("v0.2", "--no-record", expect=1).stdout.splitlines()[-2]
    assert advice.endswith(f": rlrun diff {library.git('rev-parse', 'HEAD')[:7]} --case toy")

    library.set_mean(100)
    assert library.check("v0.2")["cases"]["toy"]["verdict"] == "identical"
    assert len(list((library.root / "releases" / "replaced").iterdir())) == 1


def test_an_uncommitted_baseline_runs_from_its_snapshot_and_without_it_no_suspect_is_cleared(library):
    library.set_mean(103)
    library.check("v0.2")
    library.set_mean(70)
    assert library.check("v0.3", expect=1)["cases"]["toy"]["baseline"]["old_mean"] == pytest.approx(103, abs=2)
    shutil.rmtree(library.root / "runs")
    library.set_mean(92)
    case = library.check("v0.3", expect=None)["cases"]["toy"]
    assert case["verdict"] in ("incomplete", "regressed")
    assert "release-check --tag v0.2 --ref COMMIT" in case["reason"]


def test_a_drop_from_outside_the_repository_fails_and_fresh_forgets_the_runs(library):
    library.check("v0.1", "--seeds", 5)
    case = library.check("v0.2", "--seeds", 5, env={"TOY_OUTSIDE": "0.6"}, expect=1)["cases"]["toy"]
    assert "outside the repository" in case["reason"]
    assert library.check("v0.2", "--seeds", 5, "--fresh")["cases"]["toy"]["verdict"] == "identical"


def test_the_tag_picks_its_git_tag_and_ref_picks_any_other_code(library):
    library.set_mean(200)
    library.commit()
    library.set_mean(300)
    tagged = library.run("v0.1", "--json", "--no-record")
    assert "not HEAD" in tagged.stderr
    assert mean(json.loads(tagged.stdout)["cases"]["toy"]) == pytest.approx(100, abs=5)
    assert mean(library.check("v0.1", "--ref", "main", "--no-record")["cases"]["toy"]) == pytest.approx(200, abs=5)
    assert not (library.root / "releases").exists()


def test_a_baseline_without_a_record_is_run_first_and_kept_only_if_it_is_a_tag(library):
    library.set_mean(70)
    record = library.check("v0.2", "--baseline", "main", expect=1)
    assert (record["baseline"], record["cases"]["toy"]["verdict"]) == ("main", "regressed")
    library.set_mean(100)
    library.check("v0.2", "--baseline", "v0.1")
    assert sorted(path.name for path in (library.root / "releases").glob("*.json")) == ["v0.1.json", "v0.2.json"]


def test_a_pinned_reference_catches_a_drift_that_the_baseline_shares(library):
    library.set_mean(70)
    library.check("v0.2")
    library.write("rlrun-suite.yaml", f"reference: v0.1{SUITE}")
    case = library.check("v0.3", expect=1)["cases"]["toy"]
    assert (case["baseline"]["verdict"], case["reference"]["verdict"]) == ("identical", "regressed")


def test_only_adds_to_a_record_which_says_while_it_is_partial(library):
    library.write("rlrun-suite.yaml", TWO_CASES)
    first = library.check("v0.1", "--only", "toy")
    assert (first["partial"], list(first["cases"])) == (True, ["toy"])
    second = library.check("v0.1", "--only", "other")
    assert (second["partial"], sorted(second["cases"])) == (False, ["other", "toy"])
    assert second["cases"]["toy"]["scores"] != second["cases"]["other"]["scores"]


def test_a_check_whose_budget_leaves_its_only_case_inconclusive_has_no_answer(library):
    library.write("rlrun-suite.yaml", f"{SUITE}    tolerance: 0.001\n")
    library.check("v0.1")
    library.set_mean(100.01)
    record = library.check("v0.2", "--budget", 7, expect=3)
    assert (record["verdict"], record["cases"]["toy"]["verdict"], record["budget"]) == ("incomplete", "inconclusive", 7)
    assert len(library.calls()) == 3 + 3 + 7 and "--budget 21" in record["notes"][0]
    assert library.run("v0.2", "--budget", 7, expect=3).stdout.splitlines()[-2].startswith("To settle toy,")


def test_a_missed_floor_fails_without_a_baseline(library):
    library.write("rlrun-suite.yaml", f"{SUITE}    floor: 150\n")
    shown = library.run("v0.1", expect=1).stdout
    assert "floor of 150" in library.record("v0.1")["cases"]["toy"]["reason"]
    library.set_mean(200)
    _, _, tag, *options = shown.splitlines()[-2].partition(": rlrun ")[2].split()
    assert (
        library.check(tag, *options)["verdict"] == "pass"
    )  # the advised command sees the fix, although v0.1 is tagged


def test_a_dry_run_runs_and_records_nothing(library):
    shown = library.run("v0.2", "--baseline", "v0.1", "--dry-run", "--partition", "gpu").stdout
    assert "1 case, 3 runs" in shown and "run first" in shown
    assert "at most 83 more runs, in 4 rounds" in shown and "at most 32 more runs, in 3 rounds" in shown
    assert "#SBATCH --partition=gpu" in shown and "GPU hours" in shown
    assert not library.calls() and not (library.root / "releases").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["../v1"], "cannot name a release"),
        (["v0.2", "--ref", "nope"], "no tag, branch or commit"),
        (["v0.2", "--baseline", "v0.0"], "no git ref"),
        (["v0.2", "--only", "toy,tyo"], "Did you mean 'toy'"),
        (["v0.2", "--detach"], "--partition"),
        (["v0.2", "--shard", "3/2"], "I from 1 to N"),
        (["v0.2", "--budget", "-1"], "0 or more"),
        (["v0.2", "seed=3"], "Use --seeds"),
        (["v0.2", "launcher.partiton=gpu"], "Did you mean 'launcher.partition'"),
    ],
)
def test_a_mistake_exits_2_before_anything_runs(library, arguments, cause):
    assert cause in library.run(*arguments, expect=2).stderr
    assert not library.calls()


def start(library, tag, gate):
    """A check whose runs wait for the file `gate`."""
    command = [*RLRUN, "release-check", "--tag", tag, "--json", "logger=none"]
    env = environ | library.environ | {"TOY_GATE": str(gate)}
    return subprocess.Popen(
        command, cwd=library.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_two_people_checking_one_tag_share_its_runs_and_record(library, tmp_path):
    checks = [start(library, "v0.1", tmp_path / "gate") for _ in range(2)]
    for check in checks:
        assert "Checking v0.1" in check.stderr.readline()
    (tmp_path / "gate").touch()
    records = [json.loads(check.communicate(timeout=120)[0]) for check in checks]
    assert records[0]["cases"] == records[1]["cases"] == library.record("v0.1")["cases"]
    assert len(library.calls()) == 3


def test_two_checks_of_one_tag_on_different_code_never_mix(library, tmp_path):
    checks = []
    for value in (100, 200):
        library.set_mean(value)
        checks.append(start(library, "v0.2", tmp_path / "gate"))
        assert "Checking v0.2" in checks[-1].stderr.readline()
    (tmp_path / "gate").touch()
    printed = [json.loads(check.communicate(timeout=120)[0]) for check in checks]
    [replaced] = (library.root / "releases" / "replaced").iterdir()
    stored = [library.record("v0.2"), json.loads(replaced.read_text())]
    assert printed in (stored, stored[::-1])
    assert [mean(record["cases"]["toy"]) for record in printed] == pytest.approx([100, 200], abs=5)


def test_an_interrupted_script_that_saves_and_exits_0_is_run_again(library, tmp_path):
    check = start(library, "v0.1", tmp_path / "gate")
    wait_until(library.calls)
    check.send_signal(signal.SIGINT)
    check.communicate(timeout=120)
    assert check.returncode == 3 and not (library.root / "releases").exists()
    assert library.check("v0.1")["cases"]["toy"]["scores"] == pytest.approx([100] * 3, abs=10)
