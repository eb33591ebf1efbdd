"""One attempt at a job: start its process, stop it, and clear up after it."""

import contextlib
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import psutil

import rlrun
from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.exit_status import ExitInfo, StopReason, classify_exit
from rlrun.launch.jobs.group import EXIT_FILE, group_command, own_exit_code
from rlrun.launch.jobs.job import OUT, VIEW, Job
from rlrun.launch.jobs.state import JobStatus, log_tail
from rlrun.launch.local.gpus import Placement
from rlrun.launch.local.keeper import CANNOT_START, Notice, Order, Report
from rlrun.launch.local.writers import stop_writers
from rlrun.launch.snapshot.credentials import mask_secrets
from rlrun.runs.redaction import redact

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# It imports this very rlrun, which on Slurm is a frozen copy, and nothing from the working directory.
_KEEPER = """import sys
sys.path.insert(0, sys.argv[1]); import rlrun; del sys.path[0]
from rlrun.launch.local.keeper import serve; serve(int(sys.argv[2]), sys.argv[3] == "True")"""


class Keeper:
    """The pool's end of a process that runs `keeper.py`."""

    def __init__(self, own_session: bool) -> None:
        """Its `own_session` hides it and its jobs from Ctrl-C, and from Slurm's tracking too."""
        self.connection, theirs = multiprocessing.Pipe()
        arguments = map(str, (Path(rlrun.__file__).parent.parent, os.getpid(), own_session))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _KEEPER, *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,  # it may outlive this process, whose reader must not wait for it
                stderr=subprocess.DEVNULL,
                start_new_session=own_session,
            )
        self.identity = (self._process.pid, psutil.Process(self._process.pid).create_time())  # never reused

    @property
    def alive(self) -> bool:
        return not self.connection.closed and self._process.poll() is None

    def send(self, message: Order | Notice) -> None:
        with contextlib.suppress(OSError):  # it has died, which shows when its report is due
            self.connection.send(message)

    def close(self) -> None:
        self.connection.close()
        self._process.wait()


class Attempt:
    """Of one job, or of several that share a process. `job` and `status` are then the first one's."""

    def __init__(
        self, jobs: Sequence[tuple[Job, JobStatus]], threads: int, placement: Placement, keeper: Keeper
    ) -> None:
        """Get it ready, without starting it."""
        (self.job, self.status), self.threads, self.placement, self.keeper = jobs[0], threads, placement, keeper
        self.shared_gpu = False  # whether another attempt used one of its GPUs meanwhile
        self.started = time.monotonic()
        self.stopped_for: StopReason | None = None
        self.report: Report | None = None
        self.jobs: list[tuple[Job, JobStatus]] = []
        for job, status in jobs:
            heading = f"--- attempt {status.attempt} on {status.hardware.get('host')}, {time.strftime('%F %T')}"
            command = shlex.join(redact(list(map(self._filled, job.command))))
            self.jobs.append((job, status.but(output_start=append_to_log(status, f"{heading}: {command}"))))

    def start(self, time_limit: float) -> None:
        jobs, logs = [job for job, _ in self.jobs], [status.log for _, status in self.jobs]
        try:
            workdir, variables = self._prepare()
            for job in jobs:
                (job.folder / EXIT_FILE).unlink(missing_ok=True)
        except (OSError, ValueError, UsageError) as error:
            append_to_log(self.status, f"error: cannot start the job: {error}")
            self.report = Report(CANNOT_START)
            return
        command = group_command(jobs) if len(jobs) > 1 else list(map(self._filled, self.job.command))
        grace = self.job.launcher.grace_seconds
        self.keeper.send(Order(command, workdir, variables, logs, time_limit, grace, self.job.resumable))

    def _filled(self, text: str) -> str:
        return text.replace(OUT, str(self.status.out)).replace(VIEW, str(self.status.view))

    def _prepare(self) -> tuple[Path, dict[str, str]]:
        job, code = self.job, self.job.snapshot.code
        if not code.is_dir():
            raise FileNotFoundError(f"its snapshot {job.snapshot.path} is not there")
        if job.private:
            code = self.status.view
            self.status.out.mkdir(parents=True)
            job.snapshot.copy_to(code)
        workdir = code / (job.workdir or job.snapshot.workdir)
        variables = {**os.environ, "PYTHONUNBUFFERED": "1", "PWD": str(workdir)}
        variables |= dict.fromkeys(_THREAD_VARIABLES, str(self.threads))
        if self.placement.visible is not None:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(self.placement.visible)
        if self.placement.used and job.device.startswith("cuda"):  # so that it reports a broken one
            variables["RLRUN_JOB_GPUS"] = ",".join(self.placement.used)
        variables |= job.snapshot.variables(code, host_packages=job.host_packages)
        variables |= {name: self._filled(value) for name, value in job.variables.items()}
        for name, first in job.prepend.items():
            variables[name] = os.pathsep.join(filter(None, [self._filled(first), variables.get(name)]))
        return workdir, variables

    def poll(self) -> Report | None:
        """How it ended, once it has."""
        if self.report is None and self.keeper.connection.poll():
            try:
                self.report = self.keeper.connection.recv()
            except (EOFError, OSError):  # someone killed the keeper, so nobody will learn how the job ends
                self.keeper.close()
                stop_writers([self.status.log], self.job.launcher.grace_seconds)
                self.report = Report(-signal.SIGKILL, round(time.monotonic() - self.started, 3), self.stopped_for)
        return self.report

    def stop(self, reason: Literal["cancel", "signal"]) -> None:
        """Ask it to save and exit. It is killed if that takes over `launcher.grace_seconds`."""
        if not self.stopped_for:
            self.stopped_for = reason
            self.keeper.send(reason)


def append_to_log(status: JobStatus, line: str) -> int:
    """Returns the log's new size."""
    with status.log.open("ab", buffering=0) as log:
        log.write(os.fsencode(f"{line}\n"))
        return log.tell()


def own_report(folder: Path, shared: Report) -> Report:
    """How one of the jobs in a shared process ended. One that did not get to its end gave no answer."""
    code = own_exit_code(folder)
    if code is None or code == NoAnswerError.exit_code:
        return Report(NoAnswerError.exit_code, shared.seconds, shared.stopped_for)
    return Report(code, shared.seconds)


def end_attempt(job: Job, status: JobStatus, report: Report) -> JobStatus:
    """Clear up after an attempt that has ended, and return `status` with its outcome."""
    with contextlib.suppress(OSError, UsageError):  # the outcome matters more than tidying up
        mask_secrets(status.log)
        if job.private and status.view.exists():
            job.snapshot.remove_untouched(status.view)
    code, stopped_for = report.exit_code, report.stopped_for
    tail = redact(log_tail(status.log, start=status.output_start)) if code else ""
    state, cause = classify_exit(ExitInfo(code, tail, stopped_for, report.oom_killed), job.resumable)
    return status.but(
        state=state,
        cause=cause,
        exit_code=code,
        seconds=report.seconds,
        process=None,
        signalled=stopped_for is not None,
        timed_out=stopped_for == "timeout",
        output_end=status.log.stat().st_size if status.log.exists() else 0,
    )
