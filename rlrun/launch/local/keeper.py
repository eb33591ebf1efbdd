"""A small process between a pool and its jobs, which it runs one at a time.

It enforces a job's time limit and ends whatever the job leaves running. If the pool is killed, it sees the job to its
end and records how it ended. A pool starts one for each job that runs at once, so it imports little.
"""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

from rlrun.runs.locks import try_lock

if TYPE_CHECKING:
    from rlrun.launch.jobs.exit_status import StopReason

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
CANNOT_START = 127  # as in a shell
_SET_CHILD_SUBREAPER = 36  # of prctl(2)
_SECONDS_TO_DIE = 10  # a process that waits for a hung disk outlasts SIGKILL

Notice = Literal["cancel", "signal", "kill", "recorded"]  # what a pool may send after an order


class Order(NamedTuple):
    command: list[str]
    workdir: Path
    variables: dict[str, str]
    logs: list[Path]  # one for each job that shares the process. Its output goes to the first
    time_limit: float  # seconds
    grace_seconds: float
    resumable: bool


class Report(NamedTuple):
    exit_code: int  # negative: killed by that signal
    seconds: float = 0.0
    stopped_for: "StopReason | None" = None
    oom_killed: bool = False


class _Keeper:
    def __init__(self, pool: int, detached: bool) -> None:
        self._pool_id, self._detached = pool, detached
        self._pool: Connection | None = Connection(os.dup(0))  # None once it is gone
        self._signalled = False
        self._wakeup, bell = os.pipe()
        os.set_blocking(bell, False)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in STOP_SIGNALS:  # Slurm sends them to every process of a job, and the pool decides what they mean
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        # On Linux, a descendant whose parent exits becomes this process's child, even after setsid.
        arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
        self._adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *arguments) == 0

    def serve(self) -> None:
        for order in iter(self._receive, None):
            if not isinstance(order, Order):  # it is about a job that the pool could not get ready
                continue
            with contextlib.ExitStack() as stack:
                logs = [stack.enter_context(path.open("ab", buffering=0)) for path in order.logs]
                for log in logs:  # the process inherits these locks, so a job shows as running while either lives
                    try_lock(log)
                if os.getppid() != self._pool_id:  # the job showed as lost until now, and may be another pool's
                    return
                report = self._run(order, logs)
                if not self._delivered(report) and self._detached:
                    from rlrun.launch.local.orphans import record_orphan

                    for path in order.logs:
                        record_orphan(path.parent, report, shared=len(logs) > 1)

    def _receive(self) -> Order | Notice | None:
        try:
            return self._pool.recv() if self._pool else None
        except (EOFError, OSError):
            self._pool = None
            return None

    def _delivered(self, report: Report) -> bool:
        if self._pool:
            with contextlib.suppress(OSError):
                self._pool.send(report)
        return "recorded" in iter(self._receive, None)

    def _run(self, order: Order, logs: Sequence[IO[bytes]]) -> Report:
        log = logs[0]
        oom_kills, started, self._signalled = _oom_kills(), time.monotonic(), False
        try:
            process = subprocess.Popen(
                order.command,
                cwd=order.workdir,
                env=order.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[it.fileno() for it in logs[1:]],
                start_new_session=self._detached,
            )
        except (OSError, ValueError) as error:
            log.write(os.fsencode(f"error: cannot start the job: {error}\n"))
            return Report(CANNOT_START)
        stopped_for = self._watch(process, order, log)
        seconds = round(time.monotonic() - started, 3)
        _end_descendants()
        if self._detached and not self._adopts:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        return Report(process.returncode, seconds, stopped_for, process.returncode < 0 and _oom_kills() > oom_kills)

    def _watch(self, process: subprocess.Popen[bytes], order: Order, log: IO[bytes]) -> "StopReason | None":
        """Wait for the job's own process to end. Returns why it was asked to, if it was."""
        deadline = time.monotonic() + order.time_limit
        stopped_for: StopReason | None = None
        while _reap(process) is None:
            notice = self._listen(deadline - time.monotonic())
            late = time.monotonic() >= deadline
            if _reap(process) is not None:
                break
            if notice == "kill" or (late and stopped_for) or not (self._pool or self._detached):
                process.kill()
                deadline = float("inf")
            elif not stopped_for and (reason := self._reason_to_stop(notice, late)):
                stopped_for, deadline = reason, time.monotonic() + order.grace_seconds
                with contextlib.suppress(OSError):
                    log.write(f"--- stopping it ({reason})\n".encode())
                if order.resumable:  # it needs its workers in order to save
                    process.terminate()
                else:  # a shell wrapper passes nothing on
                    _signal_descendants(signal.SIGTERM)
        return stopped_for or self._reason_to_stop(None, late=False)  # at a shutdown the job gets its own signal

    def _listen(self, seconds: float) -> Order | Notice | None:
        """Sleep until a child ends, a signal comes, the pool says something or `seconds` have passed."""
        ready = wait([self._wakeup, self._pool] if self._pool else [self._wakeup], min(max(seconds, 0), 3600))
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        return self._receive() if self._pool in ready else None

    def _reason_to_stop(self, notice: Order | Notice | None, late: bool) -> "StopReason | None":
        if notice == "cancel":
            return "cancel"
        if notice == "signal" or (self._signalled and not self._pool):
            return "signal"
        return "timeout" if late else None


def _reap(process: subprocess.Popen[bytes]) -> int | None:
    """The job's exit code, once it has one. Adopted children that have ended are cleared away too."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == process.pid:
                process.returncode = os.waitstatus_to_exitcode(ended[1])
    return process.returncode


def _signal_descendants(number: int) -> None:
    import psutil

    for member in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            member.send_signal(number)


def _end_descendants() -> None:
    deadline = time.monotonic() + _SECONDS_TO_DIE
    with contextlib.suppress(ChildProcessError):  # none is left
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _signal_descendants(signal.SIGKILL)
                time.sleep(0.005)


def _oom_kills() -> int:
    """How many processes the kernel has killed for memory, under any cgroup's limit or the machine's."""
    try:
        found = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def serve(pool: int, detached: bool) -> None:
    """Take orders on the standard input from the process `pool`. Only the jobs of a `detached` keeper outlive it."""
    _Keeper(pool, detached).serve()
