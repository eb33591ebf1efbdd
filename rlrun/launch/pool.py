"""Run claimed jobs on this machine, a bounded number at a time. A Slurm element runs its jobs with this too."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlrun.launch.attempt import Attempt
from rlrun.launch.gpus import gpu_model, pick_gpus, visible_gpus
from rlrun.launch.job import Job
from rlrun.launch.outcome import Ending, judge
from rlrun.launch.state import JobStatus, read_state, update_state
from rlrun.runs.provenance import hardware

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)


class Pool:
    """Runs at most `width` jobs at once, whose threads add up to at most `cores`."""

    own_sessions = True

    def __init__(self, jobs: Sequence[Job], batch: Path, width: int, cores: int) -> None:
        self.batch, self.width, self.cores = str(batch), width, cores
        self.waiting = deque(jobs)
        self.running: list[Attempt] = []
        self.latest: dict[Path, JobStatus] = {}  # what this pool last knew of each job that it touched
        self.signals: list[int] = []
        self._gpus = visible_gpus()
        self._hardware = hardware()

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        """Return when every job has ended or, after a signal, been stopped. `tick` is called twice a second."""
        next_tick = last_change = time.monotonic()
        with self._catching_signals():
            try:
                while self.running or (self.waiting and not self.signals):
                    if self._start_next() | self._reap():
                        last_change = time.monotonic()
                    else:  # short jobs are noticed at once, and long ones cost next to nothing
                        time.sleep(min(0.05, 0.001 + (time.monotonic() - last_change) / 10))
                    if due := time.monotonic() >= next_tick:
                        next_tick = time.monotonic() + 0.5
                        tick()
                    self._stop_where_needed(look_for_cancels=due)
            except BaseException:
                self.signals.append(signal.SIGTERM)
                self._abandon()
                raise
            self._leave_waiting()

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        previous: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                    previous[number] = signal.signal(number, lambda caught, _: self.signals.append(caught))
        try:
            yield
        finally:
            for caught, handler in previous.items():
                signal.signal(caught, handler)

    def update(self, job: Job, change: Callable[[JobStatus], JobStatus]) -> JobStatus | None:
        """Change a job's state, unless it was cancelled or another batch has claimed it since."""

        def if_ours(status: JobStatus | None) -> JobStatus | None:
            if status:
                self.latest[job.folder] = status
            return change(status) if status and status.batch == self.batch and status.live else None

        try:
            changed = update_state(job.folder, if_ours)
        except FileNotFoundError:  # someone deleted the job's folder, which is no reason to stop the others
            return None
        if changed:
            self.latest[job.folder] = changed
        return changed

    def _start_next(self) -> bool:
        if self.signals or not self.waiting or len(self.running) >= self.width:
            return False
        job = self.waiting[0]
        threads = min(job.launcher.cpus, self.cores)
        load = {gpu: sum(gpu in attempt.gpus for attempt in self.running) for gpu in self._gpus}
        gpus = pick_gpus(load, job.launcher.gpus, job.launcher.runs_per_gpu)
        if gpus is None or threads + sum(attempt.threads for attempt in self.running) > self.cores:
            return False
        self.waiting.popleft()
        machine = self._hardware | {"gpu": gpu_model(gpus[0]) if gpus else None}
        fresh = {"cause": "", "exit_code": None, "signalled": False, "timed_out": False, "hardware": machine}
        if status := self.update(job, lambda old: old.but(state="running", attempt=old.attempt + 1, **fresh)):
            attempt = Attempt(job, status, threads, gpus, self.own_sessions)
            self.running.append(attempt)
            self.update(job, lambda old: old.but(process=attempt.identity, output_start=attempt.output_start))
        return True

    def _reap(self) -> bool:
        ended = [attempt for attempt in self.running if attempt.exit_code() is not None]
        for attempt in ended:
            self.running.remove(attempt)
            self._record(attempt)
        return bool(ended)

    def _record(self, attempt: Attempt) -> None:
        seconds = round(time.monotonic() - attempt.started, 3)
        ending = self._ending(attempt)
        state, cause = judge(ending, attempt.job.resumable)
        facts = {"exit_code": ending.exit_code, "seconds": seconds, "process": None}
        facts |= {"signalled": ending.stopped_for is not None, "timed_out": ending.stopped_for == "timeout"}
        self.update(attempt.job, lambda old: self._settle(attempt, old.but(state=state, cause=cause, **facts)))

    def _ending(self, attempt: Attempt) -> Ending:
        return attempt.finish()

    def _settle(self, attempt: Attempt, status: JobStatus) -> JobStatus:
        """The state to store for an attempt that ended as `status`."""
        return status

    def _time_limit(self, job: Job) -> float:
        return 60 * (job.launcher.timeout_min or float("inf"))

    def _stop_where_needed(self, look_for_cancels: bool) -> None:
        now = time.monotonic()
        for attempt in self.running:
            if attempt.exit_code() is not None:
                continue
            if self.signals:
                attempt.stop("signal")
            elif now - attempt.started > self._time_limit(attempt.job):
                attempt.stop("timeout")
            elif look_for_cancels and (status := read_state(attempt.job.folder)) and status.cancel_asked:
                attempt.stop("cancel")
            if now > attempt.kill_at or self.signals.count(signal.SIGINT) > 1:
                attempt.kill()

    def _abandon(self) -> None:
        """Let the running jobs save and exit after an error here, without relying on being able to write."""
        while any(attempt.exit_code() is None for attempt in self.running):
            self._stop_where_needed(look_for_cancels=False)
            time.sleep(0.05)
        for attempt in self.running:
            attempt.kill()

    def _leave_waiting(self) -> None:
        for job in self.waiting:
            self.update(job, lambda old: old.but(state="cancelled", cause="interrupted", signalled=True))
