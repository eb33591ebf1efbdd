"""Note when each line of the changed files first runs, and put back what a run is meant to undo.

It runs in the script's own Python, which may be 3.9 and has no rlrun. A file is known by its name and its content,
since the script may import an installed copy.
"""

from __future__ import annotations

import functools
import importlib.machinery
import json
import os
import sys
import threading
import time
import zlib
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_FOLDER = Path(os.environ["RLRUN_DIFF"])
_SETTINGS = json.loads((_FOLDER / "settings.json").read_text())
_paths: dict[str, str | None] = {}
_seen: set[tuple[str, int]] = set()


def _path(file: str) -> str | None:
    """In the repository, if this is one of the changed files."""
    if file not in _paths:
        _paths[file] = None  # reading it comes back here
        by_content = _SETTINGS["changed"].get(file.rpartition("/")[2])
        if by_content and Path(file).is_file():
            _paths[file] = by_content.get(str(zlib.crc32(Path(file).read_bytes())))
    return _paths[file]


@functools.cache
def _lines_file(process: int) -> int:
    return os.open(_FOLDER / f"{process}.lines", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def _note(file: str, line: int) -> None:
    _seen.add((file, line))
    os.write(_lines_file(os.getpid()), f"{json.dumps([_paths[file], line, time.time()])}\n".encode())


def _trace_lines(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "line" and (frame.f_code.co_filename, frame.f_lineno) not in _seen:
        _note(frame.f_code.co_filename, frame.f_lineno)
    return _trace_lines


def _trace_calls(frame: FrameType, event: str, argument: Any) -> Any:
    file = frame.f_code.co_filename
    return _trace_lines if (_paths[file] if file in _paths else _path(file)) else None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Any other file, such as a config, counts as having run once it is opened. That is noted as its line 0."""
    if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        file = str(arguments[0])
        if not file.endswith(".py") and _path(file) and (file, 0) not in _seen:
            _note(file, 0)


def trace() -> None:
    sys.addaudithook(_audit)
    threading.settrace(_trace_calls)
    sys.settrace(_trace_calls)


def undo() -> None:
    """The watcher has undone the edits in the run's copy of the repository. This undoes them in an installed copy."""
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def undone_code(self: Any, name: str) -> CodeType:
        text = _SETTINGS["undone"].get(_path(self.path))
        return get_code(self, name) if text is None else self.source_to_code(text, self.path)

    loader.get_code = undone_code
