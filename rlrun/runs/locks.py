"""File locks that die with their process, and that any reader can test without write access.

These are plain `flock`s, which every release of rlrun takes on the same files. `filelock` has no shared mode, cannot
lock a file that holds data, and takes no POSIX lock.

On GPFS an `flock` is local to its node, so there a POSIX lock is taken too. Like an `flock`, it belongs to the open
file and not to the process. Other file systems may make one kind of the other, and the two could block each other.
"""

import fcntl
import functools
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_LOCAL_OPTIONS = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}  # of Lustre and NFS


class LockedError(OSError):
    """Another process held a lock for too long."""


@functools.cache
def _mount(device: int) -> tuple[str, set[str]]:
    """The type and the options of a file system. Only Linux tells."""
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind, *_, options = line.partition(" - ")[2].split()
                return kind, set(options.split(","))
    return "", set()


def local_locks(path: Path) -> str | None:
    """Why a lock under `path` would hold on one node only, as far as its mount shows."""
    kind, options = _mount(path.stat().st_dev)
    found = sorted(options & _LOCAL_OPTIONS)
    return f"{path} is on {kind}, mounted with {found[0]}" if found else None


def _lock(file: IO[bytes], shared: bool, wait: bool) -> None:
    fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    if _mount(os.fstat(file.fileno()).st_dev)[0] == "gpfs":
        whole_file = struct.pack("hhqqi4x", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        try:
            fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, whole_file)
        except (BlockingIOError, PermissionError):  # POSIX allows either for a lock that is taken
            fcntl.flock(file, fcntl.LOCK_UN)
            raise BlockingIOError from None


@contextmanager
def exclusive(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Wait for the lock on `path`, and hold it. The file is created if need be, and stays.

    Raises `LockedError` after `seconds`.
    """
    with path.open("ab") as file:
        if seconds is None:
            _lock(file, shared=False, wait=True)
        else:
            deadline = time.monotonic() + seconds
            while not try_lock(file):
                if time.monotonic() >= deadline:
                    raise LockedError(f"{path} is locked")
                time.sleep(0.05)
        yield


def lock_shared(file: IO[bytes]) -> None:
    """Wait for a shared lock, which lasts until `file` is closed."""
    _lock(file, shared=True, wait=True)


def try_lock(file: IO[bytes], *, shared: bool = False) -> bool:
    """Take a lock that lasts until `file` is closed, unless another is in its way."""
    try:
        _lock(file, shared, wait=False)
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
