"""Make sure that jobs have run, here or on Slurm: reuse the finished, attach to the live, and start the rest."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from rlrun.launch.jobs.claim import Seen
from rlrun.launch.jobs.group import processes
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.late_files import await_files
from rlrun.launch.jobs.reuse import needs_running
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.local.orphans import is_kept, is_orphan, stop_orphans
from rlrun.launch.local.submit import Interrupted, LocalPool, runs_at_once
from rlrun.launch.monitor.cancel import cancel_jobs, request_cancel
from rlrun.launch.monitor.status import Patience, Progress, deleted, job_statuses, wait_for
from rlrun.launch.slurm import submit as slurm

Display = Callable[[], AbstractContextManager[Progress | None]]  # shows the jobs of one batch while it runs


def run_jobs(
    jobs: Sequence[Job], *, serial: bool = False, retry_failed: bool = True, progress: Progress | None = None
) -> list[JobStatus]:
    """Each job's status, in order, once all have ended. One that can never start is returned as `pending`."""
    try:
        with submit_jobs(jobs, serial=serial, retry_failed=retry_failed, progress=progress) as submission:
            submission.wait()
    except KeyboardInterrupt:
        raise Interrupted("Stopped waiting. Jobs that are on Slurm carry on; `rlrun cancel` ends them.") from None
    return [submission.statuses[job.folder] for job in jobs]


@contextmanager
def submit_jobs(
    jobs: Sequence[Job], *, serial: bool = False, retry_failed: bool = True, progress: Progress | None = None
) -> Iterator["Submission"]:
    """Start jobs without waiting for them. `serial` runs them in order, one at a time, on one machine.

    Jobs on Slurm outlive the block. Local ones cannot: its end waits for them, and an error in it stops them.
    """
    with ExitStack() as stack:
        submission = Submission(stack, serial, retry_failed, progress)
        submission.submit(jobs)
        yield submission
        submission.wait_for_local()


