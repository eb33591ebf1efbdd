"""Against the replies of real Slurms, which tests/support/record_slurm.py recorded."""

import contextlib
import dataclasses
from pathlib import Path
from types import SimpleNamespace

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.batch import open_batch
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.launcher import submit_jobs
from rlrun.launch.monitor import status as monitor
from rlrun.launch.slurm import client, element
from rlrun.launch.slurm.client import Slurm
from rlrun.launch.slurm.states import ID_FILE, LONG_PATIENCE, SHORT_PATIENCE, look_up, slurm_log
from tests.support.jobs import script_jobs
from tests.support.scripted_slurm import RECORDED, ScriptedSlurm

each_site = pytest.mark.parametrize("replies", RECORDED.values(), ids=RECORDED)
NEWEST = RECORDED["25.11 with accounting"]
STARTED = ("running", "failed", "cancelled", "timed_out", "requeued")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Waiting takes no time."""
    fake = SimpleNamespace(now=0.0, monotonic=lambda: fake.now, sleep=lambda s: setattr(fake, "now", fake.now + s))
    for module in (client, monitor):
        monkeypatch.setattr(module, "time", fake)
    return fake


def as_last_written(replies, logs=False):
    """The recorded jobs, none of which has written how it ended."""
    slurm = Slurm.here()
    with open_batch([], **dataclasses.replace(slurm, accounting=slurm.site().accounting).for_batch()) as batch:
        for name, slurm_id in replies["ids"].items():
            (batch / name).mkdir()
            (batch / name / ID_FILE).write_text(slurm_id + "_%a" * (name == "throttled"))
            if logs and name in replies["logs"]:
                slurm_log(batch / name, slurm_id).write_text(replies["logs"][name])
    job = JobStatus(folder=Path(), name="", state="pending", batch=str(batch))
    return [
        job.but(folder=Path(name), array=name, element=2 * (name == "throttled"))
        .but(state="running" if name in STARTED else "pending")
        for name in replies["ids"]
    ]  # fmt: skip


def found(stored):
    return {status.array: (status.state, status.patience) for status in look_up(stored)}


@each_site
def test_each_job_gets_its_state_from_one_question_about_the_users_own_jobs(replies, monkeypatch):
    slurm = ScriptedSlurm(monkeypatch, replies)
    assert Slurm.here().site() == (50, "sacct" in replies)
    assert found(as_last_written(replies)) == {
        "running": ("running", None),
        "failed": ("lost", None),
        "cancelled": ("cancelled", None),
        "timed_out": ("failed", None),
        "requeued": ("pending", None),
        "throttled": ("pending", None),
        "held": ("pending", LONG_PATIENCE),
        "too_long": ("pending", SHORT_PATIENCE),
        "waiting": ("pending", None),
    }
    (question,) = slurm.calls("squeue")
    assert " --user=" in question and not slurm.calls("sacct")
    assert Slurm().queue(["failed"])["failed", 0].exit_code == 99


@each_site
@pytest.mark.parametrize("database_answers", [True, False])
def test_jobs_that_the_queue_has_forgotten_are_known_from_sacct_or_their_logs(replies, database_answers, monkeypatch):
    slurm, accounting = ScriptedSlurm(monkeypatch, replies | {"squeue": ""}), "sacct" in replies
    slurm.fail("sacct", "sacct: error: Problem talking to the database: Connection timed out", not database_answers)
    states = found(as_last_written(replies, logs=not (accounting and database_answers)))
    assert [states[name][0] for name in ("cancelled", "timed_out", "running")] == ["cancelled", "failed", "lost"]
    assert len(slurm.calls("sacct")) == accounting


@each_site
def test_a_controller_that_times_out_ends_no_job(replies, monkeypatch):
    slurm = ScriptedSlurm(monkeypatch, replies)
    stored = as_last_written(replies)
    slurm.fail("squeue", replies["timeout"])
    assert found(stored) == {it.array: (it.state, LONG_PATIENCE) for it in stored}


@each_site
def test_a_requeue_sits_out_timeouts_and_is_not_repeated_once_it_has_worked(replies, monkeypatch):
    slurm = ScriptedSlurm(monkeypatch, replies)
    for name, requests in [("requeued", 0), ("running", 2)]:
        slurm.fail("squeue", replies["timeout"], 3)
        slurm.fail("scontrol", replies["timeout"])
        element.requeue(SimpleNamespace(array_folder=Path(name), index=0), replies["ids"][name])
        assert len(slurm.calls("scontrol requeue")) == requests


def submitted():
    with submit_jobs(script_jobs({"job": ""}, LauncherSettings(name="slurm"))) as submission:
        return next(iter(submission.statuses.values()))


@pytest.mark.parametrize("timeouts", [2, 100])
def test_a_submission_that_times_out_is_cancelled_in_case_it_arrived_and_is_repeated(monkeypatch, timeouts):
    slurm = ScriptedSlurm(monkeypatch, NEWEST | {"sbatch": "Submitted batch job 41\n"})
    slurm.fail(
        "sbatch", "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation", timeouts
    )
    with pytest.raises(NoAnswerError, match="does not answer") if timeouts > 2 else contextlib.nullcontext():
        assert submitted().slurm_id == "41"
    assert 3 <= len(slurm.calls("sbatch")) <= 6
    assert len(slurm.calls("scancel --quiet --user")) == min(timeouts, len(slurm.calls("sbatch")))


def test_a_later_shell_asks_the_cluster_that_the_jobs_went_to(monkeypatch):
    slurm = ScriptedSlurm(monkeypatch, NEWEST | {"squeue": ""})
    monkeypatch.setenv("SLURM_CLUSTERS", "north")
    stored = as_last_written(NEWEST)
    monkeypatch.setenv("SLURM_CLUSTERS", "north,south")
    look_up(stored)
    assert slurm.calls("squeue")[0].endswith("@north") and "--clusters=north " in slurm.calls("sacct")[0]
    with pytest.raises(UsageError, match="one cluster"):
        submitted()


def test_an_hour_of_waiting_asks_the_controller_about_twice_a_minute(monkeypatch, clock):
    slurm = ScriptedSlurm(monkeypatch, NEWEST | {"sbatch": "Submitted batch job 41\n"})
    status = submitted()
    slurm.reply("squeue", f"{status.array}|41|PENDING|0:0|N/A|Priority|\n")

    def progress(statuses):
        if clock.now > 3600:
            slurm.reply("squeue", f"{status.array}|41|CANCELLED|0:0|0|None|\n")

    assert monitor.wait_for([status.but(state="pending")], progress)[0].state == "cancelled"
    assert 60 < len(slurm.calls("squeue")) < 135
