"""Find the files in which a shell captures this process's output, as with `> out.json` or `| tee check.log`."""

import contextlib
import os
import stat
from pathlib import Path


def capturing_files() -> set[Path]:
    """Read from /proc, so there are none on a system without it."""
    files, pipes = set(), set()
    unseen = [Path("/proc/self/fd", number) for number in "12"]
    while unseen:
        descriptor = unseen.pop()
        with contextlib.suppress(OSError):
            if not descriptor.lstat().st_mode & stat.S_IWUSR:  # the link's mode is that of the open file
                continue
            if descriptor.is_file():
                files.add(descriptor.readlink())
            elif descriptor.is_fifo() and (pipe := descriptor.readlink()) not in pipes:
                pipes.add(pipe)
                unseen += _descriptors_of_readers(pipe)
    return files


def _descriptors_of_readers(pipe: Path) -> list[Path]:
    """Those of each process whose standard input is `pipe`: the next command of a pipeline."""
    found: list[Path] = []
    for process in os.scandir("/proc"):
        with contextlib.suppress(OSError):
            if process.name.isdecimal() and Path(process.path, "fd/0").readlink() == pipe:
                found += Path(process.path, "fd").iterdir()
    return found
