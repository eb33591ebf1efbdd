"""A baseline is read or run again where that helps, and its record stays the release as it shipped."""

import json
import shutil
from types import SimpleNamespace

import pytest

from rlrun.config.compose import load_config
from rlrun.errors import UsageError
from rlrun.release.check import baselines
from rlrun.release.record.store import Store
from rlrun.release.suite.cases import seed_of
from tests.support.library import SCRIPT, SUITE

PRINTS = """
seeds: 3
cases:
  toy:
    command: [python, say.py, "{seed}"]
    score: {pattern: 'return (\\S+)'}
"""
SAY = "import sys, toylib\nprint('return', toylib.MEAN + int(sys.argv[1]) % 97 / 50)"


@pytest.mark.parametrize("files_are_gone", [False, True])
def test_a_drop_is_caught_although_the_pattern_changed(project, files_are_gone):
    project.write("say.py", SAY)
    project.write("rlrun-suite.yaml", PRINTS)
    project.commit("v1")
    recorded = project.check("v1")
    if files_are_gone:
        shutil.rmtree(project.root / "runs")
    project.write("rlrun-suite.yaml", PRINTS.replace("return (", "return +("))
    project.set_mean(10)
    record = project.check("v2", expect=1)
    assert record["cases"]["toy"]["verdict"] == "regressed"
    assert ("so it ran again" if files_are_gone else "were read again") in record["notes"][0]
    assert project.record("v1") == recorded


def test_another_score_is_read_from_the_baselines_files_without_a_run(project):
    project.check("v1")
    suite = f"{SUITE}    score: {{last: 2}}\n    more_scores: {{whole: {{key: eval/return, last: all}}}}\n"
    project.write("rlrun-suite.yaml", suite)
    case = project.check("v2")["cases"]["toy"]
    assert (case["verdict"], len(project.calls())) == ("identical", 6)
    assert case["baseline"]["old_scores"] == pytest.approx([87.5] * 3, abs=5)
    assert case["more_scores"]["whole"]["baseline"]["old_scores"] == pytest.approx([62.5] * 3, abs=5)

    project.write("rlrun-suite.yaml", suite.replace("eval/return", "eval/retrun"))
    case = project.check("v3", expect=3)["cases"]["toy"]
    assert case["verdict"] == "incomplete" and "Did you mean 'eval/return'" in case["reason"]


def test_a_baseline_whose_record_and_files_lack_a_further_score_runs_again(project):
    project.commit("v1")
    project.check("v1", "--seeds", 1)
    shutil.rmtree(project.root / "runs")
    project.write("rlrun-suite.yaml", f"{SUITE}    more_scores: {{whole: {{key: eval/return, last: all}}}}\n")
    record = project.check("v2", "--seeds", 1)
    assert record["cases"]["toy"]["more_scores"]["whole"]["verdict"] == "identical"
    assert record["notes"] == ["The record of v1 lacks the score 'whole', so it ran again for: toy."]


def test_a_score_that_the_baseline_never_logged_is_not_comparable_and_names_the_fix(project):
    project.write(
        "rlrun-suite.yaml", SUITE + '  other:\n    command: [python, -c, "print({seed})"]\n    score: {pattern: (.+)}\n'
    )
    project.check("v1")
    project.write("train.py", SCRIPT.replace("eval/return", "reward"))
    suite = (project.root / "rlrun-suite.yaml").read_text()
    project.write("rlrun-suite.yaml", suite.replace("  other:", "    score: {key: reward}\n  other:"))
    shown = project.run("v2").stdout
    assert "toy: not_comparable" in shown and "`before`" in shown
    assert shown.splitlines()[-1].startswith("v2: pass, with 1 case unsettled")
    project.run("v2", "--strict", expect=3)
    [note] = project.check("v3")["notes"]
    assert "v2 was itself unsettled against v1 in toy" in note and "--baseline v1" in note


def test_a_baseline_that_crashed_is_not_recorded_and_runs_once_it_can(project):
    project.write("train.py", f"import os\nassert os.environ.get('READY') or 'new' in open('age').read(){SCRIPT}")
    project.write("age", "old")
    project.commit("v1")
    project.write("age", "new")
    case = project.check("v2", "--baseline", "v1", expect=3)["cases"]["toy"]
    assert case["verdict"] == "not_comparable" and "The baseline is broken" in case["reason"]
    assert "AssertionError" in case["reason"] and not (project.root / "releases/v1.json").exists()
    assert project.check("v2", "--baseline", "v1", env={"READY": "1"})["cases"]["toy"]["verdict"] == "identical"


