"""What a repository says about itself: its Python, its packages, its bulk and its history."""

import contextlib
import os
import shutil
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from rlrun.errors import UsageError
from rlrun.git import ask_git, find_commit, repository_root
from rlrun.launch.snapshot.files import working_tree
from rlrun.release.trials.imports import import_probe
from rlrun.release.trials.venv import PYTHON_VARIABLE, named_python
from rlrun.scaffold.calling import Script
from rlrun.scaffold.modules import Repository, parse

_BULK = {"doc", "docs", "documentation", "site", "website", "paper", "notebooks", "figures", "images", "img", "media"}
_BULK |= {"videos", "gifs", "plots", "logs", "results", "wandb", "checkpoints"}
_BULK_BYTES = 1_000_000


@dataclass(frozen=True)
class Python:
    path: str
    packages: dict[str, str]  # with "python" among them

    def missing(self, names: Sequence[str]) -> list[str]:
        return import_probe([self.path], names).missing

    def in_suite(self, root: Path) -> str | None:
        """None for the Python that runs rlrun, which is the default."""
        path = Path(self.path)
        if path.parent == Path(sys.executable).parent and path.samefile(sys.executable):
            return None
        if path.is_relative_to(root):
            return f"./{path.relative_to(root)}"
        return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else self.path


def _pythons_in(*venvs: str | Path | None) -> list[str]:
    """rlrun's own venv says nothing of the project by being active."""
    others = (f"{folder}/bin/python" for folder in venvs if folder and Path(folder) != Path(sys.prefix))
    return [python for python in others if shutil.which(python)]


def project_python(root: Path, asked: str | None, needed: Sequence[str] = ()) -> Python:
    """The one asked for, or else a venv's. Of several, the first that lacks the fewest of `needed`."""
    if asked and os.environ.get(PYTHON_VARIABLE) not in (None, "", asked):
        raise UsageError(f"${PYTHON_VARIABLE} would overrule --python in every check. Unset it, or leave out --python.")
    if asked := asked or os.environ.get(PYTHON_VARIABLE):
        path = Path(named_python(f"{asked}/" if Path(asked).is_dir() else asked, Path.cwd()))
        paths = [os.path.normpath(path / "bin/python" if path.is_dir() else path)]
    else:
        # A conda environment is often active for no project's sake, so it has to earn its place.
        paths = _pythons_in(os.environ.get("VIRTUAL_ENV"), root / ".venv", root / "venv")
        paths = paths or [*_pythons_in(os.environ.get("CONDA_PREFIX")), sys.executable, shutil.which("python") or ""]
    found, problem = {}, None
    for each in filter(None, dict.fromkeys(paths)):
        try:
            found[each] = import_probe([each], needed)
        except UsageError as error:
            problem = error
    if not found:
        raise UsageError(f"{problem} Name the project's Python, or its virtual environment, with --python.")
    best = min(found, key=lambda path: len(found[path].missing))
    return Python(best, found[best].packages)


def pyproject(root: Path) -> dict[str, Any]:
    try:
        return tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}


def install_arguments(root: Path) -> list[str]:
    """What pip needs to install the project's dependencies; empty if the project does not declare them."""
    if (root / "requirements.txt").exists():
        return ["-r", "requirements.txt"]
    return ["."] if pyproject(root).keys() & {"project", "build-system"} or (root / "setup.py").exists() else []


def unmet_requirements(root: Path, python: Python) -> list[str]:
    """Each package that is installed in another version than the project asks for."""
    lines = list(pyproject(root).get("project", {}).get("dependencies", []))
    with contextlib.suppress(OSError):
        lines += (root / "requirements.txt").read_text(encoding="utf-8-sig", errors="replace").splitlines()
    unmet = []
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            wanted = Requirement(line.partition(" #")[0])
            version = python.packages.get(canonicalize_name(wanted.name))
            if version and not wanted.marker and not wanted.specifier.contains(version, prereleases=True):
                unmet.append(f"{wanted.name}{wanted.specifier} (it has {version})")
    return list(dict.fromkeys(unmet))


def bulky_folders(root: Path, script: Script) -> list[str]:
    """Large folders of documents and old results, which every run would otherwise copy."""
    sizes = dict.fromkeys(_BULK, 0)
    files = working_tree(root, lambda path: path.partition("/")[0] not in _BULK) if repository_root(root) else {}
    for path, file in files.items():
        sizes[path.partition("/")[0]] += file.size
    used = " ".join([script.path, script.text, *script.given, *(str(option.default) for option in script.options)])
    return sorted(name for name, size in sizes.items() if size > _BULK_BYTES and name not in used)


def is_committed(root: Path, path: str) -> bool:
    return ask_git(root, "cat-file", "blob", f"HEAD:{path}") is not None


def last_usable_tag(root: Path, script: Script, python: Python, overlaid: bool) -> str | None:
    """The latest tag before HEAD, unless its version of the script is missing or needs other packages."""
    tag = ask_git(root, "describe", "--tags", "--abbrev=0", "HEAD")
    if tag and find_commit(root, f"refs/tags/{tag}") == find_commit(root, "HEAD"):
        tag = ask_git(root, "describe", "--tags", "--abbrev=0", "HEAD^")
    if overlaid or not tag:
        return tag
    source = ask_git(root, "cat-file", "blob", f"refs/tags/{tag}:{script.path}")
    module = parse(root / script.path, os.fsencode(source)) if source else None
    return tag if module and not python.missing(Repository(root).packages(module)) else None
