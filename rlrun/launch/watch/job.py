"""Make a job in which a watcher runs the script, and tell afterwards whether that script went wrong."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.launch.jobs.exit_status import crash_in_output
from rlrun.launch.jobs.job import OUT, Job
from rlrun.launch.jobs.state import FAILED, JobStatus
from rlrun.launch.watch.supervisor import ENDED_FILE, HUNG_FILE

# The variables are the script's, so the watcher ignores them. It is handed its own path, with the frozen rlrun first.
_START = "import sys; sys.path[:0] = sys.argv[1].split(':'); import {} as w; w.main(*sys.argv[2:])"


def watched(job: Job, watcher: str, runner: Path, arguments: Sequence[str]) -> Job:
    """The job that calls `main(*arguments, output folder, *job.command)` of the module `watcher`, from `runner`."""
    path = ":".join(filter(None, [str(runner), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-E", "-P", "-c", _START.format(watcher), path, *arguments, OUT, *job.command]
    return replace(job, command=command, private=True, resumable=False)


def script_trouble(status: JobStatus, steps: int) -> str | None:
    """How the script of a job that has ended hung or crashed, after that many steps."""
    if (hung := status.out / HUNG_FILE).exists():
        return hung.read_text()
    when = f"after step {steps:,}" if steps else "before its first step"
    if status.state in FAILED:
        return f"The script {'was stopped' if status.timed_out else 'crashed'} {when}: {status.cause}"
    # A script that the watcher ended has a right to complain.
    if not (status.out / ENDED_FILE).exists() and (crash := crash_in_output(status)):
        return f"The script crashed {when}, although it exited with 0: {crash}"
    return None
