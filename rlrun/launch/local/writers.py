"""Stop the processes of a run that nothing supervises. They are known by the log that they append to."""

import contextlib
import time
from collections.abc import Collection
from pathlib import Path

import psutil

_SECONDS_TO_SAVE = 90


def ask_writers(logs: Collection[Path], seconds: float = _SECONDS_TO_SAVE) -> list[psutil.Process]:
    """Ask the head of each family to save and stop, and wait until it has closed the log. Returns the families."""
    paths = {str(log.resolve()) for log in logs}
    found = psutil.process_iter(["ppid"]) if paths else ()
    writers = {each.pid: each for each in found if each != psutil.Process() and _appends_to(each, paths)}
    heads = [each for each in writers.values() if each.info["ppid"] not in writers]
    members = list(heads)
    for head in heads:
        with contextlib.suppress(psutil.Error):
            members += head.children(recursive=True)
            head.terminate()
    deadline = time.monotonic() + seconds
    while any(_appends_to(head, paths) for head in heads) and time.monotonic() < deadline:
        time.sleep(0.05)
    return members


def stop_writers(logs: Collection[Path], seconds: float = _SECONDS_TO_SAVE) -> None:
    """As `ask_writers`, and then kill what is left of them."""
    for member in ask_writers(logs, seconds):
        with contextlib.suppress(psutil.Error):
            member.kill()


def _appends_to(process: psutil.Process, files: set[str]) -> bool:
    try:
        return any(file.path in files and getattr(file, "mode", "") == "a" for file in process.open_files())
    except psutil.Error:
        return False
