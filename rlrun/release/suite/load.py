"""Find a suite, check it, and expand its defaults and matrices into cases."""

import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.version import InvalidVersion, Version

from rlrun.config.checking import name_problem
from rlrun.config.compose import CONFIG_DIR, group_options
from rlrun.config.yaml_file import read_yaml_text
from rlrun.errors import UsageError, unknown
from rlrun.launch.jobs.job import fill
from rlrun.release.record.model import Criteria
from rlrun.release.suite.cases import MEAN_TRAINING_RETURN, TRAINING, CaseSpec, ScoreSpec, Suite
from rlrun.release.suite.schema import (
    CASE,
    CRITERIA,
    MAX_SEEDS,
    SCORE_SOURCE,
    SCORED_ONLY,
    SUITE,
    Keys,
    read_keys,
    read_more_scores,
)
from rlrun.release.suite.yaml_source import YamlValue, parse_yaml

DEFAULT_FILE = Path("rlrun-suite.yaml")
MAX_RUNS = 10_000  # cases times seeds
MAX_NAME_LENGTH = 200
MAX_CASE_VALUES = 2_000_000  # over all cases, each with its own copy of the defaults
# Groups of the defaults that a case adds to; it replaces all else.
_MERGED = ("score", "more_scores", "probe", "variables", "resources")
_KINDS = ("train", "command", "probe")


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
    text = read_yaml_text(path, "suite")
    root = parse_yaml(path, text)
    keys = root.mapping([*SUITE, "seeds", "watch", "defaults", "cases"])
    if "cases" not in keys or not keys["cases"].mapping():
        raise keys.get("cases", root).error("the suite has no cases. List them under `cases:`.")
    defaults: Keys = {name: keys[name] for name in ("seeds", "watch") if name in keys}
    if "defaults" in keys:
        defaults |= _case_keys(keys["defaults"])
    cases: dict[str, CaseSpec] = {}
    runs = 0
    _refuse_large(keys["cases"].mapping().values(), defaults)
    for name, node in keys["cases"].mapping().items():
        for case in _expand(name, node, defaults):
            if case.name in cases:
                raise node.error(f"the case {case.name!r} is repeated. It is also at {cases[case.name].place}.")
            cases[case.name] = case
            if (runs := runs + max(1, case.seeds)) > MAX_RUNS:
                raise node.error(f"the suite has over {MAX_RUNS:,} runs, which is the limit. Split it.")
    return Suite(path=path, text=text, cases=cases, **read_keys(keys, SUITE))


def case_names(suite: Suite, given: Sequence[str] | None) -> list[str] | None:
    """The names in options such as `--only a,b`. A case's own name may hold a comma."""
    return [name.strip() for it in given or () for name in ([it] if it in suite.cases else it.split(","))] or None


def select(suite: Suite, only: Sequence[str] | None = None, seeds: int | None = None) -> list[CaseSpec]:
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
    return [case if case.probe else dataclasses.replace(case, seeds=seeds) for case in cases]


def _case_keys(node: YamlValue, also: Sequence[str] = ("matrix", "before")) -> Keys:
    """The keys of a case. An empty value stays, because it takes back a default."""
    if node.value is None:
        return {}
    node.mapping([*CASE, "more_scores", *CRITERIA, *also])
    return node.mapping()


def _without(keys: Keys, names: Collection[str]) -> Keys:
    return {name: node for name, node in keys.items() if name not in names}


def _is_probe(keys: Keys) -> bool:
    return "probe" in keys and keys["probe"].value is not None


def _without_inherited_scoring(keys: Keys, defaults: Keys) -> Keys:
    """The keys of a probe case, without what the defaults hold for the cases that are scored."""
    inherited = {name for name, node in keys.items() if node is defaults.get(name) and node.value is not None}
    keys = _without(keys, inherited.intersection(SCORED_ONLY))
    if "before" in inherited:
        older = {
            version: dataclasses.replace(own, value=_without(_case_keys(own), [*SCORED_ONLY, "train", "command"]))
            for version, own in keys["before"].mapping().items()
        }
        keys["before"] = dataclasses.replace(keys["before"], value=older)
    return keys


def _merge(below: Keys, above: Keys) -> Keys:
    if "train" in above and "train" not in below and "score" in below:  # these too are about a script's logs
        below = _without(below, ["more_scores"])
    merged = below | above
    if above.keys() & _KINDS:
        merged = _without(merged, {*_KINDS} - above.keys())
    if "train" in above and "score" not in above:
        merged.pop("score", None)
    for name in _MERGED:
        if all(name in keys and keys[name].value is not None for keys in (below, above)):
            inherited, own = below[name].mapping(), above[name].mapping()
            # A score comes from a table or from text, and one way takes nothing of the other's source.
            if name == "score" and (("key" in own) if "pattern" in inherited else ("pattern" in own)):
                inherited = _without(inherited, SCORE_SOURCE)
            if name == "probe" and own.keys() & _KINDS:
                inherited = _without(inherited, _KINDS)
            merged[name] = dataclasses.replace(above[name], value=inherited | own)
    return merged


