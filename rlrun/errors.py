"""Errors that are shown as a few lines instead of a traceback, each with its exit code."""

import difflib
import importlib.util
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

# Each optional extra, and a module that shows it to be installed.
EXTRAS = {
    "mujoco": "mujoco",
    "box2d": "Box2D",
    "brax": "brax",
    "brax-cuda": "jax_cuda13_plugin",
    "atari": "ale_py",
    "minigrid": "minigrid",
    "dm-control": "dm_control",
    "pettingzoo": "mpe2",
    "vmas": "vmas",
    "tune": "optuna",
    "export": "onnxruntime",
    "offline": "huggingface_hub",
    "bench": "pytest_benchmark",
    "tensorboard": "tensorboard",
}


class RlrunError(Exception):
    """A run failed, or something regressed."""

    exit_code = 1


class UsageError(RlrunError):
    """Bad usage, config or input. The message names the cause and the fix."""

    exit_code = 2


class NoAnswerError(RlrunError):
    """No answer yet: jobs were lost, cancelled or interrupted."""

    exit_code = 3


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, with the nearest match or else the choices."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {choices[nearest[0]]!r}?")
    listing = f" Choose from: {', '.join(choices.values())}." if 0 < len(choices) <= 30 else ""
    return UsageError(f"Unknown {kind} {name!r}.{listing}")


def install_line(extra: str) -> str:
    checkout = Path(__file__).parent.parent
    source = checkout if (checkout / "pyproject.toml").is_file() else "rlrun"
    line = f"pip install {shlex.quote(f'{source}[{extra}]')}"
    lacks_it = extra == "dm-control" and sys.version_info >= (3, 13)  # pyproject.toml says why
    return f"{line} && pip install --no-deps dm-control" if lacks_it else line


def require_extra(extra: str, purpose: str) -> None:
    """Refuse, with the line that installs it, if an optional extra is missing."""
    if importlib.util.find_spec(EXTRAS[extra]) is None:
        raise UsageError(f"{purpose} needs the {extra!r} extra. Install it with:\n  {install_line(extra)}")
