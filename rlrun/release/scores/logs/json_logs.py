"""JSON Lines, a line at a time, and JSON files that hold rows or a list for each column."""

import contextlib
import dataclasses
import json
import statistics
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any

from rlrun.config.flat import flatten
from rlrun.errors import unknown
from rlrun.release.scores.logs.series import STEP_NAMES, NoScoreError, Scalar, Series, to_number, to_step
from rlrun.release.scores.scoring import NO_STEP, Scoring

MAX_VALUE_BYTES = 100_000_000  # of a line, or of a file that is one value: each is parsed whole
_MOST_NAMES = 10_000  # kept to suggest a key


def read_json(path: Path, scoring: Scoring) -> Series:
    series = Series(path.name)
    names: set[str] = set()
    found = False

    @lru_cache(maxsize=64)
    def columns(row: tuple[str, ...]) -> tuple[str | None, str | None]:
        return series.choose_columns(scoring, row, where)

    for where, parsed in _values(path):
        whole = where == path.name
        for row in _rows(parsed, scoring.key, where) if whole else [_flat(parsed, where)]:
            if not found and len(names) < _MOST_NAMES:
                names.update(row)
            key = scoring.key if scoring.key in row else f"{scoring.key}/values"  # Sacred
            if key not in row:
                continue
            found = True
            if row[key] is None:
                series.add_blank()
            elif isinstance(row[key], list):
                alone = whole and isinstance(parsed, dict) and path.suffix.lower() == ".json"
                _add_list(series, row, dataclasses.replace(scoring, key=key), where, alone)
            else:
                step, run = columns(tuple(row))
                series.add(_step(row, step, series, where), to_number(row[key], where), row[run] if run else None)
    if names and not found:
        raise NoScoreError(f"{path.name}: {unknown('key', scoring.key, names)}")
    return series


def json_scalars(path: Path) -> Iterator[Scalar]:
    """A list is a column in a file that is one object, and otherwise a row's episodes."""
    for where, parsed in _values(path):
        whole = where == path.name
        alone = whole and isinstance(parsed, dict) and path.suffix.lower() == ".json"
        for row in _rows(parsed, "", where) if whole else [_flat(parsed, where)]:
            for name, value in row.items():
                if isinstance(value, int | float):
                    yield name, value
                elif value and not (alone and name.endswith(("/steps", "_T"))):  # Sacred's and PyMARL's steps
                    with contextlib.suppress(NoScoreError):
                        values = value if alone and isinstance(value, list) else [value]
                        yield from [(name, _mean(each, where)) for each in values if each not in (None, [])]


def _step(row: dict[str, Any], name: str | None, series: Series, where: str) -> float | None:
    value = row[name] if name else None
    return to_step(value, where) if series.counts_steps or isinstance(value, int | float) else None


def _add_list(series: Series, row: dict[str, Any], scoring: Scoring, where: str, alone: bool) -> None:
    """A list is a column if a list of steps goes with it or its object is `alone`, and else a row's episodes."""
    values = row[scoring.key]
    if alone and values and all(map(_is_download, values)):
        for _, step, value in values:
            series.add(None if scoring.step == NO_STEP else to_step(step, where), to_number(value, where))
        return
    if scoring.step is None:
        group = scoring.key.rpartition("/")[0]
        beside = [f"{scoring.key}_T", *(f"{group}/{name}" for name in STEP_NAMES)]  # the first is PyMARL's
        scoring = dataclasses.replace(scoring, step=next((it for it in beside if isinstance(row.get(it), list)), None))
    step, run = series.choose_columns(scoring, row, where)
    steps, runs = (row[name] if name else None for name in (step, run))
    if not isinstance(steps, list) and not (alone and len(values) > 1):
        if values:
            series.add(_step(row, step, series, where), _mean(values, where), runs)
        return
    if not isinstance(steps, list) or (len(steps) != len(values) and not series.counts_steps):
        steps = None
    elif len(steps) != len(values):
        raise NoScoreError(f"{where} has {len(values):,} values of {scoring.key}, and {len(steps):,} of {step}.")
    labels = runs if isinstance(runs, list) and len(runs) == len(values) else repeat(None)
    for at, value, label in zip(steps or repeat(None), values, labels, strict=False):
        if value is None or value == []:
            series.add_blank()
        elif isinstance(value, list) and len(value) > 1 and steps is None:
            raise NoScoreError(
                f"{where}: {scoring.key} is a list of lists, which could be runs, evaluations or pairs of step and "
                "value. Write the steps as a list of their own, and name it with score.step."
            )
        else:
            series.add(to_step(at, where), _mean(value, where), label)


