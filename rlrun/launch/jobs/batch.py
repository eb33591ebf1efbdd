"""A batch: the jobs that one process claimed at one time. Its lock tells others that the process is alive."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError
from rlrun.runs.files import DamagedError, read_if_present, write_json
from rlrun.runs.home import ignore_home, runs_home
from rlrun.runs.locks import exclusive, is_locked

FORMAT = 1
BATCH_FILE = "batch.json"


def batches_home() -> Path:
    return runs_home() / ".batches"


@contextmanager
def open_batch(folders: Sequence[Path], **details: Any) -> Iterator[Path]:
    """Create a batch's folder and hold its lock. `gc` finds jobs through it, wherever their folders are."""
    batch = batches_home() / secrets.token_hex(5)
    ignore_home(batch)
    with ExitStack() as stack:
        try:
            batch.mkdir(parents=True)
            stack.enter_context(exclusive(batch / "lock"))
        except OSError as error:
            raise UsageError(f"Cannot write to {batch.parent}: {error.strerror}. Set RLRUN_HOME elsewhere.") from None
        write_json(batch / BATCH_FILE, {"format": FORMAT, "jobs": [str(folder) for folder in folders], **details})
        yield batch


def is_held(batch: Path) -> bool:
    return is_locked(batch / "lock")


def read_batch(batch: Path) -> dict[str, Any]:
    """What `open_batch` stored; nothing if that is gone or damaged."""
    try:
        about = read_if_present(batch / BATCH_FILE, FORMAT) or {}
    except DamagedError:
        return {}
    jobs = about.get("jobs")
    return about if isinstance(jobs, list) and all(isinstance(folder, str) for folder in jobs) else {}
