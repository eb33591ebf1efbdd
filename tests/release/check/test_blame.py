"""A broken set-up, a broken baseline and a broken release are told apart, and healthy scripts are left alone."""

import json

import pytest

from rlrun.release.suite.cases import seed_of
from tests.support.library import SCRIPT, SUITE

COUNTED = "import os\nopen(os.environ['TOY_CALLS'], 'a').write('started\\n')\n"


def test_a_package_that_both_releases_lack_costs_one_run_each_and_blames_neither(project):
    project.write("train.py", f"{COUNTED}import plotting_kit{SCRIPT}")
    project.commit("v1")
    project.set_mean(101)
    record = project.check("v2", "--baseline", "v1", "--seeds", 5, expect=3)
    case = record["cases"]["toy"]
    assert (record["verdict"], case["verdict"], len(project.calls())) == ("incomplete", "incomplete", 2)
    assert "No module named 'plotting_kit'" in case["reason"] and "v1 crashes in the same way" in case["reason"]


@pytest.mark.parametrize("error", ["CUDA out of memory", "No CUDA GPUs are available"])
def test_a_full_or_broken_gpu_fails_no_release(project, error):
    project.write("train.py", f"raise RuntimeError({error!r})")
    case = project.check("v1", expect=3)["cases"]["toy"]
    assert case["verdict"] == "incomplete" and error in case["reason"]


def test_a_recorded_baseline_is_asked_whether_it_still_runs(project):
    project.write("train.py", f"import os\nopen(os.environ.get('DATA', '/nonexistent/data.npz')){SCRIPT}")
    data = {"DATA": str(project.root / "train.py")}
    project.check("v1", env=data)
    assert "v1 crashes in the same way" in project.check("v2", expect=3)["cases"]["toy"]["reason"]
    project.write("toylib/__init__.py", "import plotting_kit")
    case = project.check("v2", env=data, expect=1)["cases"]["toy"]
    assert case["verdict"] == "failed" and "v1 still runs here" in case["reason"] and "install it" in case["reason"]


@pytest.mark.parametrize(("module", "verdict"), [("plotting_kit", "incomplete"), ("toylib.gone", "fail")])
def test_without_a_baseline_only_the_repositorys_own_module_is_its_fault(project, module, verdict):
    project.write("train.py", f"{COUNTED}import {module}")
    assert project.check("v1", expect=None)["verdict"] == verdict
    assert len(project.calls()) == 1


def test_a_constant_score_clears_unchanged_code_but_no_other_without_fresh_seeds(project):
    project.write("train.py", SCRIPT.replace("score * step / 4", "500"))
    project.check("v1")
    assert project.check("v2")["cases"]["toy"]["verdict"] == "identical"
    project.set_mean(99)
    assert project.check("v3", "--budget", 0, expect=3)["cases"]["toy"]["verdict"] == "inconclusive"


# Prints a row at each of the steps that its argument lists for its seed's place, and then does as that says.
ROWS = """
import json, os, sys
place = len(os.listdir(os.environ["PLACES"]))
os.mkdir(f"{os.environ['PLACES']}/{place}")
*steps, ending = json.loads(sys.argv[1])[place]
for step in steps:
    print(f"{step}: {step}")
if os.fork() == 0:
    exec(ending)
    os._exit(0)
os.wait()
"""
WHOLE = [300, 700, 1500, 2400, 3100, 3950, "pass"]


@pytest.mark.parametrize("expected_step", [None, 4000])
@pytest.mark.parametrize(
    ("other", "fails"),
    [
        ([200, 500, 1300, 2200, 3150, "pass"], False),  # in a long last episode
        ([100, 200, 300, 2900, 2950, "print('Killed 3 enemies')"], False),
        ([100, 200, 300, 400, 2900, "pass"], False),
        ([200, 500, 1300, 2200, 3150, "1 / 0"], True),  # a wrapper hides the crash
        ([200, 500, 900, "pass"], True),
    ],
)
def test_a_script_may_log_only_at_the_ends_of_episodes(project, tmp_path, other, fails, expected_step):
    score = {"pattern": r"(?P<step>\d+): (\d+)$", "expected_step": expected_step}
    case = {"command": ["python", "rows.py", json.dumps([WHOLE, other])], "score": score, "seeds": 2}
    project.write("rows.py", ROWS)
    project.write("rlrun-suite.yaml", json.dumps({"cases": {"toy": case}}))
    (tmp_path / "places").mkdir()
    record = project.check("v1", env={"PLACES": str(tmp_path / "places")}, expect=int(fails))
    assert record["cases"]["toy"]["scores"] == [3950, None if fails else other[-2]]


