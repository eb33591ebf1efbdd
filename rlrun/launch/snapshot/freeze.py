"""Freeze code and configs in a folder named by their content, so that later edits never reach a job.

<id>/code/        the repository under test
<id>/configs/N/   each --config-dir
<id>/editable/N/  editable installs and PYTHONPATH folders outside the repository
<id>/runner/      the rlrun that took the snapshot
"""

import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import rlrun
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.git import ask_git, find_commit, repository_root
from rlrun.launch.snapshot import store
from rlrun.launch.snapshot.editable import editable_roots
from rlrun.launch.snapshot.files import Sources, code_at, code_in, code_today, is_inside, on_disk, under, whole_folder
from rlrun.runs.files import read_versioned
from rlrun.runs.provenance import CodeVersion, code_version


@dataclass(frozen=True)
class Snapshot:
    path: Path
    version: CodeVersion

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def code(self) -> Path:
        """The root of the frozen repository."""
        return self.path / "code"

    @property
    def runner(self) -> Path:
        """The folder from which to import the rlrun that took the snapshot."""
        return self.path / "runner"

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        return read_versioned(self.path / store.MANIFEST, store.FORMAT)

    @property
    def files(self) -> dict[str, str]:
        """A hash of each of the repository's files, by relative path."""
        files = self._manifest["files"].items()
        return {path.removeprefix("code/"): hashed for path, hashed in files if path.startswith("code/")}

    @property
    def code_id(self) -> str:
        """A hash of the repository's files alone."""
        return json_digest(self.files, store.ID_LENGTH)

    @property
    def workdir(self) -> str:
        """Where in the repository the snapshot was asked for, relative to its root."""
        return self._manifest["workdir"]

    @property
    def config_dirs(self) -> list[Path]:
        return [self.path / folder for folder in self._manifest["config_dirs"]]

    def variables(self, code: Path | None = None, *, host_packages: bool = True) -> dict[str, str]:
        """The variables under which a process imports from the snapshot, or from `code`, a view of it.

        Without `host_packages`, this environment's rlrun and editable installs are left off the path.
        """
        paths = [(code or self.code) / root for root in self._manifest["import_roots"]]
        if host_packages:
            paths += [*(self.path / root for root in self._manifest["editable"]), self.runner]
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        python_path = os.pathsep.join(entry for entry in (*map(str, paths), *inherited) if entry)
        return {"PYTHONPATH": python_path, **self.version.as_environ()}

    def copy_to(self, view: Path) -> None:
        """Make a writable copy of the repository."""
        (view / self.workdir).mkdir(parents=True, exist_ok=True)
        for path in self.files:
            (view / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.code / path, view / path, follow_symlinks=False)
            if not (view / path).is_symlink():
                (view / path).chmod((view / path).stat().st_mode | 0o200)

    def remove_untouched(self, view: Path) -> None:
        """Leave in a copy only what was written to it."""
        for path in self.files:
            try:
                if (view / path).lstat().st_mtime_ns == (self.code / path).lstat().st_mtime_ns:
                    (view / path).unlink()
            except OSError:
                continue  # the command moved it
        for folder, _, _ in os.walk(view, topdown=False):
            if Path(folder).name == "__pycache__":
                shutil.rmtree(folder, ignore_errors=True)
            elif Path(folder) != view and not any(Path(folder).iterdir()):
                Path(folder).rmdir()


def take_snapshot(
    folder: Path,
    *,
    ref: str | None = None,
    base: Snapshot | None = None,
    config_dirs: Sequence[Path] = (),
    exclude: Sequence[str] = (),
    overlay: Sequence[str] = (),
    limit_mb: float = 200,
) -> Snapshot:
    """Freeze the repository that `folder` is in: its working tree, or else `ref`, or else the code of `base`.

    `exclude` (which takes globs) and `overlay` name files or folders from the repository's root. An overlay comes
    from the working tree whatever `ref` is, and a config folder that `ref` holds comes from `ref`.
    Outside a repository, this takes the code in `folder`.
    """
    folder = folder.resolve()
    repository = repository_root(folder)
    root = repository or folder
    is_past = ref is not None or base is not None
    if base is not None:
        version, code = base.version, on_disk(base.code, list(base.files))
    elif ref is not None:
        version = version_of(root, ref)
        code = code_at(root, str(version.commit))
    else:
        version, code = code_version(root), code_today(root, repository is not None)
    code = _overlaid({path: file for path, file in code.items() if not _matches(path, exclude)}, root, overlay)
    files = under("code", code) | _runner_files()
    layout: dict[str, Any] = {"workdir": str(folder.relative_to(root)), "config_dirs": [], "editable": []}

    for index, given in enumerate(config_dirs):
        if not given.is_dir():
            raise UsageError(f"--config-dir {str(given)!r} is not a folder.")
        place = os.path.relpath(given.resolve(), root)
        if is_past and any(is_inside(path, [place]) for path in code):
            layout["config_dirs"].append(f"code/{place}")
        else:
            layout["config_dirs"].append(f"configs/{index}")
            files |= under(f"configs/{index}", whole_folder(given.resolve(), (".yaml", ".yml")))

    import_roots = [".", "src"] if any(path.startswith("src/") for path in code) else ["."]
    for origin, names in editable_roots().items():
        place = os.path.relpath(origin, root)
        if place == "." or any(is_inside(path, [place]) for path in code):
            import_roots.append(place)
        elif not (origin / "rlrun" / "__init__.py").exists() and not (is_past and origin.is_relative_to(root)):
            found = {path: file for path, file in code_in(origin).items() if not names or is_inside(path, names)}
            layout["editable"].append(f"editable/{len(layout['editable'])}")
            files |= under(layout["editable"][-1], found)
    layout["import_roots"] = list(dict.fromkeys(import_roots))
    _refuse_if_large(files, limit_mb)
    snapshot = Snapshot(store.write_snapshot(files, layout), version)
    store.note_repository(root)
    return snapshot


