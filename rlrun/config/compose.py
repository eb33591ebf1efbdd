"""Compose a run's config from `configs/`, a user's own folders and command-line overrides."""

import copy
import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.dataset import BUILT_IN, recorded_env, same_env
from rlrun.config.interpolations import check_interpolations
from rlrun.config.limits import MAX_BYTES
from rlrun.config.overrides import TEXT_KEYS, Assignment, expand_sweep, text_override
from rlrun.config.schema import RunConfig
from rlrun.config.user_folder import read_config, search_path
from rlrun.errors import UsageError, unknown

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the configs inside the package; a checkout holds them beside it.
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_GROUP_KINDS = {
    "algo": "algorithm",
    "env": "environment",
    "logger": "logger",
    "launcher": "launcher",
    "tuned": "tuning",
}


def group_options(group: str, config_dirs: Sequence[Path] = ()) -> list[str]:
    """The names of the configs in a group."""
    # Any override's key is tried as a group, and pathlib would raise for one too long to name a folder.
    folders = filter(os.path.isdir, (root / group for root in (CONFIG_DIR, *config_dirs)))
    return sorted({path.stem for folder in folders for path in folder.glob("*.yaml")})


def choices(group: str, config_dirs: Sequence[Path] = ()) -> list[str]:
    """The configs in a group that work by themselves: `env=custom` needs an `env.id`."""
    return [name for name in group_options(group, config_dirs) if (group, name) != ("env", "custom")]


