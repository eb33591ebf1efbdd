"""What a job's folder says about it. These files are all the state there is, so any later shell can attach."""

import dataclasses
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TextIO

from rlrun.runs.files import DamagedError
from rlrun.runs.locks import exclusive, is_locked
from rlrun.runs.stored import dump, load

FORMAT = 1
JOB_FILE = "job.json"
STATE_FILE = "job-state.json"
LOG_FILE = "job.log"
LOCK_FILE = ".job.lock"

State = Literal["pending", "running", "finished", "failed", "out_of_memory", "cancelled", "lost"]
LIVE = ("pending", "running")
FAILED = ("failed", "out_of_memory")


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    folder: Path
    name: str
    state: State
    cause: str = ""  # one line: why it waits, or why it did not finish
    exit_code: int | None = None  # negative: killed by that signal
    signalled: bool = False  # it was asked to stop; only a resumable job can then be `finished`
    timed_out: bool = False
    seconds: float = 0.0  # wall time of the last attempt
    hardware: dict[str, Any] = field(default_factory=dict)  # of the last attempt's machine
    attempt: int = 0
    requeues: int = 0
    crashes: list[str] = field(default_factory=list)  # the cause of each earlier attempt that failed
    output_start: int = 0  # the byte of the log at which the last attempt's output begins
    output_end: int = 0  # and the one at which it ends
    files: dict[str, int] = field(default_factory=dict)  # sizes of some that it wrote, to tell when they show

    # Who answers for the job: a batch and, on Slurm, one element of one of its arrays.
    batch: str = ""
    array: str = ""
    element: int = 0
    slurm_id: str = ""
    process: tuple[int, float] | None = None  # the id and start time of its keeper
    cancel_asked: bool = False
    patience: float | None = None  # set when it cannot go on by itself: the seconds that it is worth waiting
    damaged: bool = False  # its file cannot be read, so this is what the rest of its folder shows

    @property
    def live(self) -> bool:
        return self.state in LIVE

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    @property
    def out(self) -> Path:
        """The output folder of a private job's last attempt."""
        return self.folder / f"attempt-{self.attempt}" / "out"

    @property
    def view(self) -> Path:
        """That attempt's copy of the snapshot. Afterwards it holds only what the command wrote."""
        return self.folder / f"attempt-{self.attempt}" / "view"

    def but(self, **changes: Any) -> "JobStatus":
        return dataclasses.replace(self, **changes)


_NOT_STORED = ("folder", "patience", "damaged")


def read_state(folder: Path) -> JobStatus | None:
    """The last thing written, which `verify` checks against what is alive. None if the job was never submitted."""
    try:
        return load(JobStatus, f"{folder}/{STATE_FILE}", FORMAT, folder=folder)
    except DamagedError:
        return JobStatus(
            folder=folder,
            name=folder.name,
            state="running" if is_locked(folder / LOG_FILE) else "lost",
            cause=f"its {STATE_FILE} is damaged",
            batch=str(folder / "unknown-batch"),  # which nobody holds
            damaged=True,
        )


def update_state(folder: Path, change: Callable[[JobStatus | None], JobStatus | None]) -> JobStatus | None:
    """Store and return what `change` makes of the state, unless that is None. No other process comes between."""
    with exclusive(folder / LOCK_FILE):
        if changed := change(read_state(folder)):
            dump(folder / STATE_FILE, FORMAT, changed, omit=_NOT_STORED)
        return changed


def open_output(status: JobStatus) -> TextIO:
    """The log, opened where the last attempt began to print. It can be larger than memory."""
    file = status.log.open("rb")
    file.seek(status.output_start)
    return io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")


def log_tail(path: Path, lines: int = 20, start: int = 0) -> str:
    """The last lines of a log after byte `start`, without terminal codes."""
    try:
        with path.open("rb") as file:
            file.seek(max(start, file.seek(0, os.SEEK_END) - 16_384))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    text = re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f]", "", text)
    return "\n".join([line.rstrip() for line in text.splitlines() if line.strip()][-lines:])
