"""Find a repository's training scripts, and put first the one that makes the best first check."""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from rlrun.scaffold.calling import Script, script_of
from rlrun.scaffold.modules import Module, Repository

_SKIPPED = {"runs", "releases", "tests", "test", "docs", "build", "node_modules", "site-packages", "__pycache__"}
_DEPTH, _MAX_FILES = 4, 2000
_TRAINS = r"\.(learn|train|fit|backward|step|update)\(|\bgrad\(|\btrain\w*\("
_IS_RL = r"(?i)reward|episod|\bgym|ep_rew|\benv"
_OTHER_JOB = r"(^|_)(eval\w*|enjoy|play|plot\w*|render|record|test|setup|conftest|tune\w*|submit|bench\w*)(_|$)"
_QUICK_TASK = r"CartPole|Pendulum|Acrobot|FrozenLake"


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        here = Path(folder)
        deep = len(here.relative_to(root).parts) >= _DEPTH
        kept = (it for it in folders if it not in _SKIPPED and it[0] != "." and not _is_venv(here / it))
        folders[:] = [] if deep else sorted(kept)
        yield from (here / name for name in sorted(files) if name.endswith(".py") and name != "setup.py")


def _is_venv(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def _runs(module: Module, root: Path) -> bool:
    """Whether it does something when it is started, unlike a module that only defines things."""
    if any(isinstance(node, ast.If) and "__main__" in ast.unparse(node.test) for node in module.tree.body):
        return True
    in_package = (module.path.parent / "__init__.py").exists() and module.path.parent != root
    return (not in_package or "train" in module.path.stem) and any(
        isinstance(node, ast.For | ast.While | ast.With | ast.Try)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        for node in module.tree.body
    )


def _signs(script: Script) -> int:
    """How much it looks like a training script."""
    stem = Path(script.path).stem
    trains = bool(re.search(_TRAINS, script.text) and re.search(_IS_RL, script.text))
    signs = 2 * trains + script.seeded + bool(script.score) + bool(script.budget) + 2 * ("train" in stem)
    return signs and signs - 2 * bool(re.search(_OTHER_JOB, stem))


def likely_scripts(root: Path, missing: Callable[[Sequence[str]], Collection[str]] = lambda _: ()) -> list[Script]:
    """Likeliest first. `missing` says which of some packages the project's Python lacks."""
    repository = Repository(root)
    files = sorted(_files(root), key=lambda path: len(path.parts))[:_MAX_FILES]
    modules = (module for path in files if (module := repository.module(path)) and _runs(module, root))
    scripts = [script for module in modules if _signs(script := script_of(repository, module)) > 0]
    absent = set(missing(sorted({name for script in scripts for name in script.packages})))
    readme = "".join(path.read_text(errors="replace") for path in root.glob("README*") if path.is_file())

    def merit(script: Script) -> tuple[int, ...]:
        quick = any(re.search(_QUICK_TASK, str(it)) for it in (script.text, *(it.default for it in script.options)))
        mentions = len(re.findall(rf"python3? +(\./)?{re.escape(script.path)}", readme))
        ready = absent.isdisjoint(script.packages) + (not script.unknown) + 2 * quick + bool(mentions)
        return _signs(script) + ready, mentions, -script.path.count("/"), -len(script.path)

    return sorted(scripts, key=merit, reverse=True)


def read_script(path: Path, root: Path) -> Script | None:
    """None for a file that is not Python."""
    repository = Repository(root)
    return script_of(repository, module) if (module := repository.module(path)) else None
