"""Find a suite, check it, and expand its defaults and matrices into cases."""

import contextlib
import dataclasses
import itertools
import math
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.version import InvalidVersion, Version

from rlrun.config.compose import CONFIG_DIR, group_options
from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import Assignment
from rlrun.errors import UsageError, unknown
from rlrun.release.cases import Case, Scoring, Setup, Suite, fill, with_resources
from rlrun.release.record import Criteria
from rlrun.release.scores import FORMATS
from rlrun.release.suite_file import Entry, parse_yaml, read_suite_text
from rlrun.runs.redaction import is_secret

DEFAULT_FILE = Path("rlrun-suite.yaml")
MAX_SEEDS = 1000
MAX_RUNS = 10_000  # cases times seeds
MAX_NAME_LENGTH = 200

# A check sets these for each run.
RESERVED_KEYS = ("seed", "run_dir", "release", "case")

_SHELL_OPERATORS = {"|", "||", "&&", ">", ">>", "<", "2>", "2>&1"}
_RESOURCES = ("gpus", "cpus", "mem_gb", "runs_per_gpu", "partition", "account", "qos", "constraint")
_MERGED = ("score", "variables", "resources")  # a case adds to these groups of the defaults, and replaces all else

Keys = dict[str, Entry]
Readers = Mapping[str, Callable[[Entry], Any]]


def find_suite(name: str | None, config_dirs: Sequence[Path] = ()) -> Path:
    """The file that `--suite` names: a path, or a suite of the configs."""
    if name is None and DEFAULT_FILE.exists():
        return DEFAULT_FILE
    if name is not None and Path(name).is_file():
        return Path(name)
    name = "quick" if name is None else name
    if name in group_options("suite", config_dirs):
        return next(path for root in (*config_dirs, CONFIG_DIR) if (path := root / "suite" / f"{name}.yaml").exists())
    if "/" in name or "." in name:
        raise UsageError(f"There is no suite file {name}.")
    raise unknown("suite", name, group_options("suite", config_dirs))


def load_suite(path: Path) -> Suite:
    text = read_suite_text(path)
    root = parse_yaml(path, text)
    keys = root.mapping([*_SUITE, "seeds", "watch", "defaults", "cases"])
    if "cases" not in keys or not keys["cases"].mapping():
        raise keys.get("cases", root).error("the suite has no cases. List them under `cases:`.")
    defaults: Keys = {name: keys[name] for name in ("seeds", "watch") if name in keys}
    if "defaults" in keys:
        defaults |= _case_keys(keys["defaults"])
    cases: dict[str, Case] = {}
    runs = 0
    for name, entry in keys["cases"].mapping().items():
        for case in _expand(name, entry, defaults):
            if case.name in cases:
                raise entry.error(f"the case {case.name!r} is repeated. It is also at {cases[case.name].place}.")
            cases[case.name] = case
            if (runs := runs + case.seeds) > MAX_RUNS:
                raise entry.error(f"the suite has over {MAX_RUNS:,} runs, which is the limit. Split it.")
    return Suite(path=path, text=text, cases=cases, **_read(keys, _SUITE))


def select(suite: Suite, only: Sequence[str] | None = None, seeds: int | None = None) -> list[Case]:
    """The cases that `--only` names or matches, with the number of seeds that `--seeds` gives."""
    wanted: set[str] = set()
    for name in only or ():
        matches = [name] if name in suite.cases else [case for case in suite.cases if fnmatchcase(case, name)]
        if not matches:
            raise unknown("case", name, suite.cases)
        wanted.update(matches)
    cases = [case for case in suite.cases.values() if only is None or case.name in wanted]
    if seeds is None:
        return cases
    if not 1 <= seeds <= MAX_SEEDS or seeds * len(cases) > MAX_RUNS:
        raise UsageError(f"--seeds {seeds}: give 1 to {MAX_SEEDS:,} seeds, and at most {MAX_RUNS:,} runs in all.")
    return [dataclasses.replace(case, seeds=seeds) for case in cases]


def _read(keys: Keys, readers: Readers) -> dict[str, Any]:
    return {name: read(keys[name]) for name, read in readers.items() if name in keys and keys[name].value is not None}


def _case_keys(entry: Entry, also: Sequence[str] = ("matrix", "before")) -> Keys:
    """The keys of a case. An empty value stays, because it takes back a default."""
    if entry.value is None:
        return {}
    entry.mapping([*_CASE, *_CRITERIA, *also])
    return entry.mapping()


