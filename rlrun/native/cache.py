"""Compiled code on disk, shared by parallel jobs and by machines.

An entry is one zip file, which appears by an atomic rename and carries its own checksums. A job unpacks it into a
private folder, so nothing that happens to the cache later can reach a running job. Locks only save work: where a
network file system does not honour them, two jobs compile the same entry and both are right.
"""

import contextlib
import logging
import os
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from rlrun.runs.cache import cache_folder, cache_limit_bytes
from rlrun.runs.files import replacing
from rlrun.runs.locks import exclusive

log = logging.getLogger(__name__)

_LOCK_SECONDS = 600
_STALE_SECONDS = 24 * 3600


class CompileCache:
    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self.folder = folder
        self.limit_bytes = limit_bytes

    @classmethod
    def from_environment(cls) -> "CompileCache":
        return cls(cache_folder() / "compiled", cache_limit_bytes())

    @contextlib.contextmanager
    def unpacked(self, key: str, build: Callable[[Path], None]) -> Iterator[Path]:
        """Yield a temporary folder with the entry's files. If need be, `build` writes them there first."""
        entry = self.folder / f"{key}.zip"
        with tempfile.TemporaryDirectory(prefix="rlrun-") as temporary:
            files = Path(temporary)
            if not _unpack(entry, files):
                with self._lock(key):
                    if not _unpack(entry, files):  # another job may have built it while this one waited
                        if entry.exists():
                            log.warning("The compile cache's entry %s is damaged, and is built again.", entry)
                        build(files)
                        self._store(entry, files)
            yield files

    @contextlib.contextmanager
    def _lock(self, key: str) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # a timeout is an OSError too
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusive(self.folder / f"{key}.lock", _LOCK_SECONDS))
            yield

    def _store(self, entry: Path, files: Path) -> None:
        try:
            with replacing(entry) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
                for file in files.iterdir():
                    archive.write(file, file.name)
        except OSError as error:
            log.warning("Cannot keep compiled code in %s: %s. Set RLRUN_CACHE.", self.folder, error.strerror)
        else:
            self._trim()

    def _trim(self) -> None:
        """Remove the entries used longest ago until the rest fit, and what killed jobs left behind."""
        found = []
        for path in self.folder.iterdir():
            with contextlib.suppress(OSError):  # another job is trimming too
                found.append((path, path.stat()))
        total = 0
        for path, stat in sorted(found, key=lambda item: -item[1].st_mtime):
            is_entry = path.suffix == ".zip"
            total += stat.st_size if is_entry else 0
            if total > self.limit_bytes if is_entry else stat.st_mtime < time.time() - _STALE_SECONDS:
                with contextlib.suppress(OSError):
                    path.unlink()


def _unpack(entry: Path, files: Path) -> bool:
    try:
        with zipfile.ZipFile(entry) as archive:
            if not archive.namelist() or archive.testzip():
                return False
            archive.extractall(files)
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False
    with contextlib.suppress(OSError):
        os.utime(entry)
    return True
