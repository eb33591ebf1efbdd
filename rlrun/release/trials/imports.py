"""Make sure that a command imports the release under test, and not a copy that happens to be installed."""

import filecmp
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import UsageError

_SEARCH_DEPTH = 4  # reaches packages/name/src/name
# Many projects have these, and some install them by mistake, so finding one elsewhere says nothing.
_NOT_THE_LIBRARY = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "scripts", "build"}
_NOT_THE_LIBRARY |= {"setup", "conftest", "noxfile", "__init__", "__main__", *sys.stdlib_module_names}


@dataclass(frozen=True)
class ImportProbe:
    origins: dict[str, list[str]]  # import name -> its folders, or its file; empty if it is not found
    packages: dict[str, str]
    sites: list[str]  # the folders that hold installed packages

    @property
    def missing(self) -> list[str]:
        return [name for name, origins in self.origins.items() if not origins]


def own_packages(root: Path) -> dict[str, str]:
    """The import names that a tree holds, each with its path in the tree. The shallowest wins."""
    found: dict[str, str] = {}
    for path in sorted(_importable(root, root), key=lambda path: len(path.parts)):
        found.setdefault(path.stem, str(path.relative_to(root)))
    return found


def _importable(folder: Path, root: Path) -> Iterator[Path]:
    on_path = folder in (root, root / "src")
    for path in sorted(folder.iterdir()):
        if path.stem in _NOT_THE_LIBRARY or path.name.startswith("."):
            continue
        if path.is_dir():
            namespace = folder == root / "src" and any(path.rglob("*.py"))
            if path.name.isidentifier() and path != root / "src" and (namespace or (path / "__init__.py").exists()):
                yield path
            elif len(path.relative_to(root).parts) < _SEARCH_DEPTH and not path.is_symlink():
                yield from _importable(path, root)
        elif on_path and path.suffix == ".py" and path.stem.isidentifier():
            yield path


def place_of(name: str, root: Path) -> str | None:
    """Where a tree holds a dotted name, or a package without `__init__.py`."""
    places = (f"{base}{name.replace('.', '/')}" for base in ("", "src/"))
    return next((place for place in places if (root / place).is_dir()), None)


def python_of(command: Sequence[str], default: str, cwd: Path, search_path: str) -> tuple[list[str], str]:
    """The interpreter that a command starts, with its options, and the folder that it puts first on its path.

    A script names its interpreter in its first line. Any other program is taken to start `default`.
    """
    if not _is_python(command[0]):
        program = str(cwd / command[0]) if "/" in command[0] else shutil.which(command[0], path=search_path)
        words = _shebang(Path(program)) if program else []
        first = next((place for place, word in enumerate(words) if _is_python(word)), None)
        if program is None or first is None:
            return [default], ""
        command = [*words[first:], program]
    interpreter, rest = [command[0]], iter(command[1:])
    for argument in rest:
        if argument in ("-W", "-X"):
            next(rest, None)
        elif not argument.startswith("-"):
            script = (cwd / argument).resolve()
            return interpreter, str(script if script.is_dir() else script.parent)
        elif options := re.fullmatch(r"-([bBdEIOPqsSuv]*)([cm].*)?", argument, re.DOTALL):
            interpreter += [f"-{letter}" for letter in options[1] if letter in "EIPsS"]  # these change the path
            if options[2]:
                break
    return interpreter, str(cwd)


def _is_python(program: str) -> bool:
    return re.fullmatch(r"(python|pypy)[\d.]*", Path(program).name) is not None


def _shebang(script: Path) -> list[str]:
    try:
        with script.open("rb") as file:
            line = file.readline(500).decode(errors="replace")
    except OSError:
        return []
    return line[2:].split() if line.startswith("#!") else []


def import_probe(
    interpreter: Sequence[str],
    names: Sequence[str] = (),
    first_on_path: str = "",
    cwd: Path | None = None,
    environ: Mapping[str, str] | None = None,
) -> ImportProbe:
    source = Path(__file__).with_name("import_probe.py").read_text(encoding="utf-8")
    try:
        done = subprocess.run(
            [*interpreter, "-c", source, first_on_path, *names],
            cwd=cwd,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        return ImportProbe(**json.loads(done.stdout.splitlines()[-1]))
    except OSError as error:
        raise UsageError(f"Cannot run {interpreter[0]}: {error.strerror}.") from None
    except (IndexError, ValueError, TypeError):
        raise UsageError(f"{interpreter[0]} does not work as Python 3: {done.stderr.strip()[-500:]}") from None


def import_problem(
    name: str, origins: Sequence[str], *, trees: Sequence[Path], venv: Path | None, held_at: str | None, required: bool
) -> str | None:
    """Why `name`, found at `origins`, is not the release's own; None if it is.

    `trees` are copies of the release's files, which hold the package at `held_at`. `venv` is what its setup built.
    """
    if not origins:
        fix = "Install it in `setup`, or put its folder on PYTHONPATH under `variables`."
        return f"{name} is listed under `imports`, and cannot be imported. {fix}" if required else None
    origin = Path(origins[0])  # of a namespace package's folders, the first wins
    if any(origin.is_relative_to(tree.resolve()) for tree in trees):
        return None
    if venv is not None and origin.is_relative_to(venv.resolve()):
        differing = None if held_at is None else _first_difference(origin, trees[0] / held_at)
        if differing is None:
            return None
        return (
            f"The {name} that `setup` installed is not this release's: its {differing} differs from the snapshot's. "
            "End `setup` with: pip install --no-deps --force-reinstall {snapshot}"
        )
    problem = f"{name} would be imported from {origin}, which is neither this release's snapshot nor its build."
    if held_at is None:
        return f"{problem} Install it in `setup`."
    folder = Path("{snapshot}") / Path(held_at).parent
    fix = f'Install it in `setup`, or set `variables: {{PYTHONPATH: "{folder}"}}` and run Python without -I or -E.'
    return f"{problem} {fix}" + ("" if required else " If it is not under test, list what is under `imports`.")


def _first_difference(installed: Path, source: Path) -> str | None:
    """A build may add files or leave some out, so only those on both sides are compared."""
    if installed.is_file():
        return None if source.is_file() and filecmp.cmp(installed, source, shallow=False) else installed.name
    for file in sorted(installed.rglob("*.py")):
        original = source / file.relative_to(installed)
        if original.is_file() and not filecmp.cmp(file, original, shallow=False):
            return str(file.relative_to(installed))
    return None
