"""Which code, packages and hardware a run has."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.git import ask_git, repository_root
from rlrun.runs.outputs import uncommitted_paths

_CODE_VARIABLE = "RLRUN_CODE"
_PACKAGES = ["torch", "tensordict", "numpy", "gymnasium", "mujoco", "box2d", "ale-py", "brax", "jax", "pillow"]
_PACKAGES += ["minigrid", "dm_control", "pettingzoo", "mpe2", "vmas", "hydra-core", "wandb"]


@dataclass(frozen=True)
class CodeVersion:
    commit: str | None  # 40 digits; None outside a repository and before its first commit
    dirty: bool
    description: str  # `git describe`, else "dev"

    def as_environ(self) -> dict[str, str]:
        """Variables that make `code_version` answer with this in a job, whose snapshot has no `.git`."""
        return {_CODE_VARIABLE: json.dumps(dataclasses.asdict(self))}


def code_version(folder: Path) -> CodeVersion:
    """The version of the repository that `folder` is in."""
    if given := os.environ.get(_CODE_VARIABLE):
        return CodeVersion(**json.loads(given))
    root = repository_root(folder)
    if root is None:
        return CodeVersion(None, False, "dev")
    return CodeVersion(
        commit=ask_git(root, "rev-parse", "--verify", "--quiet", "HEAD"),
        dirty=bool(uncommitted_paths(root)[0]),
        description=ask_git(root, "describe", "--tags") or "dev",
    )


def package_versions() -> dict[str, str]:
    """Python's version, and those of the installed packages that bear on results."""
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_info() -> dict[str, str]:
    """The first processor's entry in /proc/cpuinfo; empty where there is none."""
    try:
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}


def hardware(gpu: str | None = None) -> dict[str, Any]:
    """This machine. Times are comparable, and fingerprints equal, only where `cpu` and `gpu` match."""
    info = cpu_info()
    cpu = info.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in info:  # virtual machines give several generations one name
        cpu += f" (family {info['cpu family']}, model {info.get('model')})"
    return {"cpu": cpu, "gpu": gpu, "cores": usable_cores(), "host": platform.node()}
