import json
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.config.compose import load_config
from rlrun.config.launcher import LauncherSettings
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import training_job
from rlrun.launch.launcher import run_jobs
from rlrun.launch.monitor.cancel import cancel_runs
from rlrun.launch.monitor.gc import collect_garbage
from rlrun.launch.monitor.listing import find_runs, list_runs
from rlrun.launch.relaunch import adopted_jobs, stored_jobs
from rlrun.launch.snapshot.freeze import take_snapshot
from rlrun.runs.folder import Manifest, Result, RunFolder
from tests.support.cluster import wait_until
from tests.support.jobs import GATED, launcher_process, open_gate, script_jobs, wait_for_start, write_files
from tests.support.program import RLRUN, rlrun


def run_by_hand(path, result=None, overrides=()):
    run = RunFolder(Path(path).absolute())
    write_files(run.path, {"metrics.jsonl": '{"frames": 250}\n{"frames": 5', "checkpoints/policy.safetensors": "p"})
    config = load_config(["train.frames=1000", *overrides]).to_dict()
    run.write_manifest(Manifest(id="id", release="dev", commit=None, dirty=False, case="case", config=config))
    if result:
        run.write_result(result)
    return run


def test_status_tells_runs_apart_and_a_damaged_one_hides_nothing():
    run_by_hand("runs/10 [red]done", Result(status="finished", score=475.5, frames=1000))
    run_by_hand("runs/2 failed", Result(status="failed", error="The loss became NaN"))
    run_by_hand("runs/3 stopped")
    run_by_hand("runs/4 damaged").manifest_file.write_text("{")
    with run_by_hand("runs/deeper/live").locked():
        lines = [" ".join(line.split()) for line in rlrun("status").stdout.splitlines()]
    assert lines[1:3] == [
        "2 failed failed 25% of 1,000 The loss became NaN",
        "3 stopped lost 25% of 1,000 stopped early; `rlrun resume` continues it",
    ]
    assert lines[3].startswith("4 damaged lost") and "not valid JSON" in lines[3]
    assert lines[4:6] == ["10 [red]done finished 100% of 1,000 475.5", "deeper/live running 25% of 1,000"]
    report = json.loads(rlrun("status", "--wait", "--json", expect=1).stdout)
    assert {state: count for state, count in report["counts"].items() if count} == {
        "finished": 1,
        "failed": 1,
        "lost": 3,
    }


def test_status_needs_neither_runs_nor_slow_imports():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "rlrun", "status"], capture_output=True, text=True)
    assert done.returncode == 0 and "no runs" in done.stdout
    assert {"filelock", "hydra", "numpy", "submitit", "torch"}.isdisjoint(done.stderr.split())
    # Some versions of Typer import Pydantic themselves, so this one is checked without the command line.
    script = "import sys, rlrun.report.jobs, rlrun.launch.slurm.states; sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_run_finished_by_hand_overrules_its_failed_job():
    (job,) = script_jobs({"job": "sys.exit(1)"})
    run_jobs([job])
    run_by_hand(job.folder, Result(status="finished", score=1.0))
    assert [run.status.state for run in list_runs(find_runs(Path("runs")))] == ["finished"]


def test_following_a_log_ends_with_its_job():
    (job,) = script_jobs({"job": "print('before')" + GATED + "print('after', end='')"})
    pool = launcher_process([job])
    wait_for_start(job)
    follower = subprocess.Popen([*RLRUN, "logs", "-f", job.folder], stdout=subprocess.PIPE, text=True)
    assert "before\n" in iter(follower.stdout.readline, "")
    open_gate()
    assert (follower.stdout.read(), follower.wait(), pool.wait()) == ("after", 0, 0)


@pytest.mark.parametrize("command", ["status", "logs", "cancel", "resume"])
def test_a_missing_folder_is_named(command):
    assert "nowhere is not a folder" in rlrun(command, "nowhere", expect=2).stderr


def test_cancel_stops_a_run_that_was_started_by_hand_and_not_its_reader():
    run = run_by_hand("runs/run")
    script = """
import sys, time, pathlib
from rlrun.runs.folder import RunFolder
run = RunFolder(pathlib.Path(sys.argv[1]))
with run.log_file.open("a"), run.locked():
    time.sleep(600)
"""
    writer = subprocess.Popen([sys.executable, "-c", script, run.path])
    wait_until(run.in_use)
    with run.log_file.open():
        cancel_runs([run.path])
    assert writer.wait(60) == -15


