"""A network file system may show a job's final state before the files that the job wrote. Wait for those too."""

import contextlib
import itertools
import time

from rlrun.launch.jobs.state import STATE_FILE, JobStatus

_MOST_FILES = 30  # in each place; results lie near the top of a folder


def files_written(status: JobStatus) -> dict[str, int]:
    """The sizes of a job's files, as its own node sees them."""
    sizes = {}
    for files in (status.folder.glob("[!.]*"), status.out.rglob("*"), status.view.rglob("*")):
        with contextlib.suppress(OSError):
            for file in itertools.islice((file for file in files if file.is_file()), _MOST_FILES):
                sizes[str(file.relative_to(status.folder))] = file.stat().st_size
    sizes.pop(STATE_FILE, None)
    return sizes


def await_files(status: JobStatus, delay: float) -> None:
    """Return when they show here, or `delay` seconds after the job ended."""
    if status.files:
        deadline = min(time.time(), (status.folder / STATE_FILE).stat().st_mtime) + delay
        while time.time() < deadline and not _all_shown(status):
            time.sleep(0.2)


def _all_shown(status: JobStatus) -> bool:
    try:
        return all((status.folder / name).stat().st_size >= size for name, size in status.files.items())
    except OSError:
        return False
