"""Cancel jobs from any shell. A running job is asked to save first."""

import contextlib
import platform
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import psutil

from rlrun.launch.batch import is_held, read_batch
from rlrun.launch.listing import list_runs
from rlrun.launch.slurm.client import Slurm
from rlrun.launch.state import JobStatus, read_state, update_state
from rlrun.launch.survey import survey, wait_for
from rlrun.runs.folder import RunFolder

_SECONDS_TO_SAVE = 90


def cancel_runs(folders: Sequence[Path]) -> None:
    """Cancel the jobs among `folders`, and stop the runs that were started by hand on this machine."""
    statuses = [run.status for run in list_runs(folders) if run.status.live]
    cancel_jobs([status.folder for status in statuses if status.batch])
    if logs := {str(RunFolder(status.folder.resolve()).log_file) for status in statuses if not status.batch}:
        writers = [process for process in psutil.process_iter() if _appends_to(process, logs)]
        for process in writers:
            with contextlib.suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while writers and time.monotonic() < deadline and any(RunFolder(s.folder).in_use() for s in statuses):
            time.sleep(0.1)


def _appends_to(process: psutil.Process, files: set[str]) -> bool:
    try:
        return any(file.path in files and getattr(file, "mode", "") == "a" for file in process.open_files())
    except psutil.Error:
        return False


def cancel_jobs(folders: Sequence[Path]) -> list[JobStatus]:
    """Cancel the live jobs among `folders`, and return their states once they have stopped."""
    live = [status for status in survey(folders) if status and status.live]
    # Pending ones first, so that none starts in the place of one that was just stopped.
    for status in sorted(live, key=lambda status: status.state == "running"):
        update_state(status.folder, _ask)
    on_slurm: dict[str, list[JobStatus]] = defaultdict(list)
    for status in live:
        if status.slurm_id:
            on_slurm[status.batch].append(status)
        elif status.process and not is_held(Path(status.batch)) and status.hardware.get("host") == platform.node():
            _stop_orphan(*status.process)
    for batch, statuses in on_slurm.items():
        _cancel_elements(Path(batch), statuses)
    return wait_for([status for status in survey([status.folder for status in live]) if status])


def _ask(status: JobStatus | None) -> JobStatus | None:
    if status is None or not status.live:
        return None
    asked = status.but(cancel_asked=True)  # its pool sees this within a second
    return asked.but(state="cancelled", cause="cancelled") if status.state == "pending" else asked


def _cancel_elements(batch: Path, cancelled: Sequence[JobStatus]) -> None:
    """End the Slurm jobs that have nothing else left to run."""
    about = read_batch(batch)
    members = filter(None, (read_state(Path(folder)) for folder in about.get("jobs", [])))
    needed = {(member.array, member.element) for member in members if member.live and not member.cancel_asked}
    ids = {status.slurm_id for status in cancelled if (status.array, status.element) not in needed}
    Slurm(about.get("slurm_conf")).cancel(sorted(ids))


def _stop_orphan(pid: int, started: float) -> None:
    """Stop a job whose pool was killed."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < 2:  # a start time moves a little with the clock
            family = [process, *process.children(recursive=True)]
            process.terminate()
            psutil.wait_procs([process], timeout=_SECONDS_TO_SAVE)
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.kill()