def _refuse_large(nodes: Iterable[YamlValue], defaults: Keys) -> None:
    """Counted before any is expanded, since matrices, defaults and `before` multiply each other."""
    inherited, total = {id(node): node.size() for node in defaults.values()}, 0
    for node in nodes:
        keys = _merge(defaults, _case_keys(node))
        axes, older = (keys[name].children() if name in keys else [] for name in ("matrix", "before"))
        cells = math.prod(len(axis.children()) or 1 for axis in axes)
        if cells > MAX_RUNS:
            raise node.error(f"this matrix has over {MAX_RUNS:,} cells, which is the limit.")
        size = sum(inherited.get(id(value)) or value.size() for name, value in keys.items() if name != "matrix")
        size += sum(max((value.size() for value in axis.children()), default=0) for axis in axes)
        if (total := total + cells * (1 + len(older)) * size) > MAX_CASE_VALUES:
            raise node.error(f"the cases expand to over {MAX_CASE_VALUES:,} values, which is the limit.")


def _pop_group(keys: Keys, name: str) -> Keys:
    group = keys.pop(name, None)
    return {} if group is None or group.value is None else group.mapping()


def _expand(name: str, node: YamlValue, defaults: Keys) -> Iterator[CaseSpec]:
    """The cases that one name under `cases` stands for: one for each cell of its matrix."""
    keys = _merge(defaults, _case_keys(node))
    axes = {key: _axis(axis) for key, axis in _pop_group(keys, "matrix").items()}
    for cell in itertools.product(*axes.values()):
        values = {f"matrix.{axis}": value for axis, (value, _) in zip(axes, cell, strict=True)}
        cell_keys = keys
        for _, own in cell:
            cell_keys = _merge(cell_keys, own)
        if _is_probe(cell_keys):
            cell_keys = _without_inherited_scoring(cell_keys, defaults)
        unnamed = [value for key, value in values.items() if f"{{{key}}}" not in name]
        cell_name = "_".join([_fill_matrix(dataclasses.replace(node, value=name), values).text(), *unnamed])
        yield _case(cell_name, node, {key: _fill_matrix(value, values) for key, value in cell_keys.items()})


def _axis(axis: YamlValue) -> list[tuple[str, Keys]]:
    """The values of one axis. As a mapping, it gives each value keys of its own, such as a floor."""
    if not axis.value:
        raise axis.error(f"the matrix has no values for {axis.key!r}.")
    if isinstance(axis.value, dict):
        return [(value, _case_keys(own, also=["before"])) for value, own in axis.value.items()]
    return [(value, {}) for value in axis.texts()]


def _fill_matrix(node: YamlValue, values: Mapping[str, str]) -> YamlValue:
    if isinstance(node.value, list):
        return dataclasses.replace(node, value=[_fill_matrix(item, values) for item in node.value])
    if isinstance(node.value, dict) and not any(key.startswith("matrix.") for key in node.value):
        return dataclasses.replace(node, value={key: _fill_matrix(item, values) for key, item in node.value.items()})
    if node.value is None:
        return node
    text = fill(node.text(), values)
    if left := re.search(r"(?<!\$)\{(matrix\.[\w.-]+)\}", text):
        raise node.error(str(unknown("matrix axis", left[1], values)))
    return dataclasses.replace(node, value=text)


def _case(name: str, node: YamlValue, keys: Keys) -> CaseSpec:
    if name_problem(name, MAX_NAME_LENGTH):
        raise node.error(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a case. "
            f"Use 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end."
        )
    if _is_probe(keys):
        _refuse_scoring(keys)
    given = read_keys(keys, CASE)
    if len(given.keys() & _KINDS) != 1:
        raise node.error(f"the case {name!r} needs either `train` or `command`, or else `probe`.")
    given |= given.pop("probe", {})
    if "train" in given and "score" in given:
        raise keys["score"].error("`score` is for a command. A train case is scored by its final evaluation.")
    older = _pop_group(keys, "before")
    variants = [(version, _case(name, own, _merge(keys, _case_keys(own, also=[])))) for version, own in older.items()]
    for version, variant in variants:
        if bool(variant.probe) != _is_probe(keys):
            raise older[version].error("`before` cannot make a probe case of a scored one, or the reverse.")
    with contextlib.suppress(InvalidVersion):  # commits have no order of their own, so the file's order holds
        variants = sorted(variants, key=lambda variant: Version(variant[0]))
    criteria = Criteria(**read_keys(keys, CRITERIA))
    given["more_scores"] = _more_scores(keys, criteria, is_trained="train" in given and "probe" not in given)
    case = CaseSpec(name=name, place=node.place, criteria=criteria, before=tuple(variants), **given)
    if case.probe and not case.takes("env_id"):
        mistaken = " {env} is the folder of the Python environment." if case.takes("env") else ""
        fix = "Put that where the script takes its environment's id."
        raise keys["probe"].error(f"the command of {name!r} has no {{env_id}}. {fix}{mistaken}")
    return case


def _more_scores(keys: Keys, criteria: Criteria, is_trained: bool) -> dict[str, ScoreSpec]:
    scores: dict[str, ScoreSpec | None] = {TRAINING: MEAN_TRAINING_RETURN} if is_trained else {}
    if (node := keys.get("more_scores")) and node.value is not None:
        scores |= read_more_scores(node, criteria)
    return {name: score for name, score in scores.items() if score}


def _refuse_scoring(keys: Keys) -> None:
    for name in SCORED_ONLY:
        if name in keys and keys[name].value is not None:
            fix = "For more seeds of each probe, put it under `probe`." if name == "seeds" else "Remove it."
            raise keys[name].error(f"`{name}` is for a case with a score, and a probe case has none. {fix}")
