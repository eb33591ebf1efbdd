"""Run claimed jobs on this machine, a bounded number at a time. A Slurm element runs its jobs with this too."""

import dataclasses
import functools
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Self

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.exit_status import is_broken_gpu, is_full_gpu
from rlrun.launch.jobs.group import mates
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus, read_state, update_state
from rlrun.launch.local.attempt import Attempt, Keeper, append_to_log, end_attempt, own_report
from rlrun.launch.local.gpus import Placement, gpu_model, place, visible_gpus
from rlrun.launch.local.keeper import STOP_SIGNALS, Report
from rlrun.runs.provenance import hardware

_WHOLE_GPU = 2**31  # runs, more than any cap


class Pool:
    """Runs at most `width` jobs at once, whose threads add up to at most `cores`."""

    own_sessions = True

    def __init__(self, width: int, cores: int) -> None:
        self.width, self.cores = width, cores
        self.claims: dict[Path, str] = {}  # the batch of each job that this pool still answers for
        self.waiting: deque[Job] = deque()
        self.running: list[Attempt] = []
        self.latest: dict[Path, JobStatus] = {}  # what this pool last knew of each job that it touched
        self.signals: list[int] = []
        self.released: list[Path] = []  # the jobs that have left `claims`
        self._idle: list[Keeper] = []
        self._gpus = visible_gpus()
        self._broken_gpus: set[str] = set()
        self._alone: set[Path] = set()  # the jobs that found a shared GPU full, and now share none
        self._hardware = hardware()
        self._next_look = 0.0

    @contextmanager
    def opened(self) -> Iterator[Self]:
        """Around all of its steps: catch signals, and leave no job or keeper running afterwards."""
        with self._catching_signals():
            try:
                yield self
            except BaseException:
                self.signals.append(signal.SIGTERM)
                self._abandon()
                raise
            finally:
                for keeper in (*self._idle, *(attempt.keeper for attempt in self.running)):
                    keeper.close()
            self._leave_waiting()

    def add(self, jobs: Sequence[Job], batch: Path) -> None:
        """Queue jobs that are claimed for `batch`."""
        self.claims |= {job.folder: str(batch) for job in jobs}
        self.waiting += jobs

    def withdraw(self, job: Job) -> None:
        """Release a job that was cancelled in the queue now, and not when its turn comes."""
        self.update(job, lambda same: same)
        self.waiting = deque(queued for queued in self.waiting if queued.folder in self.claims)

    @property
    def busy(self) -> bool:
        """False once every job has ended or, after a signal, been stopped."""
        return bool(self.running or (self.waiting and not self.signals))

    def step(self) -> None:
        """Start, record and stop jobs. With nothing to do, it waits up to a tenth of a second for one to end."""
        if not self._reap() | self.start_next() and self.running:
            wait([attempt.keeper.connection for attempt in self.running], timeout=0.1)
        if due := time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 0.5
        self._stop_where_needed(look_for_cancels=due)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        previous: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                    previous[number] = signal.signal(number, lambda caught, _: self.signals.append(caught))
        try:
            yield
        finally:
            for caught, handler in previous.items():
                signal.signal(caught, handler)

    def update(self, job: Job, change: Callable[[JobStatus], JobStatus]) -> JobStatus | None:
        """Change a job's state, unless it was cancelled or another batch has claimed it since."""
        folder = job.folder

        def if_ours(status: JobStatus | None) -> JobStatus | None:
            if status and status.damaged and any(it is job for attempt in self.running for it, _ in attempt.jobs):
                status = self.latest[folder]
            return change(status) if status and status.live and status.batch == self.claims.get(folder) else None

        changed = None
        with suppress(FileNotFoundError):  # someone deleted the job's folder, which is no reason to stop the others
            changed = update_state(folder, if_ours)
        if changed:
            self.latest[folder] = changed
        if not (changed and changed.live) and folder in self.claims:
            del self.claims[folder]
            self.released.append(folder)
        return changed

    def start_next(self) -> bool:
        busy = {attempt.job.chain for attempt in self.running if attempt.job.chain}
        job = next((job for job in self.waiting if job.chain not in busy), None)
        if self.signals or job is None or len(self.running) >= self.width:
            return False
        threads, placement = min(job.launcher.cpus, self.cores), self._place(job)
        if placement is None or threads + sum(attempt.threads for attempt in self.running) > self.cores:
            return False
        neighbours = [it for it in self.running if not set(it.placement.used).isdisjoint(placement.used)]
        if neighbours and not self._alone.isdisjoint([job.folder, *(it.job.folder for it in neighbours)]):
            return False
        machine = self._hardware | {"gpu": gpu_model(placement.used[0]) if placement.used else None}
        fresh = {"cause": "", "exit_code": None, "signalled": False, "timed_out": False, "hardware": machine}
        taken = []
        for mate in mates(job, self.waiting):
            self.waiting.remove(mate)
            if status := self.update(mate, lambda old: old.but(state="running", attempt=old.attempt + 1, **fresh)):
                taken.append((mate, status))
        if taken:
            attempt = Attempt(taken, threads, placement, self._idle_keeper())
            for sharing in [attempt, *neighbours] if neighbours else ():
                sharing.shared_gpu = True
            for mate, status in attempt.jobs:
                begun = functools.partial(
                    JobStatus.but, process=attempt.keeper.identity, output_start=status.output_start
                )
                self.update(mate, begun)
            attempt.start(self._time_limit(job) * len(taken))
            self._idle.remove(attempt.keeper)
            self.running.append(attempt)
        return True

    def _place(self, job: Job) -> Placement | None:
        load = dict.fromkeys(self._gpus, 0)
        for attempt in self.running:
            for gpu in attempt.placement.used:
                load[gpu] += _WHOLE_GPU if attempt.job.folder in self._alone else 1
        return place(job, load, self._broken_gpus)

    def _idle_keeper(self) -> Keeper:
        self._idle = [keeper for keeper in self._idle if keeper.alive] or [Keeper(self.own_sessions)]
        return self._idle[0]

    def _reap(self) -> bool:
        ended = {attempt: report for attempt in self.running if (report := attempt.poll())}
        for attempt, report in ended.items():
            self._record(attempt, report)
            attempt.keeper.send("recorded")
            self.running.remove(attempt)
            self._idle.append(attempt.keeper)
        return bool(ended)

    def _record(self, attempt: Attempt, report: Report) -> None:
        for job, status in attempt.jobs:
            own = own_report(job.folder, report) if len(attempt.jobs) > 1 else report
            self._record_job(attempt, job, end_attempt(job, status, own))

    def _record_job(self, attempt: Attempt, job: Job, ended: JobStatus) -> None:
        """A job that ended through no fault of its own, but by its process's or its GPU's, waits for another turn."""
        again, why = (None, "") if self.signals else self._another_turn(attempt, job, ended)

        def settled(old: JobStatus) -> JobStatus:
            if again and not old.cancel_asked:
                return ended.but(state="pending", cause="")
            return self._settle(attempt, ended.but(cancel_asked=old.cancel_asked))

        if (status := self.update(job, settled)) and again and status.state == "pending" and not status.cause:
            if why:
                with suppress(OSError):
                    append_to_log(status, f"--- {why}")
            self.waiting.appendleft(again)

    def _another_turn(self, attempt: Attempt, job: Job, ended: JobStatus) -> tuple[Job | None, str]:
        """The job as it is to run again, if it is, and what its log says of that."""
        singly, batched = dataclasses.replace(job, group=""), len(attempt.jobs) > 1
        if is_full_gpu(ended.cause) and (attempt.shared_gpu or batched):
            self._alone.add(job.folder)
            return singly, "the GPU that it shared was full, so it runs again alone"
        if "busy or unavailable" in ended.cause and attempt.shared_gpu:  # a GPU may be set to take one process
            self._alone.add(job.folder)
            return job, "its GPU was taken, so it runs again alone"
        if is_broken_gpu(ended.cause) and self._avoids_gpus(attempt):
            return job, "its GPU is at fault, so it runs again on another"
        if not batched or not (ended.exit_code == NoAnswerError.exit_code or ended.state == "out_of_memory"):
            return None, ""
        if attempt.stopped_for == "cancel":
            return job, ""
        # Which seed crashed or hung is not known.
        return singly, "the process that it shared with other seeds failed, so it runs singly"

    def _avoids_gpus(self, attempt: Attempt) -> bool:
        """Keep later jobs off this attempt's GPUs, provided that enough others are left. Returns whether it does."""
        broken = self._broken_gpus | set(attempt.placement.visible or ())
        if not attempt.placement.visible or len(self._gpus) - len(broken) < attempt.job.launcher.gpus:
            return False
        self._broken_gpus = broken
        return True

    def _settle(self, attempt: Attempt, status: JobStatus) -> JobStatus:
        """The state to store for an attempt that ended as `status`."""
        return status

    def _time_limit(self, job: Job) -> float:
        return 60 * (job.launcher.timeout_min or float("inf"))

    def _stop_where_needed(self, look_for_cancels: bool) -> None:
        for attempt in self.running:
            if attempt.poll():
                continue
            if self.signals:
                attempt.stop("signal")
            elif look_for_cancels:
                for job, _ in attempt.jobs:
                    if (status := read_state(job.folder)) and status.cancel_asked:
                        attempt.stop("cancel")
                    elif status and status.damaged:
                        self.update(job, lambda remembered: remembered)
            if self.signals.count(signal.SIGINT) > 1:
                attempt.keeper.send("kill")

    def _abandon(self) -> None:
        """Let the running jobs save and exit after an error here, without relying on being able to write."""
        while not all(attempt.poll() for attempt in self.running):
            self._stop_where_needed(look_for_cancels=False)
            time.sleep(0.05)

    def _leave_waiting(self) -> None:
        for job in self.waiting:
            self.update(job, lambda old: old.but(state="cancelled", cause="interrupted", signalled=True))
