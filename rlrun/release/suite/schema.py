"""The keys of a suite, and how the value of each is read and checked."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import Assignment
from rlrun.errors import UsageError
from rlrun.launch.jobs.resources import with_resources
from rlrun.release.scores.formats import FORMATS
from rlrun.release.scores.logs.series import NO_STEP
from rlrun.release.scores.scoring import Scoring
from rlrun.release.suite.cases import MAX_SEEDS, Setup
from rlrun.release.suite.yaml_source import YamlValue
from rlrun.runs.redaction import is_secret

# A check sets these for each run.
RESERVED_KEYS = ("seed", "run_dir", "release", "case")

_SHELL_OPERATORS = {"|", "||", "&&", ">", ">>", "<", "2>", "2>&1"}
_RESOURCES = ("gpus", "cpus", "mem_gb", "runs_per_gpu", "partition", "account", "qos", "constraint")

Keys = dict[str, YamlValue]
Readers = Mapping[str, Callable[[YamlValue], Any]]


def read_keys(keys: Keys, readers: Readers) -> dict[str, Any]:
    return {name: read(keys[name]) for name, read in readers.items() if name in keys and keys[name].value is not None}


def _arguments(entry: YamlValue) -> tuple[str, ...]:
    """A list, or one line that is split as a shell would split it."""
    if not isinstance(entry.value, str):
        return entry.texts()
    try:
        return tuple(shlex.split(entry.value))
    except ValueError as error:
        raise entry.error(f"cannot split {entry.key}: {str(error).lower()}.") from None


def _command(entry: YamlValue) -> tuple[str, ...]:
    arguments = _arguments(entry)
    if not arguments or not arguments[0]:
        raise entry.error(f"{entry.key} names no program.")
    if isinstance(entry.value, str) and (operators := _SHELL_OPERATORS.intersection(arguments)):
        raise entry.error(f"a command runs without a shell, so {min(operators)} does nothing. Write [bash, -c, '...'].")
    return arguments


def _overrides(entry: YamlValue) -> tuple[str, ...]:
    overrides = _arguments(entry)
    for override in overrides:
        try:
            key = Assignment.parse(override).key
        except UsageError as error:
            raise entry.error(str(error)) from None
        if key in RESERVED_KEYS:
            raise entry.error(f"{override}: the check sets {key} for each run.")
        if key.partition(".")[0] == "launcher":
            raise entry.error(
                f"{override}: put a case's needs under `resources`, and the launcher on the command line."
            )
    return overrides


def _relative(entry: YamlValue) -> str:
    path = PurePosixPath(entry.text())
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise entry.should_be("a relative path with no '..'")
    if any("**" in part and part != "**" for part in path.parts):
        raise entry.error(f"in {entry.text()!r}, ** should be a whole part of the path, as in **/*.csv.")
    return str(path)


def _paths(entry: YamlValue) -> tuple[str, ...]:
    return tuple(map(_relative, entry.items()))


def _output_glob(entry: YamlValue) -> str:
    return _relative(dataclasses.replace(entry, value=entry.text().removeprefix("{out}/")))


def _pattern(entry: YamlValue) -> str:
    try:
        pattern = re.compile(entry.text())
    except (re.error, OverflowError) as error:
        raise entry.error(f"the pattern is not a regular expression: {error}.") from None
    if "score" not in pattern.groupindex and pattern.groups - ("step" in pattern.groupindex) != 1:
        raise entry.error(r"the pattern needs one group around the score, as in 'return=(\S+)', or (?P<score>...).")
    return pattern.pattern


def _scoring(entry: YamlValue) -> Scoring:
    given = read_keys(entry.mapping(SCORE), SCORE)
    if "pattern" not in given:
        return Scoring(**given)
    unused = {"key", "format"} if given.get("step") == NO_STEP else {"key", "format", "step"}
    if extra := given.keys() & unused:
        raise entry.error(f"a score with a pattern has no {min(extra)}. Name its groups (?P<score>...), (?P<step>...).")
    return Scoring(file=given.pop("file", None), **given)


def _variables(entry: YamlValue) -> dict[str, str]:
    for name, value in entry.mapping().items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise value.error(f"{name!r} cannot name an environment variable.")
        if is_secret(name):
            raise value.error(f"{name} would be stored with the runs. Export it in your shell, which they inherit.")
    return {name: value.text() for name, value in entry.mapping().items() if value.value is not None}


def _resources(entry: YamlValue) -> dict[str, str]:
    given = entry.mapping(_RESOURCES)
    for name, value in given.items():
        text = value.text()
        try:
            with_resources(LauncherSettings(), {name: text})
        except UsageError as error:
            raise value.error(str(error)) from None
    return {name: value.text() for name, value in given.items()}


def _imports(entry: YamlValue) -> tuple[str, ...]:
    for item in entry.items():
        if not all(part.isidentifier() for part in item.text().split(".")):
            raise item.should_be("the name that follows `import`, such as stable_baselines3")
    return entry.texts()


def _setup(entry: YamlValue) -> Setup:
    """A command, a list of commands, or a group with `command` and settings."""
    keys = entry.mapping(["command", *_SETUP]) if isinstance(entry.value, dict) else {"command": entry}
    if "command" not in keys:
        raise entry.error("setup needs a `command`.")
    command = keys["command"]
    first = command.items()[0].value if isinstance(command.value, list) and command.value else None
    several = isinstance(first, list) or (isinstance(first, str) and " " in first and not Path(first).exists())
    return Setup(commands=tuple(map(_command, command.items() if several else [command])), **read_keys(keys, _SETUP))


def _positive(entry: YamlValue) -> float:
    return entry.number(low=0)


SCORE_SOURCE: Readers = {
    "file": _output_glob,
    "format": lambda entry: entry.choice(FORMATS),
    "key": YamlValue.text,
    "pattern": _pattern,
    "step": YamlValue.text,
}
SCORE: Readers = {
    **SCORE_SOURCE,
    "last": lambda entry: entry.integer(1),
    "expected_step": lambda entry: entry.integer(0),
}
CRITERIA: Readers = {
    "floor": YamlValue.number,
    "tolerance": _positive,
    "random": YamlValue.number,
    "scale": _positive,
    "lower_is_better": YamlValue.flag,
    "max_confirm_seeds": lambda entry: entry.integer(4, MAX_SEEDS),  # fewer can never reach significance
}
CASE: Readers = {
    "train": _overrides,
    "command": _command,
    "score": _scoring,
    "seeds": lambda entry: entry.integer(1, MAX_SEEDS),
    "timeout_min": _positive,
    "variables": _variables,
    "resources": _resources,
    "watch": _paths,
    "videos": _output_glob,
    "since": YamlValue.text,
}
_SETUP: Readers = {
    "inherit": YamlValue.flag,
    "in_job": YamlValue.flag,
    "timeout_min": _positive,
    "variables": _variables,
    "resources": _resources,
}
SUITE: Readers = {
    "python": YamlValue.text,
    "setup": _setup,
    "imports": _imports,
    "overlay": _paths,
    "exclude": _paths,
    "reference": YamlValue.text,
    "canary_above": lambda entry: entry.integer(0),
}
