"""List the files that a snapshot takes: from a working tree, a git commit or a plain folder."""

import logging
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.git import ask_git, git
from rlrun.launch.snapshot.credentials import is_credential_file
from rlrun.runs.home import runs_home
from rlrun.runs.outputs import Outputs, uncommitted_paths

logger = logging.getLogger(__name__)

_CODE_SUFFIXES = {".py", ".sh", ".yaml", ".yml", ".toml", ".xml", ".so"}
_BUILT_IN_PLACE = (".so", ".pyd", "version.py")  # ignored by git, yet the package needs them to import


@dataclass(frozen=True)
class Source:
    """One file of a snapshot, not yet read."""

    origin: Path  # the file, or with `blob` the repository
    size: int
    executable: bool = False
    link: str | None = None  # a symbolic link's target
    blob: str | None = None


Sources = dict[str, Source]  # by relative path


def _git_list(root: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(entry) for entry in git(root, *arguments).split(b"\0") if entry]


def under(prefix: str, sources: Sources) -> Sources:
    return {f"{prefix}/{path}": source for path, source in sources.items()}


def is_inside(path: str, folders: list[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def on_disk(root: Path, paths: list[str]) -> Sources:
    """The files among `paths` that exist. Links stay links only where their target comes along."""
    found: Sources = {}
    for path in paths:
        file = root / path
        try:
            info = file.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISREG(info.st_mode):
            found[path] = Source(file, info.st_size, bool(info.st_mode & stat.S_IXUSR))
        elif stat.S_ISLNK(info.st_mode):
            found |= _linked(root, path, paths)
    return found


def _linked(root: Path, path: str, taken: list[str]) -> Sources:
    link = root / path
    target = Path(os.path.realpath(link))
    inside = [os.path.relpath(target, root)]
    if inside == ["."] or any(is_inside(other, inside) for other in taken):
        return {path: Source(link, 0, link=os.path.relpath(target, link.parent))}
    if is_credential_file(str(target)):
        return {}
    if target.is_file():
        return {path: Source(target, target.stat().st_size, os.access(target, os.X_OK))}
    if (target / "__init__.py").is_file() and target not in link.parents:
        return under(path, whole_folder(target))
    return {path: Source(link, 0, link=str(target))}  # a folder of data stays where it is


def code_today(root: Path, is_repository: bool) -> Sources:
    """A folder's code, without rlrun's outputs. One that git tracks is taken as it was committed."""
    outputs = Outputs(root)
    if not is_repository:
        return {path: file for path, file in code_in(root).items() if not outputs.holds(path, tracked=False)}
    tracked = set(_git_list(root, "ls-files", "-z"))
    code = working_tree(root, lambda path: outputs.by_place(path) if path in tracked else outputs.holds(path, False))
    if rewritten := tracked.intersection(uncommitted_paths(root)[1]).intersection(code):
        code = {path: file for path, file in code.items() if path not in rewritten}
        if ask_git(root, "rev-parse", "--verify", "HEAD"):
            code |= committed_tree(root, "HEAD", lambda path: path not in rewritten)
    return code


def code_at(root: Path, commit: str) -> Sources:
    return committed_tree(root, commit, Outputs(root).by_place)


def working_tree(root: Path, is_excluded: Callable[[str], bool] = lambda path: False) -> Sources:
    """What git tracks or would offer to track under `root`, as it is on disk, with submodules."""
    listed = _git_list(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    paths = [path for path in listed if not is_excluded(path)]
    packages = {path.removesuffix("__init__.py") for path in paths if path.endswith("/__init__.py")}
    environments = [path.removesuffix("/pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")]
    for package in packages:
        if (root / package).is_dir():
            paths += [package + file.name for file in (root / package).iterdir() if file.name.endswith(_BUILT_IN_PLACE)]
    paths = [path for path in paths if "__pycache__/" not in path and not is_inside(path, environments)]
    found = on_disk(root, paths)
    for path in paths:
        if path not in found and (root / path / ".git").exists():
            found |= under(path.rstrip("/"), working_tree(root / path))
    return found


def committed_tree(root: Path, commit: str, is_excluded: Callable[[str], bool] = lambda path: False) -> Sources:
    """The files of a commit and of its submodules, from git's objects alone."""
    found: Sources = {}
    for line in _git_list(root, "ls-tree", "-r", "-z", "--long", "--full-tree", commit):
        header, _, path = line.partition("\t")
        mode, kind, name, size = header.split()
        if is_excluded(path):
            continue
        if kind == "commit":
            found |= under(path, _submodule(root, path, name))
        elif mode == "120000":
            found[path] = Source(root, 0, link=os.fsdecode(git(root, "cat-file", "blob", name)))
        else:
            found[path] = Source(root, int(size), mode == "100755", blob=name)
    return found


def _submodule(root: Path, path: str, commit: str) -> Sources:
    kept = root / os.fsdecode(git(root, "rev-parse", "--git-common-dir").strip()) / "modules" / path
    repository = root / path if (root / path / ".git").exists() else kept
    if not repository.exists():
        logger.warning("The submodule %s is not checked out, so the snapshot lacks it.", path)
        return {}
    if b"missing" in git(repository, "cat-file", "--batch-check", stdin=commit.encode()):
        raise UsageError(f"The submodule {path} lacks commit {commit[:7]}. Run `git fetch` in {repository}.")
    return committed_tree(repository, commit)


def _walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` without hidden folders, caches, Python environments and runs."""
    home = runs_home().resolve()
    for name, folders, files in os.walk(root):
        folder = Path(name)
        is_output = folder == home or not {"pyvenv.cfg", "run.json", "job.json"}.isdisjoint(files)
        if folder != root and (is_output or "conda-meta" in folders):
            folders.clear()
            continue
        links = [child for child in folders if (folder / child).is_symlink()]
        folders[:] = [child for child in folders if not child.startswith(".") and child != "__pycache__"]
        yield folder, folders, [file for file in files + links if not file.startswith(".")]


def whole_folder(root: Path, suffixes: tuple[str, ...] = ("",)) -> Sources:
    paths = [str((folder / file).relative_to(root)) for folder, _, files in _walk(root) for file in files]
    return on_disk(root, [path for path in paths if path.endswith(suffixes)])


def code_in(root: Path) -> Sources:
    """Python packages and loose code, for a folder that git does not describe and that may be someone's home."""
    found: Sources = {}
    for folder, folders, files in _walk(root):
        if folder != root and "__init__.py" in files:
            found |= under(str(folder.relative_to(root)), whole_folder(folder))
            folders.clear()
            continue
        code = [str((folder / file).relative_to(root)) for file in files if Path(file).suffix in _CODE_SUFFIXES]
        found |= on_disk(root, code)
        if not code and folder not in (root, root / "src"):
            folders.clear()
    return found


def read_all(sources: Sources) -> dict[str, bytes]:
    """Each file's content, or a link's target."""
    contents: dict[str, bytes] = {}
    blobs: dict[Path, list[str]] = {}
    for path, source in sources.items():
        if source.blob:
            blobs.setdefault(source.origin, []).append(path)
            continue
        try:
            contents[path] = os.fsencode(source.link) if source.link else source.origin.read_bytes()
        except OSError as error:
            raise UsageError(f"Cannot read {source.origin} for the snapshot: {error.strerror}.") from None
    for repository, paths in blobs.items():
        names = "".join(f"{sources[path].blob}\n" for path in paths)
        stream, end = git(repository, "cat-file", "--batch", stdin=names.encode()), -1
        for path in paths:  # each is a header line, the content and a newline
            start = stream.index(b"\n", end + 1) + 1
            end = start + sources[path].size
            contents[path] = stream[start:end]
    return contents
