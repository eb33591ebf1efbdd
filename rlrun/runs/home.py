"""The folder in which new runs, sweeps and snapshots go, and its .gitignore."""

import contextlib
import os
from fnmatch import fnmatchcase
from pathlib import Path

# What rlrun puts at the top of its home. The last is a run or a sweep that was given no run_dir.
_OWN_ENTRIES = [".gitignore", ".snapshots", ".batches", ".environments", ".outputs", "checks", "bisections", "shards"]
_OWN_ENTRIES += ["report", "tuning", f"{'[0-9]' * 8}-{'[0-9]' * 6}-*"]


def runs_home() -> Path:
    return Path(os.environ.get("RLRUN_HOME") or "runs").expanduser().absolute()


def is_own_entry(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _OWN_ENTRIES)


def ignore_home(path: Path) -> None:
    """Have git ignore the home, if `path` is or will be in it. In a folder of the user's, only rlrun's entries."""
    home = runs_home()
    if not path.absolute().is_relative_to(home) or os.path.lexists(home / ".gitignore"):
        return
    with contextlib.suppress(OSError):  # whoever writes to the home next says what is wrong with it
        home.mkdir(parents=True, exist_ok=True)
        shared = not all(is_own_entry(entry.name) for entry in home.iterdir())
        patterns = [f"/{entry}" for entry in _OWN_ENTRIES] if shared else ["*"]
        with (home / ".gitignore").open("x") as file:
            file.write("\n".join(["# Written by rlrun, which leaves this file alone from now on.", *patterns, ""]))