def freeze_runner() -> Snapshot:
    """A snapshot of this rlrun alone, which supervises jobs whatever version they hold."""
    layout = {"workdir": ".", "config_dirs": [], "editable": [], "import_roots": []}
    return Snapshot(store.write_snapshot(_runner_files(), layout), CodeVersion(None, False, "dev"))


def find_snapshot(snapshot_id: str, version: CodeVersion) -> Snapshot | None:
    """A whole stored snapshot. Commits with the same files share one, so the caller says which it stands for."""
    path = store.snapshots_home() / snapshot_id
    is_there = store.ID_PATTERN.fullmatch(snapshot_id) and store.hold(path) and store.is_whole(path)
    return Snapshot(path, version) if is_there else None


def restore(snapshot: Snapshot) -> bool:
    """Whether a snapshot is whole, after mending it from the working tree or its commit if they have its files."""
    for ref in dict.fromkeys([None, snapshot.version.commit]):
        if not store.is_whole(snapshot.path):
            with contextlib.suppress(UsageError):
                take_snapshot(Path.cwd(), ref=ref)
    return store.is_whole(snapshot.path)


def version_of(folder: Path, ref: str) -> CodeVersion:
    root = repository_root(folder)
    if root is None:
        raise UsageError(f"Cannot look up {ref!r}: {folder} is not in a git repository.")
    if not (commit := find_commit(root, ref)):
        shallow = ask_git(root, "rev-parse", "--is-shallow-repository") == "true"
        hint = (
            "This clone is shallow: try `git fetch --unshallow --tags`." if shallow else "Does it need a `git fetch`?"
        )
        hint = hint if code_version(root).commit else "The repository has no commit yet."
        raise UsageError(f"{ref!r} is no tag, branch or commit of {root}. {hint}")
    return CodeVersion(commit, False, ask_git(root, "describe", "--tags", commit) or "dev")


def _matches(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(f"{path}/", f"{os.path.normpath(pattern)}/*") for pattern in patterns)


def _overlaid(code: Sources, root: Path, overlay: Sequence[str]) -> Sources:
    for path in map(os.path.normpath, overlay):
        if path == "." or path.split("/")[0] in ("", "..") or not (root / path).exists():
            raise UsageError(f"Cannot lay {path!r} over the snapshot: it is no file or folder inside {root}.")
        is_folder = (root / path).is_dir()
        today = under(path, whole_folder(root / path)) if is_folder else on_disk(root, [path])
        # An old file or link may stand where today's path has a folder.
        code = {old: file for old, file in code.items() if not is_inside(old, [path]) and not is_inside(path, [old])}
        code |= today
    return code


def _runner_files() -> Sources:
    package = Path(rlrun.__file__).resolve().parent
    files = under("runner/rlrun", whole_folder(package))
    if not (package / "configs").is_dir():  # a checkout: lay it out as the wheel does
        files |= under("runner/rlrun/configs", whole_folder(package.parent / "configs"))
    return files


def _refuse_if_large(files: Sources, limit_mb: float) -> None:
    total_mb = sum(file.size for file in files.values()) / 1e6
    if total_mb > limit_mb:
        largest = sorted(files.items(), key=lambda item: -item[1].size)[:5]
        listing = "".join(
            f"  {file.size / 1e6:8.1f} MB  {path.removeprefix('code/') if path.startswith('code/') else file.origin}\n"
            for path, file in largest
        )
        raise UsageError(
            f"The snapshot would be {total_mb:,.1f} MB, over the limit of {limit_mb:g} MB. Its largest files:\n"
            f"{listing}Have git ignore what jobs do not need, or raise launcher.snapshot_mb."
        )