def test_a_record_without_scores_does_not_block_the_next_release(project):
    project.write("train.py", f"import os\nassert os.environ.get('READY'){SCRIPT}")
    project.check("v1", expect=1)
    project.set_mean(50)
    assert project.check("v2", env={"READY": "1"}, expect=1)["cases"]["toy"]["verdict"] == "regressed"


def test_more_seeds_are_run_on_the_baseline_too(project):
    project.check("v1", "--seeds", 1)
    project.set_mean(101)
    comparison = project.check("v2", "--seeds", 4)["cases"]["toy"]["baseline"]
    assert (comparison["verdict"], len(comparison["old_scores"]), len(comparison["old_trials"])) == ("pass", 4, 4)
    assert len(project.calls()) == 8


@pytest.mark.parametrize(("mean", "verdict"), [(50, "regressed"), (100, "new")])
def test_a_renamed_case_is_still_held_against_the_baseline(project, mean, verdict):
    project.check("v1")
    project.write("rlrun-suite.yaml", SUITE.replace("toy:", "game:").replace("python,", "python, -u,"))
    project.set_mean(mean)
    cases = project.check("v2", expect=int(mean == 50))["cases"]
    assert (cases["game"]["verdict"], cases["toy"]["verdict"]) == (verdict, "removed")


def test_a_case_that_a_failed_release_added_has_that_release_as_its_baseline(project):
    project.check("v1")
    both = SUITE + '  other:\n    command: [python, train.py, "{seed}", "{out}"]\n'
    project.write("rlrun-suite.yaml", both.replace("  other:", "    floor: 500\n  other:"))
    project.check("v2", expect=1)
    project.write("rlrun-suite.yaml", both)
    cases = project.check("v3")["cases"]
    assert [(case["verdict"], case["baseline"]["against"]) for case in cases.values()] == [
        ("identical", "v1"),
        ("identical", "v2"),
    ]


def test_a_tag_that_was_never_judged_gets_no_record_above_an_earlier_one(project):
    project.check("v1")
    project.set_mean(50)
    project.commit("v2")
    assert "never judged" in project.check("pr", "--baseline", "v2")["notes"][0]
    assert project.check("v3", expect=1)["baseline"] == "v1"


@pytest.mark.parametrize(("factor", "verdict"), [(2, "inconclusive"), (0.5, "incomplete")])
def test_scores_from_a_command_that_the_baseline_rejects_settle_nothing(project, factor, verdict):
    project.write("train.py", f"import sys\nassert len(sys.argv) == 3{SCRIPT}")
    project.check("v1", "--seeds", 5)
    project.write("train.py", SCRIPT.replace("toylib.MEAN *", "toylib.MEAN * float(sys.argv[3]) *"))
    project.write("rlrun-suite.yaml", SUITE.replace('"{out}"', f'"{{out}}", {factor}'))
    case = project.check("v2", "--seeds", 5, expect=3)["cases"]["toy"]
    assert case["verdict"] == verdict and "`before`" in case["reason"]


def test_other_records_but_no_baseline_is_no_green_pass(project):
    project.check("first")
    assert "second: pass, with no baseline" in project.run("second", "--strict", expect=3).stdout


def test_fewer_seeds_in_the_suite_or_fresh_runs_forget_no_crash(project):
    project.write("train.py", SCRIPT + f"assert seed != {seed_of('toy', 2)} or os.environ.get('LUCKY')")
    project.check("v1", expect=1)
    project.write("rlrun-suite.yaml", SUITE.replace("seeds: 3", "seeds: 2"))
    assert project.check("v1", expect=1)["cases"]["toy"]["scores"][2] is None
    trials = project.check("v1", "--seeds", 3, "--fresh", env={"LUCKY": "1"})["cases"]["toy"]["trials"]
    assert "AssertionError" in trials[2]["crashes"][0]


def test_the_git_tag_runs_if_its_record_is_of_other_code(project):
    project.set_mean(50)
    project.commit()
    project.check("v1")
    project.set_mean(100)
    project.commit("v1")
    project.set_mean(50)
    record = project.check("v2", expect=1)
    assert "of other code than that git tag" in record["notes"][0]


