"""Short hashes. Stored folders and records are named by them, so their values must never change."""

import hashlib
import json
from typing import Any


def digest(content: bytes, length: int = 16) -> str:
    return hashlib.sha256(content).hexdigest()[:length]


def json_digest(value: Any, length: int = 16) -> str:
    """The digest of a value that JSON can hold, whatever the order of its keys."""
    return digest(json.dumps(value, sort_keys=True).encode(), length)
