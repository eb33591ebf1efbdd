"""Other people's scripts: the right code runs, and the right number is read."""

import json
from pathlib import Path

import pytest

from rlrun.release.check.merge import save_merged
from rlrun.release.check.plan import make_plan
from rlrun.release.check.run import preparer_for, run_check
from rlrun.release.suite.load import load_suite
from rlrun.release.trials.runner import JobRunner
from rlrun.release.trials.workspace import open_workspace
from tests.support.library import SCRIPT, SUITE, Library, about


def test_a_run_is_scored_only_if_it_ended_well_and_got_far_enough(tmp_path):
    library = Library(
        tmp_path,
        """
        seeds: 2
        defaults:
          score: {pattern: '(?P<step>\\d+): (\\S+)'}
        cases:
          healthy: {command: [sh, -c, 'echo 10: 5']}
          crashed: {command: [sh, -c, 'echo 10: 5; echo RuntimeError: boom; exit 1']}
          hung: {command: [sh, -c, 'trap "exit 0" TERM; echo 10: 5; sleep 600 & wait'], timeout_min: 0.005, seeds: 1}
          killed: {command: [sh, -c, 'echo 10: 5; kill -9 $$']}
          short: {command: [sh, -c, 'echo 10: 5'], score: {expected_step: 20}}
          one_short: {command: [sh, -c, 'echo 10: 5; mkdir "$0" && echo 20: 5; true', "FLAG"]}
          nan: {command: [sh, -c, 'echo 10: 5; echo 20: nan']}
          silent: {command: [sh, -c, 'true 10: 5 ']}
          absent: {command: [no-such-program]}
        """.replace("FLAG", str(tmp_path / "flag")),
    )
    cases = library.check("v1", expect=1)["cases"]
    assert cases.pop("healthy")["scores"] == [5, 5]
    assert set(cases["one_short"]["scores"]) == {5, None}
    assert {score for name in cases if name != "one_short" for score in cases[name]["scores"]} == {None}
    assert [name for name in cases if cases[name]["verdict"] != "failed"] == ["killed"]
    causes = {"crashed": "boom", "hung": "time", "killed": "SIGKILL", "short": "short of the expected 20"}
    causes |= {"one_short": "another seed reached 20", "nan": "NaN", "silent": "no value", "absent": "no-such-program"}
    for name, cause in causes.items():
        assert cause in cases[name]["reason"]


def test_each_run_has_its_own_directory_and_committed_results_are_never_read(tmp_path):
    library = Library(
        tmp_path,
        """
        seeds: 3
        cases:
          writes: {command: [python, write.py, "{seed}"], score: {file: "logs/*/r.csv"}}
          forgets: {command: ["true"], score: {file: "logs/*/r.csv"}}
        """,
    )
    library.write("logs/old/r.csv", "1,999\n")
    library.write(
        "write.py",
        """
        import os, sys
        os.mkdir("logs/12-00")
        open("logs/12-00/r.csv", "w").write(f"1,{sys.argv[1]}")
        open("logs/12-00/clip.mp4", "w").write("a film")
        open(__file__, "a").write("raise SystemExit(1)")
        """,
    )
    cases = library.check("v1", expect=1)["cases"]
    assert cases["writes"]["scores"] == [trial["seed"] for trial in cases["writes"]["trials"]]
    assert (library.root / "runs" / cases["writes"]["trials"][0]["videos"][0]).read_text() == "a film"
    assert "No file matches" in cases["forgets"]["reason"]
    assert not (library.root / "logs" / "12-00").exists()


def test_names_arguments_and_variables_stay_text(tmp_path):
    name, arguments = "../<b>$(x), é", ["${out}", "${oc.env:HOME}", "{view}", '{"a": 1}', "$(touch x); *", ""]
    case = {"command": ["python", "echo.py", *arguments], "variables": {"V": "{seed} ${seed}"}}
    library = Library(tmp_path, json.dumps({"cases": {name: case | {"score": {"pattern": "ok (.*)"}}}}))
    library.write(
        "echo.py",
        f"""
        import os, sys
        seed, rest = os.environ["V"].split()
        assert (sys.argv[1:], rest) == ({arguments!r}, "${{seed}}"), sys.argv
        print("ok", seed)
        """,
    )
    case = library.check("v1", "--only", name, "--seeds", 1)["cases"][name]
    assert case["scores"] == [case["trials"][0]["seed"]]
    assert case["trials"][0]["folder"].startswith("checks/") and "/../" not in case["trials"][0]["folder"]


def test_where_lower_is_better_a_rise_is_the_regression(tmp_path):
    library = Library(tmp_path, f"{SUITE}    lower_is_better: true\n")
    library.check("v1")
    library.set_mean(140)
    assert library.check("v2", expect=1)["cases"]["toy"]["verdict"] == "regressed"


