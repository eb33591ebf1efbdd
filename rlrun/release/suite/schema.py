"""The keys of a suite, and how the value of each is read and checked."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from rlrun.config.checking import name_problem
from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import Assignment
from rlrun.errors import UsageError, unknown
from rlrun.launch.jobs.resources import with_resources
from rlrun.probes.options import NAMES, Actions, ProbeOptions
from rlrun.probes.training import train_overrides
from rlrun.release.record.model import Criteria
from rlrun.release.scores.formats import FORMATS
from rlrun.release.scores.scoring import MAX_VALUES, NO_STEP, Scoring
from rlrun.release.suite.cases import MAX_SEEDS, ProbeSpec, ScoreSpec, Setup
from rlrun.release.suite.yaml_source import YamlValue
from rlrun.runs.redaction import is_secret

# A check sets these for each run.
RESERVED_KEYS = ("seed", "run_dir", "release", "case")
MAX_MORE_SCORES = 20
_MAX_SCORE_NAME = 100

_SHELL_OPERATORS = {"|", "||", "&&", ">", ">>", "<", "2>", "2>&1"}
_RESOURCES = ("gpus", "cpus", "mem_gb", "runs_per_gpu", "batch_seeds", "partition", "account", "qos", "constraint")
_SOURCES = ("key", "pattern", "file")
_OWN_CRITERIA = ("tolerance", "random", "scale", "lower_is_better")  # that a further score may set

Keys = dict[str, YamlValue]
Readers = Mapping[str, Callable[[YamlValue], Any]]


def read_keys(keys: Keys, readers: Readers) -> dict[str, Any]:
    return {name: read(keys[name]) for name, read in readers.items() if name in keys and keys[name].value is not None}


def _arguments(node: YamlValue) -> tuple[str, ...]:
    """A list, or one line that is split as a shell would split it."""
    if not isinstance(node.value, str):
        return node.texts()
    try:
        return tuple(shlex.split(node.value))
    except ValueError as error:
        raise node.error(f"cannot split {node.key}: {str(error).lower()}.") from None


def _command(node: YamlValue) -> tuple[str, ...]:
    arguments = _arguments(node)
    if not arguments or not arguments[0]:
        raise node.error(f"{node.key} names no program.")
    if isinstance(node.value, str) and (operators := _SHELL_OPERATORS.intersection(arguments)):
        raise node.error(f"a command runs without a shell, so {min(operators)} does nothing. Write [bash, -c, '...'].")
    return arguments


def _overrides(node: YamlValue) -> tuple[str, ...]:
    overrides = _arguments(node)
    for override in overrides:
        try:
            key = Assignment.parse(override).key
        except UsageError as error:
            raise node.error(str(error)) from None
        if key in RESERVED_KEYS:
            raise node.error(f"{override}: the check sets {key} for each run.")
        if key.partition(".")[0] == "launcher":
            raise node.error(f"{override}: put a case's needs under `resources`, and the launcher on the command line.")
    return overrides


def _relative(node: YamlValue) -> str:
    path = PurePosixPath(node.text())
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise node.should_be("a relative path with no '..'")
    if any("**" in part and part != "**" for part in path.parts):
        raise node.error(f"in {node.text()!r}, ** should be a whole part of the path, as in **/*.csv.")
    return str(path)


def _paths(node: YamlValue) -> tuple[str, ...]:
    return tuple(map(_relative, node.items()))


def _output_glob(node: YamlValue) -> str:
    return _relative(dataclasses.replace(node, value=node.text().removeprefix("{out}/")))


def _pattern(node: YamlValue) -> str:
    try:
        pattern = re.compile(node.text())
    except (re.error, OverflowError) as error:
        raise node.error(f"the pattern is not a regular expression: {error}.") from None
    if "score" not in pattern.groupindex and pattern.groups - ("step" in pattern.groupindex) != 1:
        raise node.error(r"the pattern needs one group around the score, as in 'return=(\S+)', or (?P<score>...).")
    return pattern.pattern


def _scoring(node: YamlValue, also: Collection[str] = ()) -> Scoring:
    given = read_keys(node.mapping([*SCORE, *also]), SCORE)
    if "pattern" not in given:
        return Scoring(**given)
    unused = {"key", "format"} if given.get("step") == NO_STEP else {"key", "format", "step"}
    if extra := given.keys() & unused:
        raise node.error(f"a score with a pattern has no {min(extra)}. Name its groups (?P<score>...), (?P<step>...).")
    return Scoring(file=given.pop("file", None), **given)


def read_more_scores(node: YamlValue, criteria: Criteria) -> dict[str, ScoreSpec | None]:
    """None for a name that is taken back. Of the case's `criteria`, a score inherits those that have no unit."""
    entries = node.mapping()
    if len(entries) > MAX_MORE_SCORES:
        raise node.error(f"a case may have {MAX_MORE_SCORES} further scores, and this one has {len(entries)}.")
    inherited = dataclasses.replace(criteria, floor=None, random=None, scale=None)
    scores: dict[str, ScoreSpec | None] = dict.fromkeys(entries)
    for name, entry in entries.items():
        if problem := name_problem(name, _MAX_SCORE_NAME):
            raise entry.error(f"the name of a score {problem}.")
        if entry.value is None:
            continue
        if not isinstance(entry.value, dict) or not entry.mapping([*SCORE, *_OWN_CRITERIA]).keys() & _SOURCES:
            raise entry.error(
                f"{name!r}, under more_scores, should name a score and hold its `key`, `pattern` or `file`, as in "
                "training: {file: progress.csv, key: rollout/ep_rew_mean}."
            )
        own = read_keys(entry.mapping(), {key: CRITERIA[key] for key in _OWN_CRITERIA})
        scores[name] = ScoreSpec(_scoring(entry, _OWN_CRITERIA), dataclasses.replace(inherited, **own))
    return scores


