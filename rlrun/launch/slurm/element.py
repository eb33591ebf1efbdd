"""What runs inside a Slurm job: supervise its jobs, pass signals on, and requeue it while work is left."""

import contextlib
import functools
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rlrun.errors import UsageError
from rlrun.launch.jobs.exit_status import is_full_gpu, is_node_fault
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.late_files import files_written
from rlrun.launch.jobs.state import JobStatus, log_tail, read_state
from rlrun.launch.local.attempt import Attempt
from rlrun.launch.local.gpus import NO_GPU, Placement
from rlrun.launch.local.keeper import Report
from rlrun.launch.local.pool import Pool
from rlrun.launch.slurm.client import Slurm, SlurmError, patiently
from rlrun.launch.slurm.states import STARTED_LINE, UNFINISHED_EXIT, ElementFacts, interpret, notice, slurm_log
from rlrun.launch.snapshot.credentials import mask_secrets
from rlrun.launch.snapshot.store import MANIFEST

_EARLY_SECONDS = 60  # Slurm may send its warning this much earlier than asked
_REQUEUE_SECONDS = 600  # that it goes on asking a busy controller, unless its time ends first

Setback = Literal["time limit", "interruption", "node's fault", "full GPU"]


@dataclass(frozen=True, kw_only=True)
class Element:
    folders: list[Path]
    array_folder: Path
    index: int
    width: int
    cores: int
    usable_seconds: float  # from its start to the warning of the time limit
    file_delay: float


def after_setback(status: JobStatus, setback: Setback, allowed: int) -> JobStatus:
    """Pending again, or at an end if it has had the `allowed` number of requeues."""
    if status.requeues < allowed:
        return status.but(state="pending", cause=f"requeued: {setback}", requeues=status.requeues + 1)
    used = f"with {status.requeues} requeues used (launcher.max_requeues)"
    if setback == "time limit":
        return status.but(state="failed", timed_out=True, cause=f"ran out of time (launcher.timeout_min) {used}")
    return status.but(state="lost", cause=f"{setback} {used}: {status.cause}".removesuffix(": "))


class _ElementPool(Pool):
    own_sessions = False  # Slurm may track a job's processes, and their memory, by process group

    def __init__(self, jobs: Sequence[Job], element: Element, slurm_id: str) -> None:
        super().__init__(element.width, element.cores)
        self.add(jobs, element.array_folder.parent)
        self.element, self.slurm_id, self.jobs = element, slurm_id, jobs
        self.node_is_faulty = False
        self._first_exit = float("inf")
        for job in jobs:
            self.update(job, functools.partial(self._recovered, job=job))

    def run(self) -> None:
        with self.opened():
            while self.busy:
                self.step()

    def _recovered(self, status: JobStatus, job: Job) -> JobStatus:
        status = status.but(slurm_id=self.slurm_id)
        if status.cancel_asked:
            return status.but(state="cancelled", cause="cancelled")
        if status.state == "running":  # it never wrote how it ended
            return after_setback(status.but(cause="its node was lost"), "interruption", job.launcher.max_requeues)
        return status

    def _place(self, job: Job) -> Placement | None:
        """Slurm has chosen the GPUs, and each run sees them all. Where it was asked for none, it may hide none."""
        if job.device == "cpu" or not (job.launcher.asks_for_gpus or "CUDA_VISIBLE_DEVICES" in os.environ):
            return NO_GPU
        return Placement(visible=None, used=self._gpus or ["allocated"])

    def _time_limit(self, job: Job) -> float:
        return float("inf")  # Slurm keeps it

    def _record(self, attempt: Attempt, report: Report) -> None:
        # Another program's script may answer a signal by exiting with 0.
        if (report.exit_code or not attempt.job.resumable) and not self.signals:
            time.sleep(0.5)  # Slurm signals every process of a job, and the signal for this one may be on its way
        if self.signals:
            attempt.stopped_for = attempt.stopped_for or "signal"
        super()._record(attempt, report._replace(stopped_for=report.stopped_for or attempt.stopped_for))

    def _settle(self, attempt: Attempt, status: JobStatus) -> JobStatus:
        started_late = attempt.started > self._first_exit
        self._first_exit = min(self._first_exit, time.monotonic())
        allowed = attempt.job.launcher.max_requeues
        if status.state == "finished" or status.cancel_asked:
            return status.but(files=files_written(status))
        if attempt.stopped_for == "signal":
            log = log_tail(slurm_log(self.element.array_folder, self.slurm_id), 50)
            if notice(log) in ("CANCELLED", "OUT_OF_MEMORY"):
                return interpret(status.but(state="running"), ElementFacts(None, log=log))
            if self.signals[0] != signal.SIGUSR2:
                return after_setback(status, "interruption", allowed)
            if started_late:  # it had only what earlier jobs left of the time, so this does not count
                return status.but(state="pending", cause="requeued: time limit")
            # A job that starts from nothing would only run out of time again.
            hopeless = not attempt.job.resumable and status.seconds > self.element.usable_seconds - _EARLY_SECONDS
            return after_setback(status, "time limit", 0 if hopeless else allowed)
        # A GPU that is full with this run alone may hold another job's leftovers, so one other node is tried.
        full = is_full_gpu(status.cause) and allowed > 0 and not status.requeues
        if full or is_node_fault(status.cause):
            self.node_is_faulty = True
            self.waiting.clear()
            return after_setback(status, "full GPU" if full else "node's fault", allowed)
        killed = status.state == "lost" and (status.exit_code or 0) < 0
        return after_setback(status, "interruption", allowed) if killed else status

    def _avoids_gpus(self, attempt: Attempt) -> bool:
        return False  # it leaves the node instead

    def _leave_waiting(self) -> None:
        """They stay pending, for the requeue."""


