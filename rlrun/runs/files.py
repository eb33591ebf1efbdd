"""Write rlrun's own files whole or not at all, write a user's outputs through, and read stored JSON."""

import errno
import json
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError

# The files that this process has written or is about to write, which `outputs` tells from a repository's code.
written: set[Path] = set()


class DamagedError(UsageError):
    """A stored file is empty, cut short or garbled. One of a newer format is not damaged."""


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError, PermissionError):  # some file systems have no modes
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. Its content reaches `path` only if the block succeeds.

    A plain file is replaced in one step, and keeps its mode. A link or a pipe is written through.
    """
    written.add(path.absolute())
    if _survives_renaming(path):
        with _renaming(path) as partial:
            yield partial
        return
    with tempfile.TemporaryDirectory(prefix="rlrun-") as folder:
        yield (partial := Path(folder, "partial"))
        with partial.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)


def _survives_renaming(path: Path) -> bool:
    try:
        info = path.lstat()
    except FileNotFoundError:
        return True
    return stat.S_ISREG(info.st_mode) and info.st_nlink == 1 and os.access(path.parent, os.W_OK)


def require_writable(path: Path | None, option: str, *, make_folders: bool = False) -> None:
    """Refuse now what could otherwise fail only after the work is done. `make_folders` allows missing ones."""
    if path is None:
        return
    if problem := _write_problem(path, make_folders):
        raise UsageError(f"{option} {path}: {problem}. Name a file in a folder that exists and can be written to.")
    written.add(path.absolute())


def _write_problem(path: Path, make_folders: bool) -> str | None:
    """Found without opening the file, which would end the input of a pipe's reader."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        folder = Path(os.path.realpath(path)).parent
        while make_folders and not path.is_symlink() and not folder.exists():
            folder = folder.parent
        if not folder.exists():
            return f"there is no folder {folder}"
        return None if os.access(folder, os.W_OK | os.X_OK) else f"the folder {folder} is read-only"
    except OSError as error:
        return str(error.strerror).lower()
    if stat.S_ISDIR(mode):
        return "it is a folder"
    return None if os.access(path, os.W_OK) else "it is read-only"


def write_text(path: Path, text: str) -> None:
    """Write a file whose name rlrun chose. A link that stands in its place is replaced, and never followed."""
    written.add(path.absolute())
    with _renaming(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_output(path: Path, text: str) -> None:
    """Write where a user asked, in place, since that may be a link, a pipe or /dev/stdout."""
    written.add(path.absolute())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def write_json(path: Path, value: Any) -> None:
    with _renaming(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_versioned(path: Path, newest_format: int, **json_options: Any) -> dict[str, Any]:
    """Read a JSON object that carries a `format` number, refusing one that a later rlrun wrote."""
    if (value := read_if_present(path, newest_format, **json_options)) is None:
        raise UsageError(f"Cannot read {path}: {os.strerror(errno.ENOENT)}.")
    return value


def read_if_present(path: Path | str, newest_format: int, **json_options: Any) -> dict[str, Any] | None:
    """As `read_versioned`, or None if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib would be most of `status`'s time)
            value = json.loads(file.read(), **json_options)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(value, dict) or type(value.get("format")) is not int:
        raise DamagedError(f"{path} was not written by rlrun: it has no format number.")
    if value["format"] > newest_format:
        raise UsageError(f"{path} has format {value['format']}, and this rlrun reads up to {newest_format}. Upgrade.")
    return value
