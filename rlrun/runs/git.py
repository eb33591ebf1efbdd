"""Ask git a question that may have no answer, since not every folder is in a repository."""

import subprocess
from pathlib import Path


def ask_git(folder: Path, *arguments: str) -> str | None:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments], cwd=folder, capture_output=True, errors="surrogateescape"
        )
    except OSError:
        return None
    return done.stdout.removesuffix("\n") if done.returncode == 0 else None


def repository_root(folder: Path) -> Path | None:
    root = ask_git(folder, "rev-parse", "--show-toplevel")
    return Path(root) if root else None
