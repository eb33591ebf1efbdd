"""A run's folder: where its files are, what they hold, and who may write to it."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from rlrun.errors import UsageError
from rlrun.runs.files import DamagedError
from rlrun.runs.home import ignore_home, runs_home as runs_home
from rlrun.runs.locks import is_locked, try_lock
from rlrun.runs.stored import dump, load

log = logging.getLogger(__name__)

FORMAT = 1
_NAME_BYTES = 232  # of the 255 in a file's name, which leaves room for a time stamp and a hash


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`run.json`: what ran, from which code, and where."""

    id: str
    release: str
    commit: str | None
    dirty: bool
    case: str
    config: dict[str, Any]
    derived: dict[str, Any] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # module name -> hash of its file
    exact: bool = True  # whether the same code, config and seed give the same fingerprint
    inexact_reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Result:
    """`result.json`: how a run ended. An interrupted run has none."""

    status: Literal["finished", "failed"]
    score: float | None = None
    frames: int = 0
    updates: int = 0
    seconds: float = 0.0
    batched: int = 1  # how many seeds trained together, and shared their time out as `seconds`
    fingerprint: str | None = None
    error: str | None = None
    warning: str | None = None  # why the score may not mean what it seems to


def path_safe(name: str) -> str:
    """`name` as one harmless part of a path. Different names may give the same part."""
    safe = re.sub(r"[^\w.+=-]+", "_", name).lstrip(".-")[:60]
    return safe.encode()[:_NAME_BYTES].decode(errors="ignore") or "_"


def fresh_path(name: str) -> Path:
    """A path under `runs_home()` that sorts by time and that no other process picks."""
    return runs_home() / f"{time.strftime('%Y%m%d-%H%M%S')}-{path_safe(name)}-{secrets.token_hex(2)}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_file = path / "run.json"
        self.metrics_file = path / "metrics.jsonl"
        self.result_file = path / "result.json"
        self.log_file = path / "run.log"
        self.checkpoints = path / "checkpoints"
        self.videos = path / "videos"
        self._lock_file = path / ".lock"

    def manifest(self) -> Manifest:
        try:
            manifest = load(Manifest, self.manifest_file, FORMAT) if self.manifest_file.exists() else None
        except DamagedError as error:
            raise DamagedError(f"{error} Repeat the `rlrun train` command, which starts the run again.") from None
        if manifest is None:
            raise UsageError(f"{self.path} is not a run folder: it has no run.json. `rlrun status` lists the runs.")
        return manifest

    def result(self) -> Result | None:
        """None for a run that has not ended, or whose result is damaged, which `rlrun resume` then writes anew."""
        try:
            return load(Result, self.result_file, FORMAT)
        except DamagedError as error:
            log.warning("%s The run counts as unfinished.", error)
            return None

    def was_started(self) -> bool:
        """Whether rlrun has trained here. Other programs write a run.json too."""
        return self._lock_file.exists() and self.log_file.exists()

    def is_whole(self) -> bool:
        """Whether it has both its description and its result."""
        return _is_readable(Manifest, self.manifest_file) and _is_readable(Result, self.result_file)

    def set_aside_damage(self) -> None:
        """Make way for the run to go on. Without run.json it has to start again, so all that it wrote is moved."""
        if not self.was_started() or self.in_use():
            return
        if not _is_readable(Manifest, self.manifest_file):
            damaged = [self.manifest_file, self.metrics_file, self.result_file, self.checkpoints, self.videos]
        else:
            damaged = [] if _is_readable(Result, self.result_file) else [self.result_file]
        if damaged := [path for path in damaged if path.exists()]:
            aside = next(path for n in itertools.count(1) if not (path := self.path / f"damaged-{n}").exists())
            with self.locked():
                aside.mkdir()
                for path in damaged:
                    path.rename(aside / path.name)
            log.warning("%s was damaged, so it runs again. What it could not use is kept in %s.", self.path, aside.name)

    def write_manifest(self, manifest: Manifest) -> None:
        dump(self.manifest_file, FORMAT, manifest)

    def write_result(self, result: Result) -> None:
        dump(self.result_file, FORMAT, result)

    def require_unused(self) -> None:
        """Refuse a folder in which a new run would overwrite something."""
        for path in (self.manifest_file, self.metrics_file, self.result_file, self.checkpoints):
            if path.exists():
                raise UsageError(f"{path} is already there, and a new run would replace it. Choose another run_dir.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and be its only writer. The lock dies with the process, even on `kill -9`."""
        ignore_home(self.path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            file = self._lock_file.open("ab")
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. Choose another run_dir.") from None
        with file:
            for _ in range(10):  # `in_use` in another process holds the lock for an instant
                if try_lock(file):
                    break
                time.sleep(0.05)
            else:
                raise UsageError(f"Another process is writing to {self.path}. Wait for it, or choose another run_dir.")
            yield

    def in_use(self) -> bool:
        """Whether a live process holds the folder. Needs no write access."""
        return is_locked(self._lock_file)


def _is_readable(cls: type[Manifest | Result], path: Path) -> bool:
    """A file of a newer format is still refused."""
    try:
        return load(cls, path, FORMAT) is not None
    except DamagedError:
        return False