def test_resuming_a_job_changes_only_what_is_asked():
    run, launcher = run_by_hand("runs/run"), LauncherSettings(name="slurm", partition="gpu", mem_gb=2)
    job = training_job("run", run.path, ["seed=1"], take_snapshot(Path.cwd()), launcher)
    job.save()
    (more_memory,) = stored_jobs([run.path], ["launcher=slurm", "launcher.mem_gb=8"], force=False)
    assert (more_memory.command, more_memory.launcher.partition, more_memory.launcher.mem_gb) == (job.command, "gpu", 8)
    (longer,) = stored_jobs([run.path], ["launcher=local", "train.frames=2000"], force=False)
    assert (longer.launcher.name, longer.snapshot) == ("local", job.snapshot)
    assert longer.command[3:] == ["resume", "--here", str(run.path), "train.frames=2000"]
    with pytest.raises(UsageError, match=r"train\.frames"):
        stored_jobs([run.path], ["train.frame=2000"], force=False)


def test_a_run_started_by_hand_can_move_to_slurm():
    run = run_by_hand("runs/run")
    (job,) = adopted_jobs([run.path], ["launcher=slurm", "launcher.partition=gpu"], force=True)
    assert (job.launcher.partition, job.command[3:]) == ("gpu", ["resume", "--here", "--force", str(run.path)])


def test_gc_keeps_what_unfinished_jobs_records_and_live_commands_need(tmp_path):
    script = """
import pathlib, sys
from rlrun.launch.jobs.job import Job
from rlrun.launch.launcher import run_jobs
from rlrun.launch.snapshot.freeze import take_snapshot
for name, folder, command in [("done", "runs/a", "true"), ("recorded", "runs/b", "true"), ("failed", "far/c", "false")]:
    pathlib.Path("code.py").write_text(name)
    snapshot = take_snapshot(pathlib.Path.cwd())
    run_jobs([Job(name=name, folder=pathlib.Path(folder), command=[command], snapshot=snapshot)])
    print(snapshot.id)
"""
    done, recorded, failed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    write_files(tmp_path, {"releases/v1.json": json.dumps({"code": {"snapshot": recorded}}), "code.py": "held"})
    held = take_snapshot(tmp_path).id

    def stored():
        return {path.name for path in Path("runs/.snapshots").iterdir() if path.is_dir()}

    assert done in rlrun("gc", "--dry-run").stdout and done in stored()
    rlrun("gc")
    assert stored() == {recorded, failed, held}
    assert len(list(Path("runs/.batches").iterdir())) == 1


def test_gc_keeps_the_older_releases_that_a_detached_check_has_frozen():
    older = "0123456789abcdef0123"
    state = json.dumps({"format": 1, "name": "v2/check", "state": "lost"})
    write_files(Path("runs/.snapshots", older), {"snapshot.json": "{}"})
    write_files(Path("runs/driver"), {"job.json": "{}", "job-state.json": state})
    assert [garbage.path.name for garbage in collect_garbage(kept_checkpoints=False, dry_run=True)] == [older]
    write_files(Path("runs/driver"), {"frozen.json": json.dumps({"snapshots": {"ref v1": [older, {}]}})})
    assert collect_garbage(kept_checkpoints=False, dry_run=True) == []


def test_gc_frees_only_the_checkpoints_that_no_run_can_use():
    finished = Result(status="finished", score=1.0)
    runs = [run_by_hand("runs/left over", finished), run_by_hand("runs/kept", finished, ["checkpoint.keep=all"])]
    runs += [run_by_hand("runs/stopped"), run_by_hand("runs/failed", Result(status="failed", error="disk full"))]
    for run in runs:
        write_files(run.checkpoints, {"0001.safetensors": "state"})

    def files_after(**options):
        collect_garbage(dry_run=False, **options)
        return [len(list(run.checkpoints.iterdir())) for run in runs]

    assert files_after(kept_checkpoints=False) == [1, 2, 2, 2]
    assert files_after(kept_checkpoints=True) == [1, 1, 2, 2]
    assert (runs[0].checkpoints / "policy.safetensors").exists()
