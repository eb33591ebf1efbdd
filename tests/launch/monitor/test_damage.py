import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlrun.cli.commands import resume
from rlrun.config.launcher import LauncherSettings
from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.job import training_job
from rlrun.launch.jobs.state import read_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.monitor.cancel import cancel_runs
from rlrun.launch.monitor.gc import collect_garbage
from rlrun.launch.monitor.listing import find_runs, list_runs
from rlrun.launch.snapshot.freeze import find_snapshot, take_snapshot
from rlrun.runs.folder import Manifest, Result, RunFolder
from tests.support.jobs import (
    GATED,
    commit_files,
    is_alive,
    launcher_process,
    notes,
    open_gate,
    script_jobs,
    states,
    wait_for_start,
    write_files,
)
from tests.support.program import TINY_RUN

DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "not text": lambda content: b"\xff\0" * 50,
    "without its keys": lambda content: b'{"format": 1}',
    "of other types": lambda content: json.dumps(dict.fromkeys(json.loads(content), 1.5) | {"format": 1}).encode(),
}


def damage(file, how="cut short"):
    content = DAMAGE[how](file.read_bytes())
    file.unlink()
    file.write_bytes(content)


def listed():
    return [run.status.state for run in list_runs(find_runs(Path("runs")))]


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_bookkeeping_blocks_no_command(tmp_path, how):
    commit_files(tmp_path, {"train.py": ""})
    jobs = script_jobs(dict.fromkeys("ab", "note('ran')"), LauncherSettings(max_parallel=1), private=True)
    run_jobs(jobs)
    for pattern in ("a/job-state.json", "b/job.json", ".batches/*/batch.json", ".snapshots/*/snapshot.json"):
        (file,) = Path("runs").glob(pattern)
        damage(file, how)
    assert listed() == ["lost", "finished"]
    cancel_runs(find_runs(Path("runs")))
    collect_garbage(kept_checkpoints=False, dry_run=False)
    assert not list(Path("runs/.batches").iterdir())
    assert take_snapshot(tmp_path) == jobs[0].snapshot
    assert [(status.state, status.attempt) for status in run_jobs(jobs)] == [("finished", 2), ("finished", 1)]


@pytest.mark.parametrize("name", ["job-state.json", "job.json"])
def test_a_newer_format_is_refused_and_kept(name):
    (job,) = script_jobs({"job": "sys.exit(1)"})
    run_jobs([job])
    (job.folder / name).write_text(newer := '{"format": 99}')
    with pytest.raises(UsageError, match="has format 99"):
        run_jobs([job])
    assert (job.folder / name).read_text() == newer


def test_a_job_is_run_again_if_its_output_is_no_longer_whole():
    cut, cleared, forgotten = jobs = script_jobs(dict.fromkeys("abc", "print('score 1\\nscore 2')"), private=True)
    run_jobs(jobs)
    os.truncate(cut.folder / "job.log", (cut.folder / "job.log").stat().st_size - 8)
    shutil.rmtree(cleared.folder / "attempt-1")
    (forgotten.folder / "job-state.json").unlink()
    assert [(status.state, status.attempt) for status in run_jobs(jobs)] == [("finished", 2)] * 3


def test_a_pool_restores_the_state_of_a_job_that_it_runs():
    (job,) = script_jobs({"job": GATED})
    pool = launcher_process([job])
    wait_for_start(job)
    damage(job.folder / "job-state.json")
    assert states([job]) == ["running"]
    open_gate()
    assert pool.communicate()[0].split() == ["finished"] and len(notes(job, "started")) == 1


def test_an_orphan_with_a_damaged_state_can_be_cancelled():
    (job,) = script_jobs({"job": GATED})
    pool = launcher_process([job])
    pid = wait_for_start(job)
    os.killpg(pool.pid, signal.SIGKILL)
    pool.wait()
    damage(job.folder / "job-state.json")
    cancel_runs([job.folder])
    assert notes(job, "saved") and not is_alive(pid) and states([job]) == ["lost"]


