"""What a watcher does inside its job: start the script, look at what it leaves, and end it.

Since such a job ends itself, it needs nobody waiting for it, here or on a node of a cluster.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from rlrun.launch.local.keeper import CANNOT_START

# In the job's output folder. The last one is there if the watcher ended a script that had done its part.
SCRIPT_FOLDER, HUNG_FILE, ENDED_FILE = "script", "hung.txt", "ended"

_IDLE_SECONDS = 60  # without a step and without using the processor
_IDLE_SHARE = 0.02  # of one core
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 2


@dataclass(frozen=True)
class Injection:
    """Code for the script's own Python."""

    folder: Path  # its modules
    hooks: Mapping[str, str]  # once the script has imported a module, which `module:function` to call; `sys` is at once
    variables: Mapping[str, str]

    def environ(self) -> dict[str, str]:
        folders = [str(Path(__file__).parent / "injected"), str(self.folder), os.environ.get("PYTHONPATH")]
        own = {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "RLRUN_HOOKS": json.dumps(self.hooks)}
        # Runs that are cut short do not belong in the user's wandb project.
        return {"WANDB_MODE": "disabled", **os.environ, **own, **self.variables}


class Look(NamedTuple):
    steps: int  # so far
    enough: str | None = None  # why the script may be ended


class _Silence:
    """Tells a script that hangs from one that is only slow to start, or has many updates between its steps."""

    def __init__(self, limit: float) -> None:
        self._limit, self._steps = limit, 0
        self._stepped = self._busy = self._looked = time.monotonic()
        self._used = 0.0

    def hung(self, steps: int) -> str | None:
        now = time.monotonic()
        if steps > self._steps:
            self._steps, self._stepped, self._busy = steps, now, now
        elif now - self._looked >= 2:
            used = _processor_seconds()
            if abs(used - self._used) > _IDLE_SHARE * (now - self._looked):
                self._busy = now
            self._used, self._looked = used, now
        since = f"after step {steps:,}" if steps else "before its first step"
        if now - self._stepped > self._limit:
            return (
                f"The script hung {since}: it took no step for {self._limit:g} s. If it is slow, raise --hang-seconds."
            )
        if now - self._busy > max(_IDLE_SECONDS, self._limit / 5):
            return f"The script hung {since}: it took no step, and did no work, for {now - self._busy:.0f} s."
        return None


def _processor_seconds() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])  # its own, and that of its children that have ended
    return total


def _watch(out: Path, script: subprocess.Popen[bytes], look: Callable[[], Look], silence: _Silence) -> int:
    """The job's exit code."""
    while script.poll() is None:
        steps, enough = look()
        if enough:
            (out / ENDED_FILE).touch()
            return _say(f"--- {enough}", 0)
        if hung := silence.hung(steps):
            (out / HUNG_FILE).write_text(hung)
            return _say(f"error: {hung}", 1)
        with contextlib.suppress(subprocess.TimeoutExpired):
            script.wait(_POLL_SECONDS)
    return script.returncode


def _say(line: str, exit_code: int) -> int:
    os.write(sys.stderr.fileno(), os.fsencode(f"\n{line}\n"))
    return exit_code


def _stop_script() -> None:
    """Give it a moment to release what it holds, such as shared memory. The job's keeper kills whatever is left."""
    processes = psutil.Process().children(recursive=True)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.terminate()
    psutil.wait_procs(processes[:1], _SECONDS_TO_STOP)


def supervise(
    out: Path, command: Sequence[str], injection: Injection, look: Callable[[], Look], hang_seconds: float
) -> NoReturn:
    """Run `command` until it ends, hangs or `look` has seen enough."""
    (out / SCRIPT_FOLDER).mkdir()
    try:
        script = subprocess.Popen(command, env=injection.environ())
    except OSError as error:
        sys.exit(_say(f"error: cannot start {command[0]}: {error.strerror}", CANNOT_START))
    exit_code = _watch(out, script, look, _Silence(hang_seconds))
    _stop_script()
    if exit_code < 0:  # die as the script did, so that the job's state says why
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    sys.exit(exit_code)