def _merge(below: Keys, above: Keys) -> Keys:
    merged = below | above
    if above.keys() & {"train", "command"}:
        merged = {name: entry for name, entry in merged.items() if name in above or name not in ("train", "command")}
    if "train" in above and "score" not in above:
        merged.pop("score", None)
    for name in _MERGED:
        if all(name in keys and keys[name].value is not None for keys in (below, above)):
            inherited, own = below[name].mapping(), above[name].mapping()
            # A score comes from a table or from text, and one way takes nothing of the other's source.
            if name == "score" and (("key" in own) if "pattern" in inherited else ("pattern" in own)):
                inherited = {key: value for key, value in inherited.items() if key not in _SCORE_SOURCE}
            merged[name] = dataclasses.replace(above[name], value=inherited | own)
    return merged


def _expand(name: str, entry: Entry, defaults: Keys) -> Iterator[Case]:
    """The cases of one entry: one for each cell of its matrix."""
    keys = _merge(defaults, _case_keys(entry))
    matrix = keys.pop("matrix", None)
    axes = (
        {} if matrix is None or matrix.value is None else {key: _axis(axis) for key, axis in matrix.mapping().items()}
    )
    if math.prod(map(len, axes.values())) > MAX_RUNS:
        raise entry.error(f"this matrix has over {MAX_RUNS:,} cells, which is the limit.")
    for cell in itertools.product(*axes.values()):
        values = {f"matrix.{axis}": value for axis, (value, _) in zip(axes, cell, strict=True)}
        cell_keys = keys
        for _, own in cell:
            cell_keys = _merge(cell_keys, own)
        unnamed = [value for key, value in values.items() if f"{{{key}}}" not in name]
        cell_name = "_".join([_fill_matrix(dataclasses.replace(entry, value=name), values).text(), *unnamed])
        yield _case(cell_name, entry, {key: _fill_matrix(value, values) for key, value in cell_keys.items()})


def _axis(axis: Entry) -> list[tuple[str, Keys]]:
    """The values of one axis. As a mapping, it gives each value keys of its own, such as a floor."""
    if not axis.value:
        raise axis.error(f"the matrix has no values for {axis.key!r}.")
    if isinstance(axis.value, dict):
        return [(value, _case_keys(own, also=["before"])) for value, own in axis.value.items()]
    return [(value, {}) for value in axis.texts()]


def _fill_matrix(entry: Entry, values: Mapping[str, str]) -> Entry:
    if isinstance(entry.value, list):
        return dataclasses.replace(entry, value=[_fill_matrix(item, values) for item in entry.value])
    if isinstance(entry.value, dict) and not any(key.startswith("matrix.") for key in entry.value):
        return dataclasses.replace(entry, value={key: _fill_matrix(item, values) for key, item in entry.value.items()})
    if entry.value is None:
        return entry
    text = fill(entry.text(), values)
    if left := re.search(r"(?<!\$)\{(matrix\.[\w.-]+)\}", text):
        raise entry.error(str(unknown("matrix axis", left[1], values)))
    return dataclasses.replace(entry, value=text)


def _case(name: str, entry: Entry, keys: Keys) -> Case:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise entry.error(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a case. "
            f"Use 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end."
        )
    given = _read(keys, _CASE)
    if ("train" in given) == ("command" in given):
        raise entry.error(f"the case {name!r} needs either `train` or `command`.")
    if "train" in given and "score" in given:
        raise keys["score"].error("`score` is for a command. A train case is scored by its final evaluation.")
    before = keys.pop("before", None)
    older = {} if before is None or before.value is None else before.mapping()
    variants = [(version, _case(name, own, _merge(keys, _case_keys(own, also=[])))) for version, own in older.items()]
    with contextlib.suppress(InvalidVersion):  # commits have no order of their own, so the file's order holds
        variants = sorted(variants, key=lambda variant: Version(variant[0]))
    criteria = Criteria(**_read(keys, _CRITERIA))
    return Case(name=name, place=entry.place, criteria=criteria, before=tuple(variants), **given)


def _arguments(entry: Entry) -> tuple[str, ...]:
    """A list, or one line that is split as a shell would split it."""
    if not isinstance(entry.value, str):
        return entry.texts()
    try:
        return tuple(shlex.split(entry.value))
    except ValueError as error:
        raise entry.error(f"cannot split {entry.key}: {str(error).lower()}.") from None


def _command(entry: Entry) -> tuple[str, ...]:
    arguments = _arguments(entry)
    if not arguments or not arguments[0]:
        raise entry.error(f"{entry.key} names no program.")
    if isinstance(entry.value, str) and (operators := _SHELL_OPERATORS.intersection(arguments)):
        raise entry.error(f"a command runs without a shell, so {min(operators)} does nothing. Write [bash, -c, '...'].")
    return arguments