class Submission:
    """The handle on submitted jobs. It has no thread: a queued local job starts only while one of its methods runs.

    While there are local jobs, a signal stops them and raises `Interrupted` from a method that waits.
    """

    def __init__(self, stack: ExitStack, serial: bool, retry_failed: bool, progress: Progress | None) -> None:
        self.statuses: dict[Path, JobStatus] = {}  # the latest of every job, by folder
        self._stack, self._serial, self._retry_failed, self._progress = stack, serial, retry_failed, progress
        self._jobs: dict[Path, Job] = {}
        self._batches: set[str] = set()
        # Until `as_completed` has yielded it, a job is in one of these four.
        self._pool: LocalPool | None = None
        self._watched: dict[Path, None] = {}  # live on Slurm, or in another process's pool
        self._abandoned: dict[Path, None] = {}  # left unfinished by another process that died or was interrupted
        self._ended: OrderedDict[Path, None] = OrderedDict()
        self._settled: set[Path] = set()  # not to be taken over: that was done once, or they are cancelled
        self._patience, self._next_look, self._next_progress = Patience(), 0.0, 0.0

    def submit(self, jobs: Sequence[Job]) -> None:
        """Add jobs. Local ones share the limits of those before them; on Slurm, each call has its own."""
        new = {job.folder: job for job in jobs if not self._is_in_pool(job.folder)}
        seen = self._make_way(list(new.values()))
        needed = [job for job in new.values() if needs_running(job, seen[job.folder], self._retry_failed)]
        self._jobs |= new
        self.statuses |= {folder: status or deleted(folder) for folder, status in seen.items()}
        if on_slurm := [job for job in needed if job.launcher.name == "slurm"]:
            self._batches.add(slurm.submit(on_slurm, seen, self._serial))
        if here := [job for job in needed if job.launcher.name == "local"]:
            self._pool = self._pool or self._stack.enter_context(LocalPool(self.statuses).opened())
            self._batches.add(self._pool.submit(here, seen, self._serial))
        self._look(list(new))

    def as_completed(self) -> Iterator[JobStatus]:
        """Each job once, as it ends, including those submitted meanwhile. Those that can never start come last."""
        while self._ended or self._pool or self._watched or self._abandoned:
            if self._ended and not (self._pool and self._pool.signals):
                folder, _ = self._ended.popitem(last=False)
                await_files(self.statuses[folder], self._jobs[folder].launcher.file_delay_seconds)
                yield self.statuses[folder]
            else:
                self._poll()
                if time.monotonic() >= self._next_look and not (self._pool and self._pool.signals):
                    self._watch()
        self._show_progress()

    def wait(self) -> None:
        for _ in self.as_completed():
            pass

    def wait_for_local(self) -> None:
        """It looks at no other job: while Slurm is slow to answer, no local job could start or be stopped."""
        while self._pool:
            self._poll()

    def cancel(self, job: Job) -> None:
        """Ask a job to save and stop, without waiting for that. `as_completed` yields it once it has."""
        request_cancel([job.folder])
        self._settled.add(job.folder)
        if job.folder in self._abandoned:
            self._look([job.folder])
        if self._pool:
            self._pool.withdraw(job)

    def _is_in_pool(self, folder: Path) -> bool:
        return self._pool is not None and folder in self._pool.claims

    def _make_way(self, jobs: Sequence[Job]) -> Seen:
        """End what stands in the place of `jobs` and will never finish, and return their states after that."""
        seen = _read(job.folder for job in jobs)
        if orphans := [status for status in seen.values() if status and is_orphan(status)]:
            stop_orphans([status for status in orphans if not is_kept(status)])
            if self._serial:  # its time would suffer from the next job's company
                wait_for(orphans, self._progress)
            seen = _read(seen)
        # A job that can never start with what it asked for gives way to one that asks for something else.
        stuck = [job for job in jobs if (status := seen[job.folder]) and status.patience is not None]
        if replaced := [job.folder for job in stuck if _asks_for_other_resources(job)]:
            seen |= {status.folder: status for status in cancel_jobs(replaced)}
        return seen

    def _poll(self) -> None:
        if time.monotonic() >= self._next_progress:
            self._show_progress()
        if self._pool:
            self._pool.step()
            self._look([])
            if not self._pool.busy:
                self._pool, self._next_look = None, 0.0
                self._stack.close()
        else:
            time.sleep(max(0.0, self._next_look - time.monotonic()))

    def _watch(self) -> None:
        self._look(self._patience.due([self.statuses[folder] for folder in self._watched]))
        watched = [self.statuses[folder] for folder in self._watched]
        self._next_look = time.monotonic() + self._patience.pause(watched)
        if not self._patience.is_over(watched):
            return
        if self._abandoned:  # only now, since what is left of their pool may still be using the machine
            self._settled.update(self._abandoned)
            self.submit([job for folder, job in self._jobs.items() if folder in self._abandoned])
        elif not self._pool:
            self._ended |= self._watched
            self._watched.clear()

    def _look(self, folders: Sequence[Path]) -> None:
        """Read the states of these jobs and of any that the pool released, and file each under what is left to do."""
        if self._pool:
            folders, self._pool.released = [*folders, *self._pool.released], []
        for folder in folders:
            for place in (self._watched, self._abandoned, self._ended):
                place.pop(folder, None)
        for folder, found in _read(folder for folder in folders if not self._is_in_pool(folder)).items():
            self.statuses[folder] = status = found or deleted(folder)
            place = self._watched if status.live else self._abandoned if self._is_abandoned(status) else self._ended
            place[folder] = None

    def _is_abandoned(self, status: JobStatus) -> bool:
        is_ours = status.batch in self._batches or status.folder in self._settled
        return status.state in ("lost", "cancelled") and not (is_ours or status.array or status.cancel_asked)

    def _show_progress(self) -> None:
        self._next_progress = time.monotonic() + 0.5
        if self._progress:
            self._progress(list(self.statuses.values()))


def describe_jobs(jobs: Sequence[Job]) -> str:
    """What running `jobs` would ask for: on Slurm, each sbatch script and the GPU hours."""
    on_slurm = [job for job in jobs if job.launcher.name == "slurm"]
    parts = [slurm.describe_submission(on_slurm)] if on_slurm else []
    if here := [job for job in jobs if job.launcher.name == "local"]:
        shared = f" in {count:,} process{'es' * (count > 1)}" if (count := len(processes(here))) < len(here) else ""
        parts.append(f"Runs on this machine: {len(here):,}{shared}, at most {runs_at_once(here)} at once.")
    return "\n".join(parts)


def _read(folders: Iterable[Path]) -> dict[Path, JobStatus | None]:
    folders = list(folders)
    return dict(zip(folders, job_statuses(folders), strict=True))


def _asks_for_other_resources(job: Job) -> bool:
    stored = Job.find(job.folder)
    return stored is None or stored.launcher != job.launcher