def sweep(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> list[list[str]]:
    """The overrides of each run that Hydra's sweep syntax describes."""
    return expand_sweep(overrides, lambda group: choices(group, config_dirs))


def load_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> RunConfig:
    """Compose and check a config. The keys under `algo` are checked later, by the algorithm."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise UsageError(f"--config-dir {str(folder)!r} is not a folder.")
    assignments = [Assignment.parse(override) for override in overrides]
    groups = {a.key: a for a in assignments if a.key in _GROUP_KINDS or group_options(a.key, config_dirs)}
    values = [a for a in assignments if a.key not in groups]
    if "env" in groups and (task := _control_suite_task(groups["env"], config_dirs)):
        groups["env"], values = Assignment("", "env", "custom"), [*task, *values]
    elif "env" not in groups and any(a.key == "env.id" for a in values):
        groups["env"] = Assignment("", "env", "custom")  # drops the default environment's tuned settings
    elif "env" not in groups and (found := _env_of_dataset(values, config_dirs)):
        groups["env"], values = Assignment("", "env", found[0]), [*found[1], *values]
    selection = tuple(_selection(choice, config_dirs) for choice in groups.values())
    composed = _compose(selection, tuple(folder.resolve() for folder in config_dirs))
    config = RunConfig.from_dict(_as_recorded(_assign(copy.deepcopy(composed), values), values))
    unused = "train.frames" if config.offline else "train.updates"
    if any(assignment.key == unused for assignment in values):
        _warn_once(f"{unused} has no effect on {config.algo['name']}, whose budget is train.{config.unit}s.")
    return config


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def _control_suite_task(choice: Assignment, config_dirs: Sequence[Path]) -> list[Assignment]:
    """Every task of dm_control has a name, although only some have a config."""
    if not choice.text.startswith("dmc_") or choice.text in group_options("env", config_dirs):
        return []
    name = str(choice.value())
    return [Assignment("", "env.name", name), Assignment("", "env.id", name.replace("dmc_", "dm_control/", 1))]


def _env_of_dataset(values: Sequence[Assignment], config_dirs: Sequence[Path]) -> tuple[str, list[Assignment]] | None:
    """The `env` config for the dataset on the command line, and any id that it needs."""
    names = [each.value() for each in values if each.key == "dataset.id" and each.prefix != "~"]
    if not (names and names[-1]):
        return None
    if names[-1].startswith(BUILT_IN) and (name := names[-1].split("/")[1]) in choices("env", config_dirs):
        return name, []
    if (recorded := recorded_env(names[-1])) is None:
        return None
    for path in (path for root in (CONFIG_DIR, *config_dirs) for path in sorted((root / "env").glob("*.yaml"))):
        if _is_config_of(path, recorded["id"]):
            return path.stem, []
    return "custom", [Assignment.parse(text_override("env.id", recorded["id"]))]


def _is_config_of(path: Path, env_id: str) -> bool:
    with path.open("rb") as file:  # parsing is slow, and a mistake in another environment's file should stop no run
        if env_id.rpartition(":")[2].encode() not in file.read(MAX_BYTES):
            return False
    values = OmegaConf.to_container(read_config(path)[1])
    return isinstance(values, dict) and same_env(str(values.get("id")), env_id)


def _as_recorded(values: dict[str, Any], assignments: Sequence[Assignment]) -> dict[str, Any]:
    """In the dataset's own environment, keys that nothing else has set are as they were when it was recorded."""
    dataset, env = values.get("dataset"), values.get("env")
    recorded = isinstance(dataset, dict) and isinstance(dataset.get("id"), str) and recorded_env(dataset["id"])
    if recorded and isinstance(env, dict) and same_env(str(env.get("id")), recorded["id"]):
        given = {assignment.key for assignment in assignments}
        for key, value in recorded.items():
            if key == "kwargs" and isinstance(env.get(key), dict):
                env[key] = value | env[key]
            elif not env.get(key) and f"env.{key}" not in given:
                env[key] = value
    return values


def override_config(config: RunConfig, overrides: Sequence[str]) -> RunConfig:
    """A stored config with some values changed."""
    values = config.to_dict()
    for assignment in map(Assignment.parse, overrides):
        if assignment.key in ("logger", "launcher"):
            values[assignment.key] = load_config([str(assignment)]).to_dict()[assignment.key]
        elif assignment.key in _GROUP_KINDS:
            raise UsageError(f"{assignment}: a run cannot change its {_GROUP_KINDS[assignment.key]}.")
        else:
            _set(values, assignment.key, assignment.value())
    return RunConfig.from_dict(values)


def _selection(choice: Assignment, config_dirs: Sequence[Path]) -> str:
    if choice.prefix == "~" or (choice.key, choice.text) == ("tuned", "null"):
        return f"~{choice.key}"
    name, options = str(choice.value()), group_options(choice.key, config_dirs)
    if name not in options:
        error = unknown(_GROUP_KINDS.get(choice.key, choice.key), name, options)
        hint = f" For a Gymnasium id, write env.id={name}." if choice.key == "env" and "-v" in name else ""
        raise UsageError(f"{error}{hint}")
    return f"{'' if choice.key in _GROUP_KINDS else '+'}{choice.key}='{name}'"


@functools.lru_cache(maxsize=256)  # the runs of a sweep mostly share their groups, and composing is slow
def _compose(selection: tuple[str, ...], config_dirs: tuple[Path, ...]) -> DictConfig:
    try:
        with hydra.initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            config = hydra.compose("config", [*selection, search_path(config_dirs)])
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = str(error).split("\nConfig search path")[0].strip() or str(error.__cause__)
        raise UsageError(f"Cannot compose the config: {cause}") from None
    except RecursionError:
        raise UsageError("Cannot compose the config: a file's `defaults` list leads back to that file.") from None
    OmegaConf.set_struct(config, False)  # the schema refuses unknown keys, with a better message
    return config


def _assign(config: DictConfig, assignments: Sequence[Assignment]) -> dict[str, Any]:
    literal: dict[str, str] = {}  # text that OmegaConf would take for an interpolation or a missing value
    try:
        for assignment in assignments:
            literal.pop(assignment.key, None)
            if assignment.prefix == "~":
                parent, _, name = assignment.key.rpartition(".")
                node = OmegaConf.select(config, parent)
                if not isinstance(node, DictConfig) or name not in node:
                    raise UsageError(f"{assignment}: there is no such key to remove.")
                del node[name]
            elif assignment.key in TEXT_KEYS and ("${" in assignment.text or "???" in assignment.text):
                literal[assignment.key] = assignment.value()
                OmegaConf.update(config, assignment.key, "")
            else:
                OmegaConf.update(config, assignment.key, assignment.value())
        check_interpolations(config)
        values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except (OmegaConfBaseException, ValueError, TypeError) as error:
        key = getattr(error, "full_key", None)
        raise UsageError(f"Cannot work out {key or 'the config'}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise UsageError("Cannot work out the config: a ${...} is nested too deep, or leads back to itself.") from None
    for key, text in literal.items():
        _set(values, key, text)
    return values


def _set(values: dict[str, Any], key: str, value: Any) -> None:
    *parents, name = key.split(".")
    for parent in parents:
        values = values.setdefault(parent, {})
        if not isinstance(values, dict):
            raise UsageError(f"Cannot set {key}: {parent} is not a group of settings.")
    values[name] = value
