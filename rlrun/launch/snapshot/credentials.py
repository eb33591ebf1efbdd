"""Recognise keys and credentials, so that they stay out of snapshots, job files and logs."""

import fnmatch
import mmap
import os
import re
from pathlib import Path

from rlrun.runs.redaction import is_secret

_MIN_LENGTH = 12  # shorter values turn up in ordinary text
_FILES = (".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".pypirc", ".git-credentials", "kaggle.json")
_FOLDERS = {".ssh", ".aws", ".gnupg"}
_SAMPLES = (".example", ".sample", ".template")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/]")


def known_secrets() -> list[bytes]:
    """The values of this process's variables that are named like a credential."""
    return [
        os.fsencode(value)
        for name, value in os.environ.items()
        if is_secret(name) and len(value) >= _MIN_LENGTH and not value.startswith("/")
    ]


def is_credential_file(path: str) -> bool:
    *folders, name = path.split("/")
    named = not name.endswith(_SAMPLES) and any(fnmatch.fnmatchcase(name, pattern) for pattern in _FILES)
    return named or not _FOLDERS.isdisjoint(folders)


def holds_credential(content: bytes, secrets: list[bytes]) -> bool:
    return any(secret in content for secret in secrets) or _PRIVATE_KEY.search(content) is not None


def mask_secrets(log: Path) -> None:
    """Overwrite secrets in place, so that a reader who follows the log keeps its position."""
    if not (secrets := known_secrets()) or not log.stat().st_size:
        return
    with log.open("r+b", buffering=0) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for secret in secrets:
            for found in [match.start() for match in re.finditer(re.escape(secret), content)]:
                os.pwrite(file.fileno(), b"*" * len(secret), found)
