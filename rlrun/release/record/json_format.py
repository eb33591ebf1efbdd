"""A record as JSON: small, readable in a diff, and checked when it is read."""

import dataclasses
import json
import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rlrun.errors import UsageError
from rlrun.release.record.model import CaseResult, Record
from rlrun.runs.files import DamagedError, read_versioned, write_text

FORMAT = 1
MAX_BYTES = 64 * 2**20
MAX_DEPTH = 32

_ALWAYS = {"commit", "baseline", "verdict", "time_verdict", "pooled", "partial", "cases"}
_SHARED = ("packages", "hardware")
_CONFIRMING = {"fresh", "old_fresh", "old_replayed", "old_in_turn", "new_in_turn"}


def _plain(value: Any) -> Any:
    """`value` as JSON data, without the fields that hold their default.

    Pydantic's `exclude_defaults` would drop those of `_ALWAYS` too, and its JSON mode writes a step of 5000 as 5000.0.
    """
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # a setting such as `clip=inf`
    if not dataclasses.is_dataclass(value):
        return value
    fields = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.name in _CONFIRMING:
            item = [dataclasses.replace(trial, curve=[], metrics={}, videos=[], machine=None) for trial in item]
        if field.name == "old_trials":
            item = [dataclasses.replace(trial, metrics={}) for trial in item]
        if field.name in _ALWAYS or item != default:
            fields[field.name] = _plain(item)
    return fields


def _case_json(case: CaseResult, record: Record, shared: dict[str, Any]) -> dict[str, Any]:
    """Scores and seconds become lists of their own, and what the record says for all cases is left out."""
    fields = _plain(case)
    conditions = {key: {} for key in shared} | fields.get("conditions", {})
    fields["conditions"] = {key: value for key, value in conditions.items() if value != shared.get(key)}
    for trial in fields.get("trials", []):
        trial.pop("score", None)
        trial.pop("seconds", None)
    revision = {key: value for key, value in vars(case.code).items() if value != getattr(record, key, None)}
    first = {key: fields[key] for key in ("verdict", "time_verdict", "reason") if key in fields}
    return first | {"scores": case.scores, "seconds": case.seconds} | fields | {"code": revision}


def to_json(record: Record) -> dict[str, Any]:
    first = min(record.cases.values(), key=lambda case: bool(case.probes), default=None)  # which know no hardware
    shared = {key: _plain(getattr(first.conditions, key)) for key in _SHARED} if first else {}
    fields = {"format": FORMAT, **_plain(dataclasses.replace(record, cases={})), **shared}
    del fields["cases"]  # to have them last
    return fields | {"cases": {name: _case_json(case, record, shared) for name, case in record.cases.items()}}


def _text(value: Any, depth: int = 0) -> str:
    """JSON with a line for each trial, change and commit, where `indent` would give one to each point of a curve."""
    margin = "\n" + " " * (depth + 1)
    if isinstance(value, dict) and value and depth < 4:
        items = [f"{json.dumps(key)}: {_text(item, depth + 1)}" for key, item in value.items()]
        return "{" + margin + f",{margin}".join(items) + margin[:-1] + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + margin + f",{margin}".join(map(_line, value)) + margin[:-1] + "]"
    return _line(value)


def _line(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def write_record(path: Path, record: Record) -> None:
    write_text(path, _text(to_json(record)) + "\n")


def read_record(path: Path) -> Record:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a record.")
    repeated: list[str] = []
    stored = read_versioned(path, FORMAT, object_pairs_hook=partial(_noting_repeats, repeated))
    try:
        if repeated:
            raise ValueError(f"{repeated[0]!r} appears twice")
        _check_values(stored, [])
        if not isinstance(stored.get("cases"), dict):
            raise ValueError("it has no cases")
        stored["cases"] = {name: _case_fields(name, case, stored) for name, case in stored["cases"].items()}
        record = TypeAdapter(Record).validate_python(stored)
        for name, case in record.cases.items():
            _check_case(name, case)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise DamagedError(f"{path} is not a usable record: {place}: {problem['msg'].lower()}.") from None
    except ValueError as error:
        raise DamagedError(f"{path} is not a usable record: {error}.") from None
    return record


def _noting_repeats(repeated: list[str], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        repeated.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return fields


def _check_values(value: Any, place: list[Any]) -> None:
    if len(place) > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{'.'.join(map(str, place))} is {json.dumps(value)}")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(item, [*place, key])


def _case_fields(name: str, case: Any, record: dict[str, Any]) -> dict[str, Any]:
    """Undo `_case_json`. `scores` alone is enough, so that other programs can write a record."""
    try:
        scores = list(case["scores"])
        seconds = case.get("seconds") or [None] * len(scores)
        trials = case.get("trials") or [{"index": index} for index in range(len(scores))]
        trials = [
            {"status": "failed" if score is None else "finished", **trial, "score": score, "seconds": time}
            for trial, score, time in zip(trials, scores, seconds, strict=True)
        ]
        revision = {key: record[key] for key in ("tag", "commit", "dirty") if key in record} | case.get("code", {})
        conditions = {key: record[key] for key in _SHARED if key in record} | case.get("conditions", {})
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"the case {name!r} needs a list of scores, with seconds and trials of the same length"
        ) from None
    return {**case, "code": revision, "conditions": conditions, "trials": trials}


def _check_case(name: str, case: CaseResult) -> None:
    seeds = Counter(trial.index if trial.seed is None else trial.seed for trial in case.trials)
    if repeated := [seed for seed, count in seeds.items() if count > 1]:
        raise ValueError(f"the case {name!r} has the seed {repeated[0]} twice")
    for trial in case.trials + case.fresh:
        if not all(map(math.isfinite, (trial.score or 0, *trial.more_scores.values()))) or (trial.score is None) == (
            trial.status == "finished"
        ):
            raise ValueError(f"the case {name!r} has a {trial.status} run with the score {trial.score}")
        if not 0 <= (trial.seconds or 0) < math.inf:
            raise ValueError(f"the case {name!r} has a run of {trial.seconds} seconds")
        if empty := [metric for metric, parts in trial.metrics.items() if not parts or not math.isfinite(sum(parts))]:
            raise ValueError(f"the case {name!r} has a run with no value for the metric {empty[0]!r}")
    for criteria in (case.criteria, *(it.criteria for it in case.more_scores.values())):
        if criteria.tolerance <= 0 or (criteria.scale is not None and criteria.scale <= 0):
            raise ValueError(f"the tolerance and scale of the case {name!r} must be above 0")