def test_a_record_made_before_its_commit_and_tag_still_counts(project):
    project.commit()
    project.set_mean(101)
    project.check("v1")
    project.write("CHANGES.md", "v1")
    project.commit("v1")
    assert "notes" not in project.check("v2")
    assert len(project.calls()) == 6


@pytest.mark.parametrize("content", ["", '{"format": 1, "tag": "v1", "cas', '{"format": 1, "tag": "v7", "cases": {}}'])
def test_a_damaged_record_blocks_nothing_and_is_kept(project, content):
    project.commit()
    project.check("v0")
    project.write("releases/v1.json", content)
    record = project.check("v2")
    assert record["baseline"] == "v0" and "rlrun release-check --tag v1 --ref COMMIT" in record["notes"][0]
    assert project.rlrun("report").stdout.endswith("index.html\n")
    assert project.check("v1")["verdict"] == "pass"
    assert (project.root / "releases/replaced/v1~1.json").read_text() == content


def test_the_only_baseline_is_run_from_its_git_tag_if_its_record_is_damaged(project):
    project.commit()
    project.write("releases/v1.json", "{")
    assert "--baseline REF" in project.run("v2", expect=2).stderr
    project.git("tag", "v1")
    project.set_mean(50)
    record = project.check("v2", expect=1)
    assert record["baseline"] == "v1" and "git restore releases/v1.json" in record["notes"][0]
    assert (project.root / "releases/v1.json").read_text() == "{"  # it may have been a failure


def test_fewer_seeds_do_not_replace_a_failure(project):
    project.check("v1")
    project.set_mean(50)
    project.check("v2", "--seeds", 4, expect=1)
    lucky = project.check("v2", "--seeds", 2, "--fresh", env={"TOY_OUTSIDE": "2"}, expect=1)
    assert lucky == project.record("v2") and lucky["cases"]["toy"]["scores"] == pytest.approx([50] * 4, abs=10)
    assert "pass --seeds 4" in lucky["notes"][-1]
    as_many = project.check("v2", "--seeds", 4, env={"TOY_OUTSIDE": "2"})
    assert "An earlier check of this same code failed in toy" in as_many["notes"][-1]


def test_a_folder_that_cannot_take_the_record_is_refused_before_any_run(project):
    project.write("releases", "a file")
    assert "--no-record" in project.run("v1", expect=2).stderr
    assert not project.calls()
    assert project.check("v1", "--no-record")["verdict"] == "pass"


def test_the_verdict_is_shown_even_if_the_record_cannot_be_written_in_the_end(project, monkeypatch):
    def full(*_):
        raise UsageError("Cannot write: No space left on device.")

    monkeypatch.setattr(Store, "save", full)
    done = project.run("v1", "--json", expect=2)
    assert json.loads(done.stdout)["verdict"] == "pass" and "No space left" in done.stderr


def test_the_junit_file_is_written_through_a_link(project, tmp_path):
    (tmp_path / "link.xml").symlink_to(tmp_path / "target.xml")
    project.run("v1", "--seeds", 1, "--junit", tmp_path / "link.xml")
    assert (tmp_path / "link.xml").is_symlink() and "<testsuites" in (tmp_path / "target.xml").read_text()


def test_a_case_whose_algorithm_or_environment_the_baseline_lacks_is_new(monkeypatch):
    def chosen(**answers):
        cases = [SimpleNamespace(name=name) for name in answers]
        plan = SimpleNamespace(scored=cases, workspace=SimpleNamespace(case_in=lambda *_: True))
        runner = SimpleNamespace(preparer=SimpleNamespace(prepare=lambda *_: answers))
        return baselines.run_unrecorded(plan, runner, SimpleNamespace(tag="v1"))

    def refusal(override):
        with pytest.raises(UsageError) as raised:
            load_config([override])
        return UsageError(f"the case 'a' in v1: {raised.value}")

    monkeypatch.setattr(baselines, "screen", lambda runner, revision, cases: [case.name for case in cases])
    assert chosen(old="ready", algo=refusal("algo=newer"), env=refusal("env=newer")) == ["old"]
    with pytest.raises(UsageError, match="The baseline cannot run"):
        chosen(old="ready", broken=refusal("seed=-1"))
