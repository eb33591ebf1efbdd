"""What git says about a repository's commits. Nothing here writes to it."""

from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.snapshot.files import git
from rlrun.release.record.model import Commit


def _ask(repository: Path, *arguments: str) -> str:
    """Git's answer, or "" if it has none."""
    try:
        return git(repository, *arguments).decode(errors="replace").strip()
    except UsageError:
        return ""


def resolve(repository: Path, ref: str) -> str:
    commit = _ask(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise UsageError(f"{ref!r} names no commit in {repository}. Check its spelling, or fetch it.")
    return commit


def merge_base(repository: Path, one: str, other: str) -> str | None:
    return _ask(repository, "merge-base", one, other) or None


def commits_between(repository: Path, old: str, new: str) -> list[Commit]:
    """Those that `new` has and `old` lacks, newest first. Empty if the repository lacks either."""
    log = _ask(repository, "log", "--no-show-signature", "--format=%H %s", "--end-of-options", f"{old}..{new}", "--")
    return [Commit(id=line.partition(" ")[0], subject=line.partition(" ")[2]) for line in log.split("\n") if line]


def parents_between(repository: Path, old: str, new: str) -> dict[str, list[str]]:
    """The parents of each commit that `new` has and `old` lacks. Parents come before their children."""
    lines = _ask(repository, "rev-list", "--parents", "--topo-order", "--reverse", f"{old}..{new}", "--")
    return {commit: parents for commit, *parents in map(str.split, lines.splitlines())}