def test_older_releases_run_their_own_command_and_lack_newer_cases(tmp_path):
    library = Library(tmp_path)
    library.commit("v0.9")
    library.git("mv", "train.py", "fit.py")
    library.write("fit.py", SCRIPT.replace("eval/return", "reward"))
    library.write(
        "rlrun-suite.yaml",
        """
        seeds: 3
        defaults: {command: [python, fit.py, "{seed}", "{out}"], score: {key: reward}}
        cases:
          toy:
            before:
              v0.10: {command: [python, train.py, "{seed}", "{out}"], score: {key: eval/return}}
          later: {since: v0.10}
        """,
    )
    cases = library.check("v0.10rc1", "--baseline", "v0.9")["cases"]
    assert (cases["toy"]["verdict"], cases["later"]["verdict"]) == ("identical", "new")


def test_todays_overlay_runs_in_both_releases_and_a_change_to_it_is_no_regression(tmp_path):
    suite = "overlay: [train.py]\nexclude: [docs]\nwatch: [toylib/*.py]" + SUITE
    library = Library(tmp_path, suite)
    library.write("docs/large.txt", "x")
    library.check("v1")  # uncommitted, so that only its snapshot holds it
    library.write(
        "train.py", SCRIPT.replace("toylib.MEAN *", "toylib.MEAN / 2 *") + "assert not os.path.exists('docs')"
    )
    library.set_mean(101)
    record = library.check("v2")
    baseline = record["cases"]["toy"]["baseline"]
    assert baseline["old_scores"] == about(50) and "ran again for: toy" in record["notes"][0]
    assert [change["diff"].splitlines()[1:] for change in baseline["changes"] if change["kind"] == "file"] == [
        ["-MEAN = 100", "+MEAN = 101"]
    ]


def test_a_baseline_that_rejects_todays_command_is_judged_by_its_record():
    def check(tag, script, *options):
        case = {"command": ["sh", "run.sh", "{seed}", *options], "score": {"pattern": "is (.*)"}}
        Path("run.sh").write_text(script)
        Path("suite.yaml").write_text(json.dumps({"seeds": 2, "cases": {"toy": case | {"max_confirm_seeds": 4}}}))
        workspace = open_workspace(load_suite(Path("suite.yaml")), ["logger=none"], [])
        plan = make_plan(workspace, tag, ref=None, baseline=None, only=None, seeds=None)
        return save_merged(plan.store, run_check(plan, JobRunner(preparer_for(plan), plan.folder()), print), str)

    check("v1", 'test $# = 1 && echo is "100.$1"')
    record = check("v2", 'echo is "30.$1"', "--quiet")
    assert (record.verdict, record.cases["toy"].baseline.drop) == ("incomplete", pytest.approx(0.7, abs=0.02))
    assert "`before`" in record.notes[0]


def test_a_path_that_leads_every_release_to_the_working_tree_is_pointed_out(tmp_path):
    cases = {
        "moves": {"command": ["sh", "-c", f"cd '{tmp_path}' && sh run.sh"]},
        "variable": {"command": ["sh", "run.sh"], "variables": {"CONFIG": f"{tmp_path}/suite.yaml"}},
        "redirected": {"command": ["sh", f"{tmp_path}/run.sh", f"{tmp_path}/ignored.npz", f"{tmp_path}-data"]},
    }
    Path("run.sh").write_text("echo is 1")
    Path("suite.yaml").write_text(json.dumps({"defaults": {"score": {"pattern": "is (.*)"}}, "cases": cases}))
    workspace = open_workspace(load_suite(Path("suite.yaml")), ["logger=none"], [])
    plan = make_plan(workspace, "v1", ref=None, baseline=None, only=None, seeds=1)
    [note] = run_check(plan, JobRunner(preparer_for(plan), plan.folder()), print).notes
    assert "working tree in moves, variable." in note


def test_a_script_without_a_seed_is_repeated_and_a_fixed_one_is_pointed_out(tmp_path):
    library = Library(tmp_path, SUITE.replace('"{seed}"', "7"))
    record = library.check("v1")
    assert len(library.calls()) == 3 and record["cases"]["toy"]["trials"][0].get("seed") is None
    assert "very same run in toy" in record["notes"][0]


def test_a_submodule_runs_at_the_commit_that_each_release_pins(tmp_path):
    inner = Library(tmp_path / "inner")
    inner.commit()
    library = Library(tmp_path, SUITE.replace("train.py", "vendor/train.py"), package="unused")
    library.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "vendor")
    library.commit("v1")
    library.write("vendor/toylib/__init__.py", "MEAN = 150\n")
    case = library.check("v2", "--baseline", "v1")["cases"]["toy"]
    assert (case["baseline"]["old_scores"], case["scores"]) == (about(100), about(150))
