"""Write files so that a reader sees the old content or the new, never a part, and read stored JSON."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It reaches the disk and replaces `path` only if the block succeeds."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_writable(path: Path, option: str) -> None:
    """Refuse now what could otherwise fail only after the work is done."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{option} {path}: name a file in a folder that exists and can be written to.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_output(path: Path, text: str) -> None:
    """Write where a user asked, in place, since that may be a pipe or /dev/stdout."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_versioned(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a JSON object that carries a `format` number, refusing one that a later rlrun wrote."""
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(value, dict) or type(value.get("format")) is not int:
        raise UsageError(f"{path} was not written by rlrun: it has no format number.")
    if value["format"] > newest_format:
        raise UsageError(f"{path} has format {value['format']}, and this rlrun reads up to {newest_format}. Upgrade.")
    return value