STOPS_WHEN_SOLVED = """
import sys, toylib
for step in range(1, 9):
    score = step * toylib.MEAN + int(sys.argv[1]) % 97 / 50
    print(f"{step}00: {score}")
    if score > 400:
        break
"""


@pytest.mark.parametrize(
    ("gain", "expected_step", "verdict"),
    [(1, 100, "regressed"), (1, None, "regressed"), (200, 100, "pass"), (200, None, "inconclusive")],
)
def test_a_final_step_that_the_code_chose_is_a_result(project, gain, expected_step, verdict):
    score = {"pattern": r"(?P<step>\d+): (\S+)", "expected_step": expected_step}
    case = {"command": ["python", "train.py", "{seed}"], "score": score, "seeds": 3}
    project.write("train.py", STOPS_WHEN_SOLVED)
    project.write("rlrun-suite.yaml", json.dumps({"cases": {"toy": case}}))
    project.check("v1")
    project.set_mean(gain)
    shown = project.run("v2", expect={"regressed": 1, "pass": 0, "inconclusive": 3}[verdict]).stdout
    assert f"toy: {verdict}" in shown and "and those of v1 at 400" in shown


def test_a_moved_script_that_no_longer_stops_early_has_regressed(project):
    score = {"pattern": r"(?P<step>\d+): (\S+)", "expected_step": 100}
    case = {"command": ["python", "train.py", "{seed}"], "score": score, "seeds": 3}
    project.write("train.py", STOPS_WHEN_SOLVED)
    project.write("rlrun-suite.yaml", json.dumps({"cases": {"toy": case}}))
    project.check("v1")
    project.write("fit.py", STOPS_WHEN_SOLVED)
    moved = case | {"command": ["python", "fit.py", "{seed}"], "before": {"v2": {"command": case["command"]}}}
    project.write("rlrun-suite.yaml", json.dumps({"cases": {"toy": moved}}))
    project.set_mean(1)
    assert project.check("v2", expect=1)["cases"]["toy"]["verdict"] == "regressed"


# The second seed stops after its first row if toylib says so. The script exits with 0 all the same.
DIES_QUIETLY = SCRIPT.replace("range(1, 5)", f"range(1, 2 if toylib.DIES and seed == {seed_of('toy', 1)} else 5)")


def test_a_seed_that_stops_early_is_bisected_and_never_becomes_a_baselines_score(project):
    project.write("train.py", DIES_QUIETLY)
    commits = []
    for number, dies in enumerate([False, False, True, True, True]):
        project.write("toylib/__init__.py", f"MEAN = 100\nDIES = {dies}\n# {number}")
        commits.append(project.commit())
    ends = ["--good", commits[0], "--bad", commits[-1]]
    assert (
        json.loads(project.rlrun("bisect", *ends, "--case", "toy", "--json", "logger=none").stdout)["commit"]
        == commits[2]
    )

    project.check("v1", expect=1)
    assert "differ in length too" in project.check("v2", "--baseline", "v1", expect=3)["cases"]["toy"]["reason"]
    project.write("toylib/__init__.py", "MEAN = 101\nDIES = False")
    assert project.check("v2", "--baseline", "v1")["cases"]["toy"]["baseline"]["old_scores"][1] is None


def test_a_traceback_at_the_end_of_every_run_leaves_the_case_unsettled_until_the_suite_names_the_step(project):
    project.write("train.py", SCRIPT + "1 / 0")
    wrapped = SUITE.replace("[python, train.py,", """[sh, -c, 'python train.py "$0" "$1"; echo done',""")
    project.write("rlrun-suite.yaml", wrapped)
    assert "its output ends with: ZeroDivisionError" in project.run("v1", "--strict", expect=3).stdout
    project.write("rlrun-suite.yaml", f"{wrapped}    score: {{expected_step: 400}}\n")
    project.run("v1", "--strict")