def _mean(value: Any, where: str) -> float:
    if not isinstance(value, list):
        return to_number(value, where)
    numbers = [to_number(each, where) for each in value]
    try:
        return statistics.fmean(numbers)
    except (ValueError, OverflowError):  # infinities, which the caller judges
        return sum(numbers)


def _is_download(row: Any) -> bool:
    """TensorBoard's downloads have rows of Unix time, step and value."""
    return isinstance(row, list) and len(row) == 3 and isinstance(row[0], int | float) and row[0] > 1e9


def _flat(parsed: Any, where: str) -> dict[str, Any]:
    if not isinstance(parsed, dict):
        return {}
    try:
        return flatten(parsed, separator="/") if dict in map(type, parsed.values()) else parsed
    except RecursionError:
        raise NoScoreError(f"{where}: this is nested too deeply.") from None


def _rows(parsed: Any, key: str, where: str) -> Iterator[dict[str, Any]]:
    """The rows of a file that is one value."""
    if isinstance(parsed, list):
        for row in parsed:
            yield {"step": row[1], key: row[2]} if _is_download(row) else _flat(row, where)
        return
    yield (flat := _flat(parsed, where))
    if key in flat:
        return
    if isinstance(flat.get("columns"), list) and isinstance(flat.get("data"), list):  # a table of wandb or pandas
        names = [str(name) for name in flat["columns"]]
        yield from (dict(zip(names, row, strict=False)) for row in flat["data"] if isinstance(row, list))
    for name, rows in flat.items():  # as in {"history": [{"step": 1, "return": 2}]}, for the key history/return
        for row in (_flat(it, where) for it in rows if isinstance(it, dict)) if isinstance(rows, list) else ():
            yield row | {f"{name}/{inner}": value for inner, value in row.items()}


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's value with its place, or the whole file's with the file's name."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        numbered = enumerate(iter(partial(file.readline, MAX_VALUE_BYTES + 1), ""), 1)
        lines = ((number, line) for number, line in numbered if not line.isspace())
        if (first := next(lines, None)) is None:
            return
        try:
            value = _parse(*first, path)
        except NoScoreError:
            if path.stat().st_size > MAX_VALUE_BYTES:
                raise NoScoreError(
                    f"{path.name}, line {first[0]}: this is no whole JSON value, and a file that is one value may have "
                    f"{MAX_VALUE_BYTES:,} bytes. Write an object on each line."
                ) from None
            file.seek(0)
            yield path.name, _parse(1, file.read(), path)
            return
        if (second := next(lines, None)) is None:
            yield path.name, value
            return
        name = path.name
        yield f"{name}, line {first[0]}", value
        yield f"{name}, line {second[0]}", _parse(*second, path)
        yield from ((f"{name}, line {number}", _parse(number, line, path)) for number, line in lines)


def _parse(number: int, text: str, path: Path) -> Any:
    """`text` starts on line `number`."""
    if len(text) > MAX_VALUE_BYTES:
        raise NoScoreError(f"{path.name}, line {number}: this is over {MAX_VALUE_BYTES:,} bytes, the limit for a line.")
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line = number + getattr(error, "lineno", 1) - 1
        raise NoScoreError(f"{path.name}, line {line}: this is not JSON, or was cut off.") from None
