"""Claim jobs for this process's own pool, at any time while it runs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.batch import open_batch
from rlrun.launch.jobs.claim import Seen, claim
from rlrun.launch.jobs.group import chains
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.local.gpus import runs_per_gpu, visible_gpus
from rlrun.launch.local.pool import Pool
from rlrun.runs.provenance import usable_cores

logger = logging.getLogger(__name__)


class Interrupted(NoAnswerError):
    """This process was asked to stop."""


class LocalPool(Pool):
    def __init__(self, latest: dict[Path, JobStatus]) -> None:
        super().__init__(usable_cores(), usable_cores())
        self.latest = latest
        self._held: dict[str, ExitStack] = {}  # by batch

    @contextmanager
    def opened(self) -> Iterator[Self]:
        try:
            with super().opened():
                yield self
        except OSError as error:
            raise NoAnswerError(f"Cannot keep track of the jobs, so they were stopped: {error}.") from error
        finally:
            for lock in self._held.values():
                lock.close()
        if self.signals:
            raise Interrupted("Interrupted. The same command, or `rlrun resume`, carries on from here.")

    def submit(self, jobs: Sequence[Job], seen: Seen, serial: bool) -> str:
        """Queue those of `jobs` that no other process claims first, and start what fits. Returns their batch."""
        width = 1 if serial else _width(jobs)
        if min(width, len(jobs)) > self.cores:
            message = "launcher.max_parallel is %d, but the cores here allow only %d runs at once."
            logger.warning(message, width, self.cores)
        if 0 < (slots := _gpu_slots(jobs)) < min(width, self.cores, len(jobs)) and not jobs[0].launcher.runs_per_gpu:
            logger.info("The GPUs take %d runs at once (launcher.runs_per_gpu). launcher.gpus=0 uses none.", slots)
        self.width = min(self.width, width)
        for spent in self._held.keys() - self.claims.values():  # a long search would run out of open files
            self._held.pop(spent).close()
        lock = ExitStack()
        batch = lock.enter_context(open_batch([job.folder for job in jobs]))
        self._held[str(batch)] = lock
        claimed = {}
        for job in jobs:
            if not self.signals and (status := claim(job, seen[job.folder], batch)):
                claimed[job.folder] = status
        self.latest |= claimed
        self.add([job for chain in chains(jobs, serial) for job in chain if job.folder in claimed], batch)
        while self.start_next():
            pass
        return str(batch)


def runs_at_once(jobs: Sequence[Job]) -> int:
    """The most of these that this machine runs at a time."""
    most = min(_width(jobs), max(1, usable_cores() // min(job.launcher.cpus for job in jobs)))
    return min(most, _gpu_slots(jobs) or most)


def _gpu_slots(jobs: Sequence[Job]) -> int:
    """How many of these fit this machine's GPUs. 0 if there are none, or some job needs none."""
    if any(job.device == "cpu" or not job.launcher.gpus for job in jobs):
        return 0
    return max(len(visible_gpus()) * runs_per_gpu(job) // job.launcher.gpus for job in jobs)


def _width(jobs: Sequence[Job]) -> int:
    return min(job.launcher.max_parallel or usable_cores() for job in jobs)