def _overrides(entry: Entry) -> tuple[str, ...]:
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


def _relative(entry: Entry) -> str:
    path = PurePosixPath(entry.text())
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise entry.should_be("a relative path with no '..'")
    if any("**" in part and part != "**" for part in path.parts):
        raise entry.error(f"in {entry.text()!r}, ** should be a whole part of the path, as in **/*.csv.")
    return str(path)


def _paths(entry: Entry) -> tuple[str, ...]:
    return tuple(map(_relative, entry.items()))


def _output_glob(entry: Entry) -> str:
    return _relative(dataclasses.replace(entry, value=entry.text().removeprefix("{out}/")))


def _pattern(entry: Entry) -> str:
    try:
        pattern = re.compile(entry.text())
    except (re.error, OverflowError) as error:
        raise entry.error(f"the pattern is not a regular expression: {error}.") from None
    if "score" not in pattern.groupindex and pattern.groups - ("step" in pattern.groupindex) != 1:
        raise entry.error(r"the pattern needs one group around the score, as in 'return=(\S+)', or (?P<score>...).")
    return pattern.pattern


def _scoring(entry: Entry) -> Scoring:
    given = _read(entry.mapping(_SCORE), _SCORE)
    if "pattern" not in given:
        return Scoring(**given)
    if extra := given.keys() & {"key", "step", "format"}:
        raise entry.error(f"a score with a pattern has no {min(extra)}. Name its groups (?P<score>...), (?P<step>...).")
    return Scoring(file=given.pop("file", None), **given)


def _variables(entry: Entry) -> dict[str, str]:
    for name, value in entry.mapping().items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise value.error(f"{name!r} cannot name an environment variable.")
        if is_secret(name):
            raise value.error(f"{name} would be stored with the runs. Export it in your shell, which they inherit.")
    return {name: value.text() for name, value in entry.mapping().items() if value.value is not None}


def _resources(entry: Entry) -> dict[str, str]:
    given = entry.mapping(_RESOURCES)
    for name, value in given.items():
        text = value.text()
        try:
            with_resources(LauncherSettings(), {name: text})
        except UsageError as error:
            raise value.error(str(error)) from None
    return {name: value.text() for name, value in given.items()}


def _imports(entry: Entry) -> tuple[str, ...]:
    for item in entry.items():
        if not all(part.isidentifier() for part in item.text().split(".")):
            raise item.should_be("the name that follows `import`, such as stable_baselines3")
    return entry.texts()


def _setup(entry: Entry) -> Setup:
    """A command, a list of commands, or a group with `command` and settings."""
    keys = entry.mapping(["command", *_SETUP]) if isinstance(entry.value, dict) else {"command": entry}
    if "command" not in keys:
        raise entry.error("setup needs a `command`.")
    command = keys["command"]
    first = command.items()[0].value if isinstance(command.value, list) and command.value else None
    several = isinstance(first, list) or (isinstance(first, str) and " " in first and not Path(first).exists())
    return Setup(commands=tuple(map(_command, command.items() if several else [command])), **_read(keys, _SETUP))


def _positive(entry: Entry) -> float:
    return entry.number(low=0)


_SCORE_SOURCE: Readers = {
    "file": _output_glob,
    "format": lambda entry: entry.choice(FORMATS),
    "key": Entry.text,
    "pattern": _pattern,
    "step": Entry.text,
}
_SCORE: Readers = {
    **_SCORE_SOURCE,
    "last": lambda entry: entry.integer(1),
    "expected_step": lambda entry: entry.integer(0),
}
_CRITERIA: Readers = {
    "floor": Entry.number,
    "tolerance": _positive,
    "random": Entry.number,
    "scale": _positive,
    "lower_is_better": Entry.flag,
    "max_confirm_seeds": lambda entry: entry.integer(4, MAX_SEEDS),  # fewer can never reach significance
}
_CASE: Readers = {
    "train": _overrides,
    "command": _command,
    "score": _scoring,
    "seeds": lambda entry: entry.integer(1, MAX_SEEDS),
    "timeout_min": _positive,
    "variables": _variables,
    "resources": _resources,
    "watch": _paths,
    "videos": _output_glob,
    "since": Entry.text,
}
_SETUP: Readers = {
    "inherit": Entry.flag,
    "in_job": Entry.flag,
    "timeout_min": _positive,
    "variables": _variables,
    "resources": _resources,
}
_SUITE: Readers = {
    "python": Entry.text,
    "setup": _setup,
    "imports": _imports,
    "overlay": _paths,
    "exclude": _paths,
    "reference": Entry.text,
    "canary_above": lambda entry: entry.integer(0),
}
