import os
import signal

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.jobs.state import read_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.monitor.cancel import cancel_jobs
from tests.support.cluster import wait_until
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
)

ONE_AT_A_TIME = LauncherSettings(max_parallel=1)


def kill_pool_of(jobs):
    """Run them until the first has started, and return its process id."""
    pool = launcher_process(jobs)
    pid = wait_for_start(jobs[0])
    os.killpg(pool.pid, signal.SIGKILL)
    assert pool.communicate()[0] == ""  # nothing holds its output open
    return pid


def test_the_next_pool_waits_for_an_orphan_and_takes_its_result():
    orphan, waiting = jobs = script_jobs({"orphan": GATED, "waiting": ""}, ONE_AT_A_TIME)
    kill_pool_of(jobs)
    assert states(jobs) == ["running", "lost"]
    successor = launcher_process(jobs)
    wait_until(lambda: states([waiting]) == ["finished"])
    open_gate()
    assert successor.communicate()[0].split() == ["finished", "finished"]
    assert len(notes(orphan, "started")) == 1


@pytest.mark.parametrize(
    ("last_line", "state", "cause"), [("", "finished", ""), ("1 / 0", "failed", "exit code 1: ZeroDivisionError")]
)
def test_an_orphan_that_ends_alone_is_recorded_and_cleared_up_after(tmp_path, monkeypatch, last_line, state, cause):
    monkeypatch.setenv("HF_TOKEN", secret := "x" * 24)
    commit_files(tmp_path, {"old-scores.csv": ""})
    script = f"{GATED}print(os.environ['HF_TOKEN']); open('scores.csv', 'w')\n{last_line}"
    (job,) = script_jobs({"orphan": script}, private=True)
    kill_pool_of([job])
    open_gate()
    wait_until(lambda: states([job]) != ["running"])
    (status,) = run_jobs([job], retry_failed=False)
    assert (status.state, status.attempt) == (state, 1) and status.cause.startswith(cause) and status.seconds > 0
    assert [file.name for file in status.view.iterdir()] == ["scores.csv"] and secret not in status.log.read_text()


def test_an_orphan_keeps_its_time_limit():
    script = GATED.replace("os._exit(3)", "pass")
    (job,) = script_jobs({"orphan": script}, LauncherSettings(timeout_min=0.05, grace_seconds=0.1))
    pid = kill_pool_of([job])
    wait_until(lambda: states([job]) != ["running"])
    status = read_state(job.folder)
    assert (status.state, status.timed_out, status.exit_code, is_alive(pid)) == ("failed", True, -signal.SIGKILL, False)


def test_an_orphan_can_be_cancelled_even_if_it_then_exits_0():
    (job,) = script_jobs({"orphan": GATED.replace("_exit(3)", "_exit(0)")})
    kill_pool_of([job])
    assert [(status.state, status.cause) for status in cancel_jobs([job.folder])] == [("cancelled", "cancelled")]
    assert notes(job, "saved")


def test_an_orphan_whose_keeper_was_killed_too_saves_and_is_taken_over():
    (job,) = script_jobs({"orphan": "if (here / 'saved').exists(): sys.exit()" + GATED}, resumable=True)
    pid = kill_pool_of([job])
    os.kill(keeper := read_state(job.folder).process[0], signal.SIGKILL)
    wait_until(lambda: not is_alive(keeper))
    (status,) = run_jobs([job])
    assert (status.state, status.attempt, is_alive(pid)) == ("finished", 2, False)


def test_a_pool_that_loses_a_keeper_stops_its_job_and_runs_the_next():
    first, _ = jobs = script_jobs({"first": GATED, "second": ""}, ONE_AT_A_TIME)
    pool = launcher_process(jobs)
    pid = wait_for_start(first)
    os.kill(read_state(first.folder).process[0], signal.SIGKILL)
    assert pool.communicate()[0].split() == ["lost", "finished"] and not is_alive(pid)
