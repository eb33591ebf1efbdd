"""Tell what rlrun's commands wrote into a repository from its code. An output makes no tree dirty and is never frozen.

Most outputs are known by their place or name. For one that the user named, a command leaves a note with the file's
modification time, so that the file counts as the user's again once something else has changed it.
"""

import contextlib
import functools
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from rlrun.digest import digest
from rlrun.git import ask_git, project_root
from rlrun.runs import files
from rlrun.runs.home import ignore_home, is_own_entry, runs_home
from rlrun.runs.streams import capturing_files

# A job may need these even if a command wrote them, as `init` and `train --cfg job > mine.yaml` do.
_CODE_SUFFIXES = (".py", ".sh", ".yaml", ".yml", ".toml")
_LITTER = re.compile(r"(^|/)(slurm-\d+(_\d+)?\.out|MUJOCO_LOG\.TXT|\.[0-9a-f]{12}\.partial|__pycache__/.*)$")
_RUN_ENTRY = re.compile(
    r"(run|result|job|job-state|wandb-entry)\.json|(run|job)\.log|metrics\.(jsonl|csv)|(\.job)?\.lock"
    r"|checkpoints|videos|wandb|tensorboard|(attempt|damaged)-\d+"
)
_STILL_OPEN = 2**63  # as a modification time
_FLUSH_NS = 5 * 10**9  # for the rest of a pipeline, such as `tee`, to write what a command printed last


class Outputs:
    """Those under `root`, by paths relative to it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        homes = {root / "runs", runs_home().resolve()}
        self._homes = [home.relative_to(root).parts for home in homes if home.is_relative_to(root)]
        self._is_run = functools.cache(self._holds_run)

    def by_place(self, path: str, tracked: bool = True) -> bool:
        """Whether it lies in `releases/` or in a home of runs, where a user may also keep code that git tracks."""
        parts = tuple(path.rstrip("/").split("/"))
        for home in self._homes:
            if parts[: len(home)] == home:
                own = len(parts) > len(home) and is_own_entry(parts[len(home)]) and parts != (".gitignore",)
                if own or (home and not (tracked and path.endswith(_CODE_SUFFIXES))):
                    return True
        return parts[0] == "releases"

    def holds(self, path: str, tracked: bool) -> bool:
        if self.by_place(path, tracked):
            return True
        return (not tracked and (_LITTER.search(path) is not None or self._in_run(path))) or self._is_noted(path)

    def _in_run(self, path: str) -> bool:
        parts = path.split("/")
        return any(_RUN_ENTRY.fullmatch(part) and self._is_run(*parts[:depth]) for depth, part in enumerate(parts))

    def _holds_run(self, *parts: str) -> bool:
        folder = self._root.joinpath(*parts)
        return (folder / ".job.lock").exists() or ((folder / ".lock").exists() and (folder / "run.log").exists())

    @functools.cached_property
    def _notes(self) -> Path:
        """In git's own folder, where every command in this working tree finds them, whatever its home is."""
        folder = ask_git(self._root, "rev-parse", "--absolute-git-dir")
        return Path(folder, "rlrun-outputs") if folder else runs_home() / ".outputs"

    def _note_of(self, path: str) -> Path:
        return self._notes / digest(os.fsencode(path), 20)

    @functools.cached_property
    def _of_this_process(self) -> set[str]:
        return self._relative(files.written)

    def _relative(self, paths: Collection[Path]) -> set[str]:
        """A link and its target both count."""
        real = [Path(os.path.realpath(path)) for path in paths]
        real += [Path(os.path.realpath(path.parent), path.name) for path in paths]
        return {str(path.relative_to(self._root)) for path in real if self._root in path.parents}

    def _is_noted(self, path: str) -> bool:
        if path.endswith(_CODE_SUFFIXES):
            return False
        try:
            return path in self._of_this_process or (
                int(self._note_of(path).read_bytes()) >= (self._root / path).stat().st_mtime_ns
            )
        except (OSError, ValueError):
            return False

    def note(self, paths: Collection[Path], until_ns: int = 0) -> None:
        """Remember these as outputs as they are now, or as they will be until a later time."""
        for path in self._relative(paths):
            if self.by_place(path, tracked=False) or self._in_run(path) or path.endswith(_CODE_SUFFIXES):
                continue
            with contextlib.suppress(OSError):  # the command's own work matters more
                modified = (self._root / path).stat().st_mtime_ns
                self._notes.mkdir(exist_ok=True)
                self._note_of(path).write_text(str(max(modified, until_ns)))


def uncommitted_paths(root: Path) -> tuple[list[str], list[str]]:
    """The paths at which a repository's working tree differs from HEAD: those of code, and those of outputs."""
    listing = ask_git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all") or ""
    outputs = Outputs(root)
    found = {line[3:]: outputs.holds(line[3:], tracked=line[0] != "?") for line in listing.split("\0") if line}
    return [path for path in found if not found[path]], [path for path in found if found[path]]


@contextlib.contextmanager
def noting_outputs() -> Iterator[None]:
    """Around a command: note the files that it writes, and those that capture what it prints."""
    captured = capturing_files()
    files.written.update(captured)
    _note(captured, _STILL_OPEN)  # now, in case it is killed
    try:
        yield
    finally:
        _note(files.written - captured)
        _note(captured, time.time_ns() + _FLUSH_NS)


def _note(paths: Collection[Path], until_ns: int = 0) -> None:
    with contextlib.suppress(OSError):  # the working directory may be gone
        for path in paths:
            if path.exists():
                ignore_home(path)
        if paths:
            Outputs(project_root()).note(paths, until_ns)
