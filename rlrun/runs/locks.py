"""File locks that die with their process, and that any reader can test without write access.

These are plain `flock`s, which every release of rlrun takes on the same files. `filelock` has no shared mode, cannot
lock a file that holds data, and is too slow to import for `status`.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock on `path`, and hold it. The file is created if need be, and stays."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def lock_shared(file: IO[bytes]) -> None:
    """Wait for a shared lock, which lasts until `file` is closed."""
    fcntl.flock(file, fcntl.LOCK_SH)


def try_lock(file: IO[bytes], *, shared: bool = False) -> bool:
    """Take a lock that lasts until `file` is closed, unless another is in its way."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Whether a live process holds an exclusive lock on `path`."""
    try:
        with path.open("rb") as file:
            return not try_lock(file, shared=True)
    except FileNotFoundError:
        return False
