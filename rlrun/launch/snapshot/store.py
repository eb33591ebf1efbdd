"""Keep snapshots on disk: write one under its hash, hold it against `gc`, and mend one that was damaged."""

import functools
import logging
import os
import re
import secrets
import shutil
from pathlib import Path
from typing import IO, Any

from rlrun.digest import digest, json_digest
from rlrun.errors import UsageError
from rlrun.launch.snapshot.credentials import holds_credential, is_credential_file, known_secrets
from rlrun.launch.snapshot.files import Sources, read_all
from rlrun.runs.files import DamagedError, read_if_present, write_json
from rlrun.runs.home import ignore_home, runs_home
from rlrun.runs.locks import lock_shared

logger = logging.getLogger(__name__)

FORMAT = 1
ID_LENGTH = 20
ID_PATTERN = re.compile(rf"\b[0-9a-f]{{{ID_LENGTH}}}\b")
_hash = functools.partial(digest, length=ID_LENGTH)
MANIFEST = "snapshot.json"
_LINK, _PROGRAM, _PLAIN = b"l", b"x", b"f"  # a file is hashed with its kind
_held: dict[Path, IO[bytes]] = {}  # open for this process's life: `gc` spares what is locked


def snapshots_home() -> Path:
    return runs_home() / ".snapshots"


def write_snapshot(files: Sources, layout: dict[str, Any]) -> Path:
    """The folder of the snapshot with these files, whole and held."""
    contents, known = read_all(files), known_secrets()
    suspects = [path for path in contents if not path.startswith("runner/")]
    for path in [path for path in suspects if is_credential_file(path) or holds_credential(contents[path], known)]:
        logger.warning("%s looks like it holds a credential, so the snapshot leaves it out.", path.partition("/")[2])
        del contents[path]
    kinds = {path: _LINK if file.link else _PROGRAM if file.executable else _PLAIN for path, file in files.items()}
    digests = {path: _hash(kinds[path] + content) for path, content in sorted(contents.items())}
    manifest = {"format": FORMAT, **layout, "files": digests}
    place = snapshots_home() / json_digest(manifest, ID_LENGTH)
    if hold(place) and is_whole(place):
        return place
    ignore_home(place)
    partial = place.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        for folder in _folders(manifest):
            (partial / folder).mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            _write(partial / path, kinds[path], content)
        write_json(partial / MANIFEST, manifest)
        try:
            partial.rename(place)
        except OSError:  # it is there but damaged, or another process stored it first
            _mend(place, partial, manifest)
    except OSError as error:
        raise UsageError(f"Cannot store a snapshot in {place.parent}: {error.strerror}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    hold(place)
    return place


def _folders(manifest: dict[str, Any]) -> list[str]:
    """Those that must be there even if they hold no file."""
    return [f"code/{manifest['workdir']}", *manifest["config_dirs"]]


def _write(file: Path, kind: bytes, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if kind == _LINK:
        file.symlink_to(os.fsdecode(content))
    else:
        file.write_bytes(content)
        file.chmod(0o555 if kind == _PROGRAM else 0o444)


def _mend(place: Path, fresh: Path, manifest: dict[str, Any]) -> None:
    """File by file, since jobs may be running in it."""
    for folder in _folders(manifest):
        (place / folder).mkdir(parents=True, exist_ok=True)
    damaged = [path for path, hashed in manifest["files"].items() if not _is_intact(place / path, hashed)]
    for path in damaged + [MANIFEST] * (_intact_manifest(place) is None):
        (place / path).parent.mkdir(parents=True, exist_ok=True)
        (fresh / path).replace(place / path)


def is_whole(place: Path) -> bool:
    """Whether every file is there as it was frozen. A snapshot of a newer format is refused."""
    if (manifest := _intact_manifest(place)) is None:
        return False
    has_folders = all((place / folder).is_dir() for folder in _folders(manifest))
    return has_folders and all(_is_intact(place / path, hashed) for path, hashed in manifest["files"].items())


def _intact_manifest(place: Path) -> dict[str, Any] | None:
    try:
        manifest = read_if_present(place / MANIFEST, FORMAT)
    except DamagedError:
        return None
    return manifest if json_digest(manifest, ID_LENGTH) == place.name else None


def _is_intact(file: Path, hashed: str) -> bool:
    try:
        if file.is_symlink():
            return _hash(_LINK + os.readlink(os.fsencode(file))) == hashed  # noqa: PTH115 (pathlib would tidy it)
        content = file.read_bytes()
    except OSError:
        return False
    return any(_hash(kind + content) == hashed for kind in (_PLAIN, _PROGRAM))  # not every file system keeps modes


def hold(place: Path) -> bool:
    """Keep `gc` off a snapshot while this process lives, and say whether it is there."""
    try:
        file = (place / MANIFEST).open("rb")
    except OSError:
        return False
    lock_shared(file)
    if previous := _held.pop(place, None):
        previous.close()
    _held[place] = file
    return (place / MANIFEST).exists()


def note_repository(root: Path) -> None:
    """Tell `gc` where to look for release records."""
    note = snapshots_home() / f".repository-{_hash(os.fsencode(root))}"
    if not note.exists() or note.read_bytes() != os.fsencode(root):
        note.write_bytes(os.fsencode(root))


def known_repositories() -> list[Path]:
    """The repositories of which this home has held a snapshot."""
    notes = {file.name: file.read_bytes() for file in snapshots_home().glob(".repository-*")}
    return [Path(os.fsdecode(root)) for name, root in notes.items() if name.endswith(_hash(root))]
