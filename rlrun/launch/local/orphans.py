"""Jobs that still run on this machine after their pool was killed."""

import contextlib
import platform
from collections.abc import Sequence
from pathlib import Path

import psutil

from rlrun.launch.jobs.batch import is_held
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus, update_state
from rlrun.launch.local.attempt import end_attempt, own_report
from rlrun.launch.local.keeper import Report
from rlrun.launch.local.writers import stop_writers


def is_orphan(status: JobStatus) -> bool:
    here = status.hardware.get("host") == platform.node() and not status.array
    return status.state == "running" and here and not is_held(Path(status.batch))


def is_kept(status: JobStatus) -> bool:
    """Whether its keeper lives. Without one it has no time limit, and nobody will learn how it ends."""
    return _keeper(status) is not None


def _keeper(status: JobStatus) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        if status.process and (process := psutil.Process(status.process[0])).status() != psutil.STATUS_ZOMBIE:
            return process if abs(process.create_time() - status.process[1]) < 2 else None  # it moves with the clock
    return None


def stop_orphans(statuses: Sequence[JobStatus]) -> None:
    """Have those of `statuses` that are orphans save and stop. A keeper sees to that in its own time."""
    orphans = list(filter(is_orphan, statuses))
    for keeper in filter(None, map(_keeper, orphans)):
        with contextlib.suppress(psutil.Error):
            keeper.terminate()
    stop_writers([status.log for status in orphans if not is_kept(status)])


def record_orphan(folder: Path, report: Report, shared: bool = False) -> None:
    """Store how a job ended, from its keeper, unless the pool did so before it was killed."""
    report = own_report(folder, report) if shared else report

    def ended(status: JobStatus | None) -> JobStatus | None:
        if not (status and status.state == "running" and _keeper(status) == psutil.Process()):
            return None
        cancelled = status.cancel_asked and report.stopped_for == "signal"
        return end_attempt(Job.load(folder), status, report._replace(stopped_for="cancel") if cancelled else report)

    update_state(folder, ended)