def _variables(node: YamlValue) -> dict[str, str]:
    for name, value in node.mapping().items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise value.error(f"{name!r} cannot name an environment variable.")
        if is_secret(name):
            raise value.error(f"{name} would be stored with the runs. Export it in your shell, which they inherit.")
    return {name: value.text() for name, value in node.mapping().items() if value.value is not None}


def _resources(node: YamlValue) -> dict[str, str]:
    given = node.mapping(_RESOURCES)
    for name, value in given.items():
        text = value.text()
        try:
            with_resources(LauncherSettings(), {name: text})
        except UsageError as error:
            raise value.error(str(error)) from None
    return {name: value.text() for name, value in given.items()}


def _imports(node: YamlValue) -> tuple[str, ...]:
    for item in node.items():
        if not all(part.isidentifier() for part in item.text().split(".")):
            raise item.should_be("the name that follows `import`, such as stable_baselines3")
    return node.texts()


def _setup(node: YamlValue) -> Setup:
    """A command, a list of commands, or a group with `command` and settings."""
    keys = node.mapping(["command", *_SETUP]) if isinstance(node.value, dict) else {"command": node}
    if "command" not in keys:
        raise node.error("setup needs a `command`.")
    command = keys["command"]
    first = command.items()[0].value if isinstance(command.value, list) and command.value else None
    several = isinstance(first, list) or (isinstance(first, str) and " " in first and not Path(first).exists())
    return Setup(commands=tuple(map(_command, command.items() if several else [command])), **read_keys(keys, _SETUP))


def _probed_overrides(node: YamlValue) -> tuple[str, ...]:
    overrides = _overrides(node)
    try:
        train_overrides(overrides)
    except UsageError as error:
        raise node.error(with_suite_keys(str(error))) from None
    return overrides


def _probe_names(node: YamlValue) -> tuple[str, ...]:
    for item in node.items():
        if item.text() not in NAMES:
            raise item.error(str(unknown("probe", item.text(), NAMES)))
    return tuple(dict.fromkeys(node.texts()))


def _probe(node: YamlValue) -> dict[str, Any]:
    """The fields of a `CaseSpec` that the group `probe` decides."""
    keys = node.mapping([*_PROBED, *_PROBE_OPTIONS, "known_failures"])
    if len(learner := read_keys(keys, _PROBED)) != 1:
        raise node.error("probe needs either `train` or `command`.")
    options = ProbeOptions()
    for name, value in read_keys(keys, _PROBE_OPTIONS).items():
        try:
            options = dataclasses.replace(options, **{name: value})
        except UsageError as error:
            raise keys[name].error(str(error)) from None
    known = _probe_names(keys["known_failures"]) if "known_failures" in keys else ()
    return learner | {"probe": ProbeSpec(options, known), "seeds": 0}


def with_suite_keys(advice: str) -> str:
    """`advice` about an option of `rlrun probe`, naming the key that a suite has for it."""

    def as_key(found: re.Match[str]) -> str:
        return f"{found[1]} `{found[2].replace('-', '_')}{f':{found[3]}' if found[3] else ''}` under `probe`"

    return re.sub(r"\b([Tt]ry|raise|use) --(steps|seeds|hang-seconds)( \d+)?", as_key, advice)


_PROBED: Readers = {"train": _probed_overrides, "command": _command}
_PROBE_OPTIONS: Readers = {
    "actions": lambda node: node.choice(get_args(Actions)),
    "gamma": YamlValue.number,
    "target_entropy": YamlValue.number,
    "memory": YamlValue.flag,
    "only": _probe_names,
    "steps": lambda node: node.integer(1),
    "seeds": lambda node: node.integer(1),
    "hang_seconds": YamlValue.positive,
}
SCORE_SOURCE: Readers = {
    "file": _output_glob,
    "format": lambda node: node.choice(FORMATS),
    "key": YamlValue.text,
    "pattern": _pattern,
    "step": YamlValue.text,
}
SCORE: Readers = {
    **SCORE_SOURCE,
    "last": lambda node: MAX_VALUES if node.value == "all" else node.integer(1),
    "expected_step": lambda node: node.integer(0),
}
CRITERIA: Readers = {
    "floor": YamlValue.number,
    "tolerance": YamlValue.positive,
    "random": YamlValue.number,
    "scale": YamlValue.positive,
    "lower_is_better": YamlValue.flag,
    "max_confirm_seeds": lambda node: node.integer(4, MAX_SEEDS),  # fewer can never reach significance
}
CASE: Readers = {
    "train": _overrides,
    "command": _command,
    "probe": _probe,
    "score": _scoring,
    "seeds": lambda node: node.integer(1, MAX_SEEDS),
    "timeout_min": YamlValue.positive,
    "variables": _variables,
    "resources": _resources,
    "watch": _paths,
    "videos": _output_glob,
    "since": YamlValue.text,
}
SCORED_ONLY = ("score", "more_scores", "seeds", "videos", *CRITERIA)  # the keys that mean nothing to a probe case
_SETUP: Readers = {
    "inherit": YamlValue.flag,
    "in_job": YamlValue.flag,
    "timeout_min": YamlValue.positive,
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
    "canary_above": lambda node: node.integer(0),
    "filmed_seeds": lambda node: node.integer(0),
}
