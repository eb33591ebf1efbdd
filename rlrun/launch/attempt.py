"""One attempt at a job: start its process, stop it, and clear up after it."""

import contextlib
import fcntl
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from rlrun.launch.credentials import known_secrets, mask_secrets
from rlrun.launch.job import OUT, VIEW, Job
from rlrun.launch.outcome import Ending, StopReason
from rlrun.launch.state import JobStatus, log_tail
from rlrun.runs.redaction import redact

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_CANNOT_START = 127  # as in a shell


class Attempt:
    def __init__(self, job: Job, status: JobStatus, threads: int, gpus: Sequence[str], own_session: bool) -> None:
        """Start the process. Its `own_session` hides it from Ctrl-C, and from Slurm's tracking too."""
        self.job, self.status, self.threads, self.gpus = job, status, threads, gpus
        self.started = time.monotonic()
        self.stopped_for: StopReason | None = None
        self.kill_at = float("inf")
        self._own_session = own_session
        self._family: set[psutil.Process] = set()
        self._oom_kills = _oom_kills()
        self._process: subprocess.Popen[bytes] | None = None
        with status.log.open("ab", buffering=0) as log:
            # The process inherits this lock with its stdout, so it shows as running even if its supervisor is killed.
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            command = [self._filled(part) for part in job.command]
            heading = f"--- attempt {status.attempt} on {status.hardware.get('host')}, {time.strftime('%F %T')}"
            log.write(os.fsencode(f"{heading}: {shlex.join(redact(command))}\n"))
            self.output_start = log.tell()
            try:
                workdir, variables = self._prepare()
                self._process = subprocess.Popen(
                    command,
                    cwd=workdir,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=own_session,
                )
            except (OSError, ValueError) as error:
                log.write(os.fsencode(f"error: cannot start the job: {error}\n"))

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
        if self.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(self.gpus)
        variables |= job.snapshot.variables(code, host_packages=job.host_packages)
        variables |= {name: self._filled(value) for name, value in job.variables.items()}
        for name, first in job.prepend.items():
            variables[name] = os.pathsep.join(filter(None, [self._filled(first), variables.get(name)]))
        return workdir, variables

    @property
    def identity(self) -> tuple[int, float] | None:
        """The process's id and start time, which together are never reused."""
        with contextlib.suppress(psutil.Error):
            return (self._process.pid, psutil.Process(self._process.pid).create_time()) if self._process else None
        return None

    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else _CANNOT_START

    def stop(self, reason: StopReason) -> None:
        """Ask it to save and exit. The caller uses `kill` once `kill_at` has passed."""
        if self.stopped_for or not self._process:
            return
        self.stopped_for, self.kill_at = reason, time.monotonic() + self.job.launcher.grace_seconds
        self._note_family()
        self._process.terminate()
        with contextlib.suppress(OSError), self.status.log.open("a") as log:
            log.write(f"--- stopping it ({reason})\n")
        if not self.job.resumable:  # a shell wrapper passes nothing on; a resumable job needs its workers to save
            self._signal_family(signal.SIGTERM)

    def kill(self) -> None:
        """End the process and whatever it started."""
        if self._process:
            self._note_family()
            self._process.kill()
            self._signal_family(signal.SIGKILL)
            if self._own_session:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def _note_family(self) -> None:
        if self._process and self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                self._family.update(psutil.Process(self._process.pid).children(recursive=True))

    def _signal_family(self, number: int) -> None:
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)

    def finish(self) -> Ending:
        self.kill()
        code = self._process.wait() if self._process else _CANNOT_START
        with contextlib.suppress(OSError):  # the outcome matters more than tidying up
            mask_secrets(self.status.log, known_secrets())
            if self.job.private and self._process:
                self.job.snapshot.remove_untouched(self.status.view)
        tail = redact(log_tail(self.status.log, start=self.output_start)) if code else ""
        return Ending(code, tail, self.stopped_for, oom_killed=code < 0 and _oom_kills() > self._oom_kills)


def _oom_kills() -> int:
    """How many processes the kernel has killed for memory, under any cgroup's limit or the machine's."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0
