"""Where compiled code is kept between runs, and how much of it."""

import os
from pathlib import Path

import platformdirs

from rlrun.errors import UsageError

DEFAULT_LIMIT_MB = 1000


def cache_folder() -> Path:
    return Path(os.environ.get("RLRUN_CACHE") or platformdirs.user_cache_path("rlrun")).expanduser()


def cache_limit_bytes() -> int:
    limit = os.environ.get("RLRUN_CACHE_MB") or str(DEFAULT_LIMIT_MB)
    if not limit.isdecimal():
        raise UsageError(f"RLRUN_CACHE_MB={limit!r} should be a whole number of megabytes.")
    return int(limit) * 10**6
