"""Make sure that jobs have run, here or on Slurm: reuse the finished, attach to the live, and start the rest."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.batch import open_batch
from rlrun.launch.jobs.claim import Seen, claim
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.late_files import await_files
from rlrun.launch.jobs.reuse import is_reusable
from rlrun.launch.jobs.state import FAILED, JobStatus
from rlrun.launch.local.orphans import is_kept, is_orphan, stop_orphans
from rlrun.launch.local.pool import Pool
from rlrun.launch.monitor.cancel import cancel_jobs
from rlrun.launch.monitor.status import Progress, deleted, job_statuses, wait_for
from rlrun.launch.slurm.submit import describe_submission, submit
from rlrun.runs.provenance import usable_cores

logger = logging.getLogger(__name__)


class Interrupted(NoAnswerError):
    """This process was asked to stop."""


def run_jobs(
    jobs: Sequence[Job], *, in_turn: bool = False, retry_failed: bool = True, progress: Progress | None = None
) -> list[JobStatus]:
    """Each job's status, in order, once all have ended. One that can never start is returned as `pending`.

    `in_turn` runs them in order, one at a time, on one machine. A signal stops the local jobs, leaves those on Slurm
    running, and raises `Interrupted`.
    """
    try:
        started = _start(jobs, in_turn, retry_failed, progress)
        statuses = wait_for(_statuses(jobs), progress)
        # A job that another process left unfinished when it died or was interrupted is now this one's to run.
        dropped = [
            job
            for job, status in zip(jobs, statuses, strict=True)
            if status.batch not in started and not status.array and status.state in ("lost", "cancelled")
            if not status.cancel_asked
        ]
        if dropped:
            _start(dropped, in_turn, retry_failed, progress)
            statuses = wait_for(_statuses(jobs), progress)
        for job, status in zip(jobs, statuses, strict=True):
            await_files(status, job.launcher.file_delay_seconds)
    except KeyboardInterrupt:
        raise Interrupted("Stopped waiting. Jobs that are on Slurm carry on; `rlrun cancel` ends them.") from None
    return statuses


def submit_jobs(jobs: Sequence[Job], *, retry_failed: bool = True, progress: Progress | None = None) -> list[JobStatus]:
    """As `run_jobs`, but jobs for Slurm are only submitted."""
    _start(jobs, False, retry_failed, progress)
    return _statuses(jobs)


def describe(jobs: Sequence[Job], *, in_turn: bool = False) -> str:
    """What running `jobs` would ask for: on Slurm, each sbatch script and the GPU hours."""
    on_slurm = [job for job in jobs if job.launcher.name == "slurm"]
    parts = [describe_submission(on_slurm, in_turn)] if on_slurm else []
    if here := [job for job in jobs if job.launcher.name == "local"]:
        parts.append(f"Runs on this machine: {len(here):,}, at most {runs_at_once(here, in_turn)} at once.")
    return "\n".join(parts)


def runs_at_once(jobs: Sequence[Job], in_turn: bool = False) -> int:
    """The most of these that this machine runs at a time."""
    return min(_width(jobs, in_turn), max(1, usable_cores() // min(job.launcher.cpus for job in jobs)))


def _statuses(jobs: Sequence[Job]) -> list[JobStatus]:
    seen = _seen(jobs)
    return [seen[job.folder] or deleted(job.folder) for job in jobs]


def _seen(jobs: Sequence[Job]) -> dict[Path, JobStatus | None]:
    folders = [job.folder for job in jobs]
    return dict(zip(folders, job_statuses(folders), strict=True))


def _start(jobs: Sequence[Job], in_turn: bool, retry_failed: bool, progress: Progress | None) -> set[str]:
    """Submit or run the jobs that need it, and return the batches that they went into."""
    jobs = list({job.folder: job for job in jobs}.values())
    seen = _seen(jobs)
    if orphans := [status for status in seen.values() if status and is_orphan(status)]:
        stop_orphans([status for status in orphans if not is_kept(status)])
        if in_turn:  # its time would suffer from the next job's company
            wait_for(orphans, progress)
        seen = _seen(jobs)
    # A job that can never start with what it asked for gives way to one that asks for something else.
    stuck = [job for job in jobs if (status := seen[job.folder]) and status.patience is not None]
    if replaced := [job.folder for job in stuck if _asks_for_other_resources(job)]:
        seen |= {status.folder: status for status in cancel_jobs(replaced)}
    needed = [job for job in jobs if _needs_running(job, seen[job.folder], retry_failed)]
    batches = set()
    if on_slurm := [job for job in needed if job.launcher.name == "slurm"]:
        batches.add(submit(on_slurm, seen, in_turn))
    if here := [job for job in needed if job.launcher.name == "local"]:
        batches.add(_run_here(here, seen, in_turn, progress))
    return batches


def _asks_for_other_resources(job: Job) -> bool:
    stored = Job.find(job.folder)
    return stored is None or stored.launcher != job.launcher


def _needs_running(job: Job, status: JobStatus | None, retry_failed: bool) -> bool:
    if status and status.state == "finished":
        return not is_reusable(job, status)
    return status is None or status.state in ("lost", "cancelled", *(FAILED if retry_failed else ()))


def _width(jobs: Sequence[Job], in_turn: bool) -> int:
    return 1 if in_turn else min(job.launcher.max_parallel or usable_cores() for job in jobs)


def _run_here(jobs: Sequence[Job], seen: Seen, in_turn: bool, progress: Progress | None) -> str:
    cores = usable_cores()
    asked = _width(jobs, in_turn)
    if min(asked, len(jobs)) > cores:
        logger.warning("launcher.max_parallel is %d, but the cores here allow only %d runs at once.", asked, cores)
    with open_batch([job.folder for job in jobs]) as batch:
        claimed = {job.folder: status for job in jobs if (status := claim(job, seen[job.folder], batch))}
        pool = Pool([job for job in jobs if job.folder in claimed], batch, asked, cores)
        known = {folder: status for folder, status in seen.items() if status} | claimed
        try:
            pool.run(lambda: progress(list((known | pool.latest).values())) if progress else None)
        except OSError as error:
            raise NoAnswerError(f"Cannot keep track of the jobs, so they were stopped: {error}.") from error
    if pool.signals:
        raise Interrupted("Interrupted. The same command, or `rlrun resume`, carries on from here.")
    return str(batch)
