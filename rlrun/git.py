"""Ask git about a repository. Nothing here writes to it."""

import os
import subprocess
from pathlib import Path

from rlrun.errors import UsageError


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """What git prints. If it fails, the error quotes its message."""
    done = subprocess.run(["git", "--no-optional-locks", *arguments], cwd=folder, input=stdin, capture_output=True)
    if done.returncode:
        raise UsageError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def ask_git(folder: Path, *arguments: str) -> str | None:
    """For a question that may have no answer: not every folder is in a repository, nor is git always installed."""
    try:
        return os.fsdecode(git(folder, *arguments)).removesuffix("\n")
    except (UsageError, OSError):
        return None


def repository_root(folder: Path) -> Path | None:
    root = ask_git(folder, "rev-parse", "--show-toplevel")
    return Path(root) if root else None


def project_root() -> Path:
    """The root of the repository that the working directory is in, or else that directory."""
    return repository_root(Path.cwd()) or Path.cwd()


def find_commit(repository: Path, ref: str) -> str | None:
    return ask_git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


def resolve_commit(repository: Path, ref: str) -> str:
    if not (commit := find_commit(repository, ref)):
        raise UsageError(f"{ref!r} names no commit in {repository}. Check its spelling, or fetch it.")
    return commit


def merge_base(repository: Path, one: str, other: str) -> str | None:
    return ask_git(repository, "merge-base", one, other)


def subjects_between(repository: Path, old: str, new: str) -> dict[str, str]:
    """The subject of each commit that `new` has and `old` lacks, newest first. Empty if either is unknown."""
    log = ask_git(repository, "log", "--no-show-signature", "--format=%H %s", "--end-of-options", f"{old}..{new}", "--")
    lines = os.fsencode(log or "").decode(errors="replace").split("\n")  # records hold valid UTF-8 only
    return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines if line)}


def parents_between(repository: Path, old: str, new: str) -> dict[str, list[str]]:
    """The parents of each commit that `new` has and `old` lacks. Parents come before their children."""
    lines = ask_git(repository, "rev-list", "--parents", "--topo-order", "--reverse", f"{old}..{new}", "--") or ""
    return {commit: parents for commit, *parents in map(str.split, lines.splitlines())}
