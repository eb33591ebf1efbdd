"""The process of a probe's job. It starts the script, reads its trace as it grows, and ends it once that is clear.

Since the job ends itself, it needs nobody watching, here or on a node of a cluster.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from rlrun.launch.local.keeper import CANNOT_START
from rlrun.probes.catalog import PROBES
from rlrun.probes.options import ENV_ID, Actions, ProbeOptions
from rlrun.probes.probe import Probe
from rlrun.probes.trace import count_steps, read_trace

# In the job's output folder. The last one is there if the watcher ended a script that had done its part.
TRACE_FOLDER, SCRIPT_FOLDER, HUNG_FILE, ENDED_FILE = "trace", "script", "hung.txt", "ended"

_IDLE_SECONDS = 60  # without a step and without using the processor
_IDLE_SHARE = 0.02  # of one core
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 2
_IN_FLIGHT = 64  # steps; the newest ones of several workers may not all be written yet


@dataclass(frozen=True)
class Run:
    """One run of one probe."""

    options: ProbeOptions
    name: str
    actions: Actions
    seed: int
    index: int  # among the runs of that seed

    @property
    def probe(self) -> Probe:
        return PROBES[self.name](self.options, self.actions)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Run":
        fields = json.loads(text)
        return cls(**fields | {"options": ProbeOptions(**fields["options"])})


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


def _watch(run: Run, out: Path, script: subprocess.Popen[bytes]) -> int:
    """The job's exit code."""
    probe, folder, silence = run.probe, out / TRACE_FOLDER, _Silence(run.options.hang_seconds)
    size, seen = probe.task(run.index).action_size, 0
    while script.poll() is None:
        steps = count_steps(folder, size)
        if hung := silence.hung(steps):
            (out / HUNG_FILE).write_text(hung)
            return _say(f"error: {hung}", 1)
        if steps >= probe.budget:
            return _end(out, "the probe's budget is spent")
        if steps - _IN_FLIGHT > 1.02 * seen:
            if probe.clear_at(read_trace(folder, size)[: steps - _IN_FLIGHT], after=seen):
                return _end(out, "the probe has its answer")
            seen = steps - _IN_FLIGHT
        with contextlib.suppress(subprocess.TimeoutExpired):
            script.wait(_POLL_SECONDS)
    return script.returncode


def _end(out: Path, why: str) -> int:
    (out / ENDED_FILE).touch()
    return _say(f"--- {why}", 0)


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


def main(stored_run: str, out_folder: str, *command: str) -> None:
    run, out = Run.from_json(stored_run), Path(out_folder)
    for name in (TRACE_FOLDER, SCRIPT_FOLDER):
        (out / name).mkdir()
    task = run.probe.task(run.index).to_json() | {"env_id": ENV_ID, "seed": run.seed}
    (out / TRACE_FOLDER / "task.json").write_text(json.dumps(task))
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent / "injected"), os.environ.get("PYTHONPATH")]))
    # Runs that are cut short on a toy do not belong in the user's wandb project.
    variables = {"WANDB_MODE": "disabled", **os.environ, "PYTHONPATH": path, "RLRUN_PROBE": str(out / TRACE_FOLDER)}
    try:
        script = subprocess.Popen(command, env=variables)
    except OSError as error:
        sys.exit(_say(f"error: cannot start {command[0]}: {error.strerror}", CANNOT_START))
    exit_code = _watch(run, out, script)
    _stop_script()
    if exit_code < 0:  # die as the script did, so that the job's state says why
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    sys.exit(exit_code)