def run_element(element: Element) -> None:
    """The submitit callable."""
    array_id = os.environ.get("SLURM_ARRAY_JOB_ID")
    slurm_id = f"{array_id}_{element.index}" if array_id else os.environ["SLURM_JOB_ID"]
    sys.stdout.write(f"{STARTED_LINE} {element.folders[0]} (1 of {len(element.folders)}); see its job.log\n")
    with contextlib.suppress(OSError):  # in case a set-up line printed one
        mask_secrets(slurm_log(element.array_folder, slurm_id))
    pool = _ElementPool(_visible_jobs(element), element, slurm_id)
    pool.run()
    for number in (signal.SIGTERM, signal.SIGUSR2):  # submitit's handlers are back, and would requeue by themselves
        signal.signal(number, signal.SIG_IGN)
    if pool.claims:
        try:
            requeue(element, slurm_id)
        except SlurmError as error:
            cause = f"could not be requeued: {error}"
            for job in pool.jobs:
                pool.update(job, lambda old: old.but(state="lost", cause=cause))
    if pool.claims and pool.node_is_faulty:
        with contextlib.suppress(SlurmError):
            Slurm.here().exclude_node(slurm_id, os.environ["SLURMD_NODENAME"], os.environ["SLURM_JOB_PARTITION"])
    states = [read_state(folder) for folder in element.folders]
    if not all(status and status.state == "finished" for status in states):
        sys.exit(UNFINISHED_EXIT)


def _visible_jobs(element: Element) -> list[Job]:
    """The jobs that are still this element's, allowing for a file system that shows their files late."""
    deadline = time.monotonic() + element.file_delay
    jobs = []
    for folder in element.folders:
        while True:
            late = time.monotonic() > deadline
            try:
                status, job = read_state(folder), Job.load(folder)
                ours = status and status.array == element.array_folder.name
                if ours and (late or (job.snapshot.path / MANIFEST).exists()):
                    jobs.append(job)
                    break
            except UsageError as error:
                if late:
                    sys.stdout.write(f"error: {error}\n")
            if late:
                break
            time.sleep(0.5)
    return jobs


def requeue(element: Element, slurm_id: str) -> None:
    def attempt() -> None:
        slurm = Slurm.here()
        info = slurm.queue([element.array_folder.name]).get((element.array_folder.name, element.index))
        # Otherwise it is requeued already, perhaps by a request that timed out, or cancelled, which this would undo.
        if info and info.state == "RUNNING":
            slurm.call("scontrol", "requeue", slurm_id)

    patiently(attempt, _REQUEUE_SECONDS)
