import dataclasses
import os
import signal
from pathlib import Path

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import OUT, VIEW, Job
from rlrun.launch.launcher import run_jobs
from rlrun.launch.monitor.cancel import cancel_jobs
from tests.support.jobs import (
    GATED,
    attempt_output,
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

# Records when it holds which threads and GPUs. It stays until `together` jobs have started, so that they overlap.
OCCUPANT = """
def report(sign):
    threads, gpus = os.environ["OMP_NUM_THREADS"], os.environ.get("CUDA_VISIBLE_DEVICES")
    note("../events", f"{{sign}}{{threads}} {{gpus}} {{here.name}}")
report("+")
while (here / "../events").read_text().count("+") < {together}:
    time.sleep(0.01)
report("-")
"""


def events():
    return [line.split() for line in Path("runs/events").read_text().splitlines()]


def peak_threads(gpu=None):
    changes = [int(threads) for threads, used, _ in events() if gpu in (None, used)]
    return max(sum(changes[: count + 1]) for count in range(len(changes)))


def test_one_failure_does_not_stop_the_rest_and_each_has_its_cause():
    scripts = {"raises": "1 / 0", "fine": "", "crashes": "os.abort()", "memory": "bytearray(1 << 60)"}
    jobs = script_jobs(scripts)
    jobs.append(dataclasses.replace(jobs[0], folder=Path("runs/absent"), command=["no-such-program"]))
    raises, fine, crashes, memory, absent = run_jobs(jobs)
    assert (raises.state, raises.cause) == ("failed", "exit code 1: ZeroDivisionError: division by zero")
    assert (fine.state, fine.exit_code) == ("finished", 0)
    assert fine.seconds > 0 and fine.hardware["cpu"]
    assert (crashes.state, crashes.exit_code) == ("failed", -signal.SIGABRT)
    assert memory.state == "out_of_memory"
    assert absent.state == "failed" and "no-such-program" in absent.cause


def test_finished_jobs_are_reused_and_failed_ones_are_tried_again():
    jobs = script_jobs({"fine": "note('ran')", "fails": "note('ran'); sys.exit(1)"})
    run_jobs(jobs)
    run_jobs(jobs)
    run_jobs(jobs, retry_failed=False)
    assert [len(notes(job, "ran")) for job in jobs] == [1, 2]


def test_processes_that_ask_at_once_run_each_job_once():
    jobs = script_jobs({f"job{index}": "note('ran')" for index in range(12)})
    askers = [launcher_process(jobs) for _ in range(3)]
    assert [asker.communicate()[0].split() for asker in askers] == [["finished"] * 12] * 3
    assert [len(notes(job, "ran")) for job in jobs] == [1] * 12


@pytest.mark.parametrize(
    ("settings", "together", "threads"),
    [({}, 4, 4), ({"max_parallel": 2}, 2, 2), ({"max_parallel": 50}, 4, 4), ({"cpus": 3}, 1, 3), ({"cpus": 9}, 1, 4)],
)
def test_threads_in_use_never_exceed_the_cores(four_cores, settings, together, threads):
    scripts = {f"job{index}": OCCUPANT.format(together=together) for index in range(6)}
    run_jobs(script_jobs(scripts, LauncherSettings(**settings)))
    assert peak_threads() == threads


@pytest.mark.parametrize(("runs_per_gpu", "each"), [(None, 2), (1, 1)])
def test_runs_are_spread_over_the_visible_gpus(four_cores, monkeypatch, runs_per_gpu, each):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    scripts = {f"job{index}": OCCUPANT.format(together=2 * each) for index in range(4)}
    run_jobs(script_jobs(scripts, LauncherSettings(runs_per_gpu=runs_per_gpu)))
    assert (peak_threads("3"), peak_threads("5")) == (each, each)


def test_serial_jobs_run_alone_and_in_order(four_cores):
    run_jobs(script_jobs(dict.fromkeys("cab", OCCUPANT.format(together=1))), serial=True)
    assert "".join(name for *_, name in events()) == "ccaabb"


def test_each_private_attempt_starts_from_a_clean_copy_and_keeps_only_what_it_wrote(tmp_path):
    commit_files(tmp_path, {"data.txt": "clean", "untouched/file.txt": ""})
    script = """
    print(open("data.txt").read(), os.listdir(sys.argv[2]), os.getcwd() == sys.argv[3], sys.argv[4])
    open("data.txt", "w").write("dirty")
    open(sys.argv[2] + "/score", "w")
    sys.exit(1)
    """
    (job,) = script_jobs({"job": script}, private=True, arguments=[OUT, VIEW, "${out}"])
    (first,), (second,) = run_jobs([job]), run_jobs([job])
    assert attempt_output(second) == "clean [] True ${out}\n"
    assert first.out != second.out and (first.out / "score").exists()
    assert [file.name for file in second.view.rglob("*")] == ["data.txt"]
    assert (job.snapshot.code / "data.txt").read_text() == "clean"


def test_prepended_entries_come_before_the_inherited_ones():
    (status,) = run_jobs(script_jobs({"job": "print(os.environ['PATH'])"}, prepend={"PATH": "/first"}))
    assert attempt_output(status) == f"/first:{os.environ['PATH']}\n"


def test_a_job_that_ignores_its_time_limit_is_killed():
    jobs = script_jobs({"job": ""}, LauncherSettings(timeout_min=0.01, grace_seconds=0.2))
    (status,) = run_jobs([dataclasses.replace(jobs[0], command=["sh", "-c", "trap '' TERM; sleep 600"])])
    assert (status.state, status.timed_out, status.exit_code) == ("failed", True, -signal.SIGKILL)


# A child in the job's session, one in its own, and a daemon that has neither its parent, its variables nor its output.
DESERTERS = """
import subprocess
note("child", subprocess.Popen(["sleep", "600"]).pid)
note("child", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
daemon = "env -i /bin/sleep 600 >/dev/null 2>&1 & echo $!"
note("child", int(subprocess.check_output(daemon, shell=True, start_new_session=True)))
"""


@pytest.mark.parametrize("last_line", ["", "os.abort()"])
def test_what_a_job_leaves_running_is_ended_and_nothing_of_its_neighbours(four_cores, last_line):
    waits = "wait_for(here / '../stays/started')\n"
    leaves, stays = script_jobs({"leaves": DESERTERS + waits + last_line, "stays": DESERTERS + GATED})
    left_alive = []

    def look(statuses):
        if not statuses[0].live and not left_alive:
            left_alive.extend([is_alive(int(pid)) for pid in notes(job, "child")] for job in (leaves, stays))
            open_gate()

    run_jobs([leaves, stays], progress=look)
    assert left_alive == [[False] * 3, [True] * 3]
    assert not any(is_alive(int(pid)) for pid in notes(stays, "child"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_lets_runs_save_and_leaves_no_process(number):
    detached = "import subprocess; note('child', subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    jobs = script_jobs({"first": detached + GATED, "second": GATED}, ONE_AT_A_TIME, resumable=True)
    pool = launcher_process(jobs, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    pid = wait_for_start(jobs[0])
    os.killpg(pool.pid, number)
    assert pool.wait(60) == 3
    assert notes(jobs[0], "saved") and not notes(jobs[1], "started")
    assert not is_alive(pid) and not is_alive(int(notes(jobs[0], "child")[0]))
    assert states(jobs) == ["cancelled", "cancelled"]
    open_gate()
    assert [status.state for status in run_jobs(jobs)] == ["finished", "finished"]


def test_a_script_that_exits_0_on_a_signal_has_not_finished():
    (job,) = script_jobs({"job": GATED.replace("_exit(3)", "_exit(0)")})
    pool = launcher_process([job])
    wait_for_start(job)
    (status,) = cancel_jobs([job.folder])
    assert (status.state, status.exit_code, status.signalled) == ("cancelled", 0, True)
    assert pool.communicate()[0].split() == ["cancelled"]


def test_cancelling_some_jobs_leaves_the_pool_running_the_others():
    jobs = script_jobs({"running": GATED, "pending": GATED, "other": ""}, ONE_AT_A_TIME, resumable=True)
    pool = launcher_process(jobs)
    wait_for_start(jobs[0])
    assert states(jobs) == ["running", "pending", "pending"]
    cancel_jobs([job.folder for job in jobs[:2]])
    assert pool.communicate()[0].split() == ["cancelled", "cancelled", "finished"]
    assert notes(jobs[0], "saved") and not notes(jobs[1], "started")


def test_credentials_reach_the_command_and_no_file(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    inherited, argument, variable = (letter * 24 for letter in "xyz")
    monkeypatch.setenv("WANDB_API_KEY", inherited)
    script = """
    given = [os.environ["WANDB_API_KEY"], sys.argv[3], os.environ["HF_TOKEN"]]
    note("initials", "".join(text[0] for text in given))
    raise ValueError(given)
    """
    (job,) = script_jobs({"job": script}, arguments=["--token", argument], variables={"HF_TOKEN": variable})
    run_jobs([job])
    assert notes(job, "initials") == ["xyz"]
    stored = b"".join(file.read_bytes() for file in Path("runs").rglob("*") if file.is_file())
    assert [secret for secret in (inherited, argument, variable) if secret.encode() in stored] == []
    assert Job.load(job.folder) == job
    os.environ.clear()
    with pytest.raises(UsageError, match="never stored"):
        Job.load(job.folder)


def test_a_credential_in_a_setup_line_is_refused_without_repeating_it():
    assert script_jobs({"job": ""}, LauncherSettings(setup=("export WANDB_API_KEY=$(cat ~/key)",)))
    with pytest.raises(UsageError, match=r"WANDB_API_KEY=\*\*\*\n"):
        script_jobs({"job": ""}, LauncherSettings(setup=("export WANDB_API_KEY=abc123",)))
