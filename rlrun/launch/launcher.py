"""Make sure that jobs have run, here or on Slurm: reuse the finished, attach to the live, and start the rest."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlrun.errors import NoAnswerError
from rlrun.launch.batch import open_batch
from rlrun.launch.claim import claim
from rlrun.launch.job import Job
from rlrun.launch.pool import Pool
from rlrun.launch.state import FAILED, JobStatus
from rlrun.launch.survey import Progress, survey, wait_for
from rlrun.runs.provenance import usable_cores

logger = logging.getLogger(__name__)

Seen = Mapping[Path, JobStatus | None]


def run_jobs(
    jobs: Sequence[Job], *, in_turn: bool = False, retry_failed: bool = True, progress: Progress | None = None
) -> list[JobStatus]:
    """Each job's status, in order, once all have ended. One that can never start is returned as `pending`.

    `in_turn` runs them in order, one at a time, on one machine. A signal stops the local jobs, leaves those on Slurm
    running, and raises `NoAnswerError`.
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
    except KeyboardInterrupt:
        raise NoAnswerError("Stopped waiting. Jobs that are on Slurm carry on; `rlrun cancel` ends them.") from None
    return statuses


def submit_jobs(jobs: Sequence[Job], *, retry_failed: bool = True, progress: Progress | None = None) -> list[JobStatus]:
    """As `run_jobs`, but jobs for Slurm are only submitted."""
    _start(jobs, False, retry_failed, progress)
    return _statuses(jobs)


def _statuses(jobs: Sequence[Job]) -> list[JobStatus]:
    return [
        status or JobStatus(folder=job.folder, name=job.name, state="lost", cause="its folder was deleted")
        for job, status in zip(jobs, survey([job.folder for job in jobs]), strict=True)
    ]


def _start(jobs: Sequence[Job], in_turn: bool, retry_failed: bool, progress: Progress | None) -> set[str]:
    """Submit or run the jobs that need it, and return the batches that they went into."""
    jobs = list({job.folder: job for job in jobs}.values())
    seen = dict(zip([job.folder for job in jobs], survey([job.folder for job in jobs]), strict=True))
    needed = [job for job in jobs if _needs_running(seen[job.folder], retry_failed)]
    batches = set()
    if here := [job for job in needed if job.launcher.name == "local"]:
        batches.add(_run_here(here, seen, in_turn, progress))
    return batches


def _needs_running(status: JobStatus | None, retry_failed: bool) -> bool:
    return status is None or status.state in ("lost", "cancelled", *(FAILED if retry_failed else ()))


def _run_here(jobs: Sequence[Job], seen: Seen, in_turn: bool, progress: Progress | None) -> str:
    cores = usable_cores()
    asked = 1 if in_turn else min(job.launcher.max_parallel or cores for job in jobs)
    if min(asked, len(jobs)) > cores:
        logger.warning("launcher.max_parallel is %d, but the cores here allow only %d runs at once.", asked, cores)
    with open_batch([job.folder for job in jobs]) as batch:
        claimed = {job.folder: status for job in jobs if (status := claim(job, seen[job.folder], batch))}
        pool = Pool([job for job in jobs if job.folder in claimed], batch, asked, cores)
        known = {folder: status for folder, status in seen.items() if status} | claimed
        pool.run(lambda: progress(list((known | pool.latest).values())) if progress else None)
    if pool.signals:
        raise NoAnswerError("Interrupted. The same command, or `rlrun resume`, carries on from here.")
    return str(batch)
