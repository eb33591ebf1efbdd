"""Cancel jobs from any shell. A running job is asked to save first."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.launch.jobs.batch import read_batch
from rlrun.launch.jobs.state import JobStatus, read_state, update_state
from rlrun.launch.local.orphans import stop_orphans
from rlrun.launch.local.writers import ask_writers, stop_writers
from rlrun.launch.monitor.listing import list_runs
from rlrun.launch.monitor.status import job_statuses, wait_for
from rlrun.launch.slurm.client import Slurm
from rlrun.runs.folder import RunFolder


def cancel_runs(folders: Sequence[Path]) -> None:
    """Cancel the jobs among `folders`, and stop the runs that were started by hand on this machine."""
    statuses = [run.status for run in list_runs(folders) if run.status.live]
    cancel_jobs([status.folder for status in statuses if status.batch])
    by_hand = [RunFolder(status.folder) for status in statuses if not status.batch]
    ask_writers([run.log_file for run in by_hand])  # never killed, since the process may be someone's notebook


def cancel_jobs(folders: Sequence[Path]) -> list[JobStatus]:
    """Cancel the live jobs among `folders`, and return their states once they have stopped."""
    now = filter(None, job_statuses(request_cancel(folders)))
    return wait_for([status.but(patience=0) if status.damaged else status for status in now])  # it runs elsewhere


def request_cancel(folders: Sequence[Path]) -> list[Path]:
    """Ask the live jobs among `folders` to stop, and return their folders."""
    live = [status for status in job_statuses(folders) if status and status.live]
    # Pending ones first, so that none starts in the place of one that was just stopped.
    for status in sorted(live, key=lambda status: status.state == "running"):
        update_state(status.folder, _ask)
    stop_orphans(live)
    stop_writers([status.log for status in live if status.damaged])
    for batch in {status.batch for status in live if status.slurm_id}:
        _cancel_elements(Path(batch), [status for status in live if status.slurm_id and status.batch == batch])
    return [status.folder for status in live]


def _ask(status: JobStatus | None) -> JobStatus | None:
    if status is None or not status.live or status.damaged:
        return None
    asked = status.but(cancel_asked=True)  # its pool sees this within a second
    return asked.but(state="cancelled", cause="cancelled") if status.state == "pending" else asked


def _cancel_elements(batch: Path, cancelled: Sequence[JobStatus]) -> None:
    """End the Slurm jobs that have nothing else left to run."""
    about = read_batch(batch)
    members = filter(None, (read_state(Path(folder)) for folder in about.get("jobs", [])))
    needed = {(member.array, member.element) for member in members if member.live and not member.cancel_asked}
    ids = {status.slurm_id for status in cancelled if (status.array, status.element) not in needed}
    Slurm.of_batch(about).cancel(sorted(ids))