def test_a_half_deleted_snapshot_is_never_used_and_is_mended_when_taken_again(tmp_path):
    commit_files(tmp_path, {"lib/a.py": "a = 1", "b.py": "b = 2"})
    snapshot = take_snapshot(tmp_path)
    shutil.rmtree(snapshot.code / "lib")
    damage(snapshot.code / "b.py")
    assert find_snapshot(snapshot.id, snapshot.version) is None
    (snapshot.path / "snapshot.json").unlink()
    assert take_snapshot(tmp_path) == snapshot == find_snapshot(snapshot.id, snapshot.version)
    assert [(snapshot.code / name).read_text() for name in ("lib/a.py", "b.py")] == ["a = 1", "b = 2"]


def test_gc_frees_a_snapshot_that_has_lost_its_manifest():
    write_files(Path("runs/.snapshots"), {f"{'0' * 20}/code/a.py": "", ".repository-0": "\0"})
    assert [garbage.kind for garbage in collect_garbage(kept_checkpoints=False, dry_run=False)] == ["snapshot"]


def test_gc_spares_snapshots_while_a_live_job_cannot_say_which_it_needs():
    write_files(Path("runs/.snapshots"), {f"{'0' * 20}/snapshot.json": "{}"})
    write_files(Path("runs/job"), {"job-state.json": "", "job.json": ""})
    script = "import fcntl, sys; fcntl.flock(log := open('runs/job/job.log', 'a'), fcntl.LOCK_EX); print(); input()"
    with subprocess.Popen([sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert collect_garbage(kept_checkpoints=False, dry_run=True) == []
        job.communicate(b"\n")
    assert len(collect_garbage(kept_checkpoints=False, dry_run=True)) == 1


def test_resume_mends_a_snapshot_and_finishes_the_jobs_that_it_can_rebuild(tmp_path):
    commit_files(tmp_path, {"needed.txt": "as committed"})
    jobs = script_jobs(dict.fromkeys("ab", "open(here / '../go'); assert open('needed.txt').read() == 'as committed'"))
    run_jobs(jobs)
    open_gate()
    write_files(tmp_path, {"needed.txt": "edited since"})
    (jobs[0].snapshot.code / "needed.txt").unlink()
    damage(jobs[0].folder / "job.json")
    with pytest.raises(NoAnswerError, match=r"a/job\.json is damaged.*Repeat the command that started"):
        resume.command(Path("runs"))
    assert listed() == ["failed", "finished"]


def stopped_run(path):
    run = RunFolder(path)
    with run.locked():
        write_files(path, {"run.log": "", "metrics.jsonl": "[]\n", "checkpoints/policy.safetensors": "weights"})
        run.write_manifest(Manifest(id="id", release="dev", commit=None, dirty=False, case="case", config={}))
        run.write_result(Result(status="finished", score=1.0))
    return run


@pytest.mark.parametrize("how", DAMAGE)
def test_a_run_with_a_damaged_result_is_unfinished_and_keeps_its_checkpoints(how):
    run = stopped_run(Path("runs/run"))
    damage(run.result_file, how)
    assert run.result() is None and listed() == ["lost"]
    run.set_aside_damage()
    assert [file.name for file in (run.path / "damaged-1").iterdir()] == ["result.json"] and listed() == ["lost"]


def test_only_a_run_of_rlruns_own_is_set_aside():
    write_files(Path("sacred"), {"run.json": '{"status": "COMPLETED"}'})
    RunFolder(Path("sacred")).set_aside_damage()
    assert os.listdir("sacred") == ["run.json"]  # noqa: PTH208


def test_a_finished_run_with_a_damaged_description_is_trained_again_and_nothing_is_deleted(tmp_path):
    job = training_job("run", Path("runs/run"), TINY_RUN, take_snapshot(tmp_path), LauncherSettings())
    run = stopped_run(job.folder)
    job.save()
    write_files(job.folder, {"job-state.json": json.dumps({"format": 1, "name": "run", "state": "finished"})})
    assert run_jobs([job])[0].attempt == 0
    damage(run.manifest_file)
    run_jobs([job])
    assert (read_state(job.folder).state, run.result().frames) == ("finished", 512)
    assert (run.path / "damaged-1/checkpoints/policy.safetensors").read_text() == "weights"
