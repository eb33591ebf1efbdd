"""Which runs are started, in what order, and which are used again."""

import json

import pytest

from rlrun.launch.slurm.plan import plan
from rlrun.release.suite.load import load_suite
from rlrun.release.trials.prepare import Preparer
from rlrun.release.trials.runner import JobRunner
from rlrun.release.trials.workspace import open_workspace
from rlrun.release.verdict.protocol import Request
from tests.support.library import SCRIPT, SUITE


def test_interleaved_runs_keep_their_order_and_serve_no_other_sequence(project, monkeypatch):
    project.commit("v0.1")
    project.set_mean(101)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TOY_CALLS", project.environ["TOY_CALLS"])
    workspace = open_workspace(load_suite(project.root / "rlrun-suite.yaml"), ["logger=none"], [])
    runner = JobRunner(Preparer(workspace), project.root / "runs/checks/toy")
    old, new = workspace.freeze("v0.1", "v0.1"), workspace.freeze("v0.2", None)
    trials = runner.run_interleaved([Request(it, "toy", index) for index, it in enumerate([old, new, new, old])])
    assert all(trial.seconds and trial.machine for trial in trials)
    runner.run_interleaved([Request(old, "toy", 0), Request(new, "toy", 5)])
    assert [call.split()[0] for call in project.calls()] == ["100", "101", "101", "100", "100", "101"]


def test_a_crash_of_the_first_seed_alone_stops_no_other(project, tmp_path):
    project.write(
        "train.py", f"import os\nif not os.path.isdir('{tmp_path}/x'): os.mkdir('{tmp_path}/x'); 1 / 0{SCRIPT}"
    )
    assert [score is None for score in project.check("v1", expect=1)["cases"]["toy"]["scores"]] == [True, False, False]


@pytest.mark.parametrize("ending", ["1 / 0", "raise SystemExit(0)"])
def test_a_run_without_a_score_is_tried_again_and_the_record_keeps_the_crash(project, ending):
    project.write("train.py", f"import os\nif os.environ.get('FLAKY'): {ending}{SCRIPT}")
    project.check("v1")
    project.check("v2", "--baseline", "v1", "--seeds", 1, "--no-record", env={"FLAKY": "1"}, expect=3)
    states = [json.loads(it.read_text())["state"] for it in project.root.glob("runs/checks/v2-*/v2/*/*/job-state.json")]
    assert states == ["failed"]
    shown = project.run("v2").stdout
    [cause] = project.record("v2")["cases"]["toy"]["trials"][0]["crashes"]
    assert ("ZeroDivisionError" if "/" in ending else "No file matches") in cause
    assert "1 earlier attempt crashed" in shown and "v2: pass, with 1 case run again after a crash" in shown


def test_a_score_that_the_suite_named_wrongly_is_read_again_without_a_run(project):
    project.commit("v1")
    project.write("rlrun-suite.yaml", f"{SUITE}    score: {{key: reward}}\n")
    project.check("v1", "--seeds", 2, expect=1)
    project.write("rlrun-suite.yaml", SUITE)
    case = project.check("v1", "--seeds", 2)["cases"]["toy"]
    assert len(project.calls()) == 2 and not any("crashes" in trial for trial in case["trials"])


def test_a_train_case_asks_for_what_a_sweep_would_and_timed_runs_are_one_job_a_case(project, monkeypatch):
    project.write("rlrun-suite.yaml", "cases: {a: {train: [env.workers=8]}, b: {train: [algo=a2c]}}")
    project.commit("v1")
    monkeypatch.chdir(project.root)
    overrides = ["logger=none", "launcher=slurm", "launcher.cpu_partition=cpus", "launcher.runs_per_gpu=4"]
    workspace = open_workspace(load_suite(project.root / "rlrun-suite.yaml"), overrides, [])
    release, submitted = workspace.freeze("v1", "v1"), []

    def note(jobs, serial, **options):
        submitted.extend(plan(jobs, 100, serial))
        raise KeyboardInterrupt

    monkeypatch.setattr("rlrun.release.trials.runner.run_jobs", note)
    with pytest.raises(KeyboardInterrupt):
        JobRunner(Preparer(workspace), project.root / "runs/checks/toy").run_interleaved(
            [Request(release, case, index) for case in "ab" for index in range(3)]
        )
    asked = [
        (it.launcher.cpus, it.launcher.gpus, it.launcher.partition, it.width, *map(len, it.elements))
        for it in submitted
    ]
    assert asked == [(8, 0, "cpus", 1, 3), (2, 0, "cpus", 1, 3)]
