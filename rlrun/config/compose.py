"""Compose a run's config from `configs/`, a user's own folders and command-line overrides."""

import copy
import functools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlrun.config.dataset import BUILT_IN, recorded_env
from rlrun.config.overrides import TEXT_KEYS, Assignment, expand_sweep
from rlrun.config.schema import RunConfig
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
    return sorted({path.stem for root in (CONFIG_DIR, *config_dirs) for path in (root / group).glob("*.yaml")})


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
    recorded: dict[str, Any] = {}
    if "env" not in groups and any(a.key == "env.id" for a in values):
        groups["env"] = Assignment("", "env", "custom")  # drops the default environment's tuned settings
    elif "env" not in groups:
        chosen, recorded = _env_of_dataset(values, config_dirs)
        groups |= {"env": Assignment("", "env", chosen)} if chosen else {}
    selection = tuple(_selection(choice, config_dirs) for choice in groups.values())
    composed = _compose(selection, tuple(folder.resolve() for folder in config_dirs))
    composed = copy.deepcopy(composed)
    composed.env.update(recorded)
    config = RunConfig.from_dict(_assign(composed, values))
    unused = "train.frames" if config.offline else "train.updates"
    if any(assignment.key == unused for assignment in values):
        _warn_once(f"{unused} has no effect on {config.algo['name']}, whose budget is train.{config.unit}s.")
    return config


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def _env_of_dataset(values: Sequence[Assignment], config_dirs: Sequence[Path]) -> tuple[str | None, dict[str, Any]]:
    """The `env` config that fits the dataset on the command line, and the keys that it was recorded with."""
    names = [each.value() for each in values if each.key == "dataset.id" and each.prefix != "~"]
    if not (names and names[-1]):
        return None, {}
    known = choices("env", config_dirs)
    if names[-1].startswith(BUILT_IN) and (name := names[-1].split("/")[1]) in known:
        return name, {}
    if (recorded := recorded_env(names[-1])) is None:
        return None, {}
    if "${" in json.dumps(recorded):  # OmegaConf would fill it in, from the environment's variables too
        raise UsageError(f"The metadata of {names[-1]} holds an interpolation. Name its environment with env=.")
    for path in sorted(path for root in (*config_dirs, CONFIG_DIR) for path in (root / "env").glob("*.yaml")):
        if re.search(rf"^id: {re.escape(recorded['id'])}$", path.read_text(encoding="utf-8"), re.MULTILINE):
            return path.stem, recorded
    return "custom", recorded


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
    search_path = ",".join("'file://" + str(folder).replace("'", "\\'") + "'" for folder in config_dirs)
    try:
        with hydra.initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
            config = hydra.compose("config", [*selection, f"hydra.searchpath=[{search_path}]"])
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = str(error).split("\nConfig search path")[0].strip() or str(error.__cause__)
        raise UsageError(f"Cannot compose the config: {cause}") from None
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
        values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except (OmegaConfBaseException, ValueError, TypeError) as error:
        key = getattr(error, "full_key", None)
        raise UsageError(f"Cannot work out {key or 'the config'}: {str(error).splitlines()[0]}") from None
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
