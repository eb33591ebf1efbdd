"""Whether a run may go on in a new process: what has changed since it started, in code and in settings."""

import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config.compose import override_config
from rlrun.config.flat import flatten
from rlrun.config.schema import RunConfig
from rlrun.digest import digest
from rlrun.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.redaction import MASK

_PACKAGE = Path(__file__).parent.parent
_TRAINING_CODE = ("algorithms", "data", "datasets", "envs", "nn", "training", "host.py", "shapes.py", "runs/seeds.py")

# These bear on neither the weights nor the rows.
FREE_KEYS = ("run_dir", "release", "case", "logger", "launcher", "video", "checkpoint")
FREE_SETTINGS: tuple[str, ...] = ("env.workers", "env.worker_timeout_seconds", "algo.storage_dir")
FREE_SETTINGS += ("dataset.id", "dataset.storage", "dataset.storage_dir")  # `dataset.hash` stands for the data
FREE_PACKAGES = ("wandb", "hydra-core")
SETTLED_KEYS = ("device", "threads", "compile")
# Runs were stored before these keys came. With these values, they change nothing.
_NEUTRAL = {"eval.greedy": True, "algo.memory": "none"}
_OF_MEMORY = ("algo.memory_size", "algo.sequence_steps", "algo.burn_in")


def in_effect(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A flat config without the keys that a run stored without them would equal."""
    unused = _OF_MEMORY if flat.get("algo.memory") == "none" else ()
    return {key: it for key, it in flat.items() if key not in unused and (key, it) not in _NEUTRAL.items()}


def source_hashes(named_modules: list[str]) -> dict[str, str]:
    """A hash of each file of rlrun's training code, and of each imported module of the user's.

    The user's modules are those outside Python's own folders, and those in the packages of `named_modules`.
    """
    files = {
        f"rlrun/{path.relative_to(_PACKAGE).as_posix()}": path
        for part in _TRAINING_CODE
        for path in ([_PACKAGE / part] if part.endswith(".py") else (_PACKAGE / part).rglob("*.*"))
        if path.suffix in (".py", ".h")
    }
    libraries = tuple(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib"))
    named = {name.partition(".")[0] for name in named_modules}
    for name, module in list(sys.modules.items()):
        file, package = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        if not isinstance(file, str) or package in ("rlrun", "__main__", "__mp_main__"):
            continue
        installed = file.startswith(libraries) or "-packages/" in file
        if (package in named or not installed) and Path(file).is_absolute() and Path(file).is_file():
            files[name] = Path(file)
    return {name: digest(path.read_bytes()) for name, path in sorted(files.items())}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    def absent(key: str) -> Any:
        return _NEUTRAL.get(key, "absent")

    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return [f"{key}: {old.get(key, absent(key))} -> {new.get(key, absent(key))}" for key in changed]


def stored_config(folder: RunFolder, overrides: Sequence[str]) -> RunConfig:
    """A run's config, with changes. They must supply any credential that the environment or the algorithm had."""
    config = override_config(RunConfig.from_dict(folder.manifest().config), overrides)
    values = config.to_dict()
    for key, value in flatten({group: values[group] for group in ("env", "algo")}).items():
        if MASK in str(value):
            raise UsageError(f"{key} held a credential, which is never stored. Give it again: {key}=...")
    return config


def setting_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """One line for each setting that would change the result. A larger budget does not."""
    before, after = (in_effect(flatten({k: v for k, v in it.items() if k not in FREE_KEYS})) for it in (old, new))
    for budget in ("train.frames", "train.updates"):
        if before.get(budget) and after.get(budget):
            before[budget] = max(before[budget], after[budget])
    return _changes(before | {key: after[key] for key in FREE_SETTINGS if key in after}, after)


def package_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Installing a package that the run never had changes nothing."""
    kept = {name: version for name, version in old.items() if name not in FREE_PACKAGES}
    return _changes(kept, {name: new[name] for name in kept.keys() & new.keys()})


def source_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Files that both processes have, and that differ. One that came or went shows in the file that imports it."""
    return [f"{name}: edited" for name in old if new.get(name, old[name]) != old[name]]
