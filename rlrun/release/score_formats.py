"""Read a series of values from each kind of file that a script may leave, or from its text."""

import dataclasses
import json
import math
import os
import re
import struct
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlrun.config.flat import flatten
from rlrun.errors import require_extra, unknown
from rlrun.release.cases import Scoring
from rlrun.release.tables import read_table

STEP_NAMES = ("frames", "global_step", "time/total_timesteps", "total_timesteps", "timesteps", "step", "steps", "_step")

_PRINTED_NUMBER = re.compile(r"((?<![\w-])-)?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"-?\b(nan|inf|infinity)\b", re.IGNORECASE | re.ASCII)

Series = list[tuple[float | None, float]]  # (step, value), in the order of writing


class NoScoreError(Exception):
    """An attempt left nothing that can be trusted as its score."""


def some_of(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _step_name(scoring: Scoring, names: Collection[str], where: str) -> str | None:
    if scoring.step is not None and scoring.step not in names:
        raise NoScoreError(f"{where}: {unknown('step column', scoring.step, names)}")
    return scoring.step or next((name for name in STEP_NAMES if name in names), None)


def _number(value: Any, where: str) -> float:
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise NoScoreError(f"{where}: {str(value)[:60]!r} is not a number.")


def _step(value: Any, where: str) -> float | None:
    if value is not None and not math.isfinite(_number(value, where)):
        raise NoScoreError(f"{where}: {value} is not a step.")
    return None if value is None else float(value)


def _json_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """The objects of a JSON Lines file, or of a JSON file that holds one object or a list of them."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        whole = None
    if whole is not None:
        yield from ((path.name, row) for row in (whole if isinstance(whole, list) else [whole]))
        return
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield f"{path.name}, line {number}", json.loads(line)
        except (ValueError, RecursionError):
            raise NoScoreError(f"{path.name}, line {number}: this is not JSON, or was cut off.") from None


def _refuse_blank_end(filled: Sequence[bool], scoring: Scoring, where: str) -> None:
    """pandas and many JSON writers store NaN as nothing, which must not let an earlier value become the score."""
    count = sum(filled)
    if scoring.expected_step is None and 1 < count < len(filled) and all(filled[:count]):
        raise NoScoreError(
            f"{where}: {scoring.key} has a value in each of its first {count} rows and in none after, as if it became "
            "NaN. If that is as it should be, set score.expected_step."
        )


def _read_json(path: Path, scoring: Scoring) -> Series:
    series: Series = []
    filled: list[bool] = []
    names: set[str] = set()
    for where, nested in _json_rows(path):
        row = flatten(nested, separator="/") if isinstance(nested, dict) else {}
        names.update(row)
        if scoring.key in row:
            filled.append(row[scoring.key] is not None)
        if row.get(scoring.key) is not None:
            step = _step_name(scoring, row, where)
            series.append((_step(row[step] if step else None, where), _number(row[scoring.key], where)))
    if names and scoring.key not in names:
        raise NoScoreError(f"{path.name}: {unknown('key', scoring.key, names)}")
    _refuse_blank_end(filled, scoring, path.name)
    return series


def _read_csv(path: Path, scoring: Scoring) -> Series:
    table = read_table(path, header=False)
    if not table.rows:
        return []
    width = len(table.rows[0].cells)
    headerless = all(re.fullmatch(r"[-+\d.,eE]*|[-+]?(nan|inf)", cell.strip()) for cell in table.rows[0].cells)
    if headerless or scoring.key.isdecimal():
        if not headerless:
            table = read_table(path)
        # Columns are counted from 1. A file of one series, as TorchRL writes, holds step and value.
        key = scoring.key if scoring.key.isdecimal() or width > 2 else str(width)
        step = scoring.step or ("1" if width == 2 and key == "2" else None)
        if not all(name.isdecimal() and 1 <= int(name) <= width for name in (key, step or key)):
            raise NoScoreError(f"{path.name}: give score.key and score.step as column numbers, from 1 to {width}.")
        value_column, step_column = int(key) - 1, None if step is None else int(step) - 1
    else:
        table = read_table(path, wanted=[scoring.key.lower()])
        step = _step_name(
            dataclasses.replace(scoring, step=scoring.step and scoring.step.lower()), table.columns, path.name
        )
        value_column, step_column = table.column(scoring.key.lower()), None if step is None else table.column(step)
    if len(table.rows) > 1 and len(table.rows[-1].cells) < len(table.rows[-2].cells) and _lacks_line_end(path):
        raise NoScoreError(f"{path.name}, line {table.rows[-1].line}: this row was cut off.")
    _refuse_blank_end([bool(table.text(row, value_column)) for row in table.rows], scoring, path.name)
    return [
        (_step(None if step_column is None else table.number(row, step_column), f"{path.name}, line {row.line}"), value)
        for row in table.rows
        if (value := table.number(row, value_column)) is not None
    ]


def _lacks_line_end(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b"\r\n"


def _read_npz(path: Path, scoring: Scoring) -> Series:
    import numpy as np

    try:
        with np.load(path, allow_pickle=False) as arrays:
            if scoring.key not in arrays:
                raise NoScoreError(f"{path.name}: {unknown('array', scoring.key, arrays)}")
            values = np.atleast_1d(arrays[scoring.key]).astype(float)
            step = _step_name(scoring, list(arrays), path.name)
            steps = arrays[step].reshape(-1).tolist() if step else [None] * len(values)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise NoScoreError(f"{path.name} is not an NPZ file of numbers: {error}.") from None
    if len(steps) != len(values):
        raise NoScoreError(f"{path.name} has {len(values)} rows of {scoring.key}, and {len(steps)} of {step}.")
    # A row holds the episodes of one evaluation.
    return [(_step(at, path.name), float(row.mean())) for at, row in zip(steps, values, strict=True) if row.size]


def _event_records(path: Path) -> Iterator[bytes]:
    """Each record is a length (8 bytes), a checksum (4), the event, and another checksum (4)."""
    data, start = path.read_bytes(), 0
    while start < len(data):
        end = start + 16 + int.from_bytes(data[start : start + 8], "little")
        if end > len(data):
            raise NoScoreError(f"{path.name} was cut off. Close the SummaryWriter before the script ends.")
        yield data[start + 12 : end - 4]
        start = end


def read_events(folder: Path, scoring: Scoring) -> Series:
    require_extra("tensorboard", "Reading TensorBoard events")
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray

    runs: dict[Path, Series] = {}
    tags: set[str] = set()
    for path in sorted(folder.rglob("*tfevents*")):  # the names start with the time
        try:
            for event in map(Event.FromString, _event_records(path)):
                for entry in event.summary.value:
                    tags.add(entry.tag)
                    if entry.tag == scoring.key:
                        value = entry.simple_value if entry.HasField("simple_value") else make_ndarray(entry.tensor)
                        runs.setdefault(path.parent, []).append((float(event.step), _number(value, path.name)))
        except (DecodeError, TypeError, struct.error):
            raise NoScoreError(f"{path.name} holds no readable scalar for {scoring.key!r}.") from None
    if len(runs) > 1:
        names = some_of([run.name for run in runs])
        raise NoScoreError(f"{scoring.file!r} should match one run, and matches {len(runs)}: {names}.")
    if tags and not runs:
        raise NoScoreError(f"{folder.name}: {unknown('tag', scoring.key, tags)}")
    return next(iter(runs.values()), [])


def read_text(path: Path, scoring: Scoring) -> Series:
    return search(path.read_text(encoding="utf-8", errors="replace"), scoring, path.name)


def search(text: str, scoring: Scoring, where: str) -> Series:
    pattern = re.compile(scoring.pattern or "", re.MULTILINE)
    step = pattern.groupindex.get("step")
    score = pattern.groupindex.get("score", 2 if step == 1 else 1)
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)  # colours
    matches = [found for found in pattern.finditer(text) if found[score] is not None]
    for found in matches[-scoring.last :]:
        _refuse_part_of_number(text, *found.span(score), where)
    series: Series = [(_step(it[step] if step else None, where), _number(it[score], where)) for it in matches]
    # A group of digits passes over "nan", and an earlier value would become the score.
    end = matches[-1].end() if matches else 0
    if words := {word.start(): word[0] for word in _NOT_FINITE.finditer(text, end)}:
        as_digits = text[:end] + _NOT_FINITE.sub(lambda word: "0.".ljust(len(word[0]), "0"), text[end:])
        starts = (found.start(score) for found in pattern.finditer(as_digits, end))
        series += [(None, float(words[start])) for start in starts if start in words]
    return series


def _refuse_part_of_number(text: str, start: int, end: int, where: str) -> None:
    """A group such as ([\\d.]+) would read -1.2e+03 as 1.2."""
    for number in _PRINTED_NUMBER.finditer(text, max(start - 50, 0), end + 50):
        if number.start() <= start < end <= number.end() and number.span() != (start, end):
            raise NoScoreError(
                f"The pattern takes only {text[start:end]} of the number {number[0]} in {where}. "
                r"Use a group such as ([-+.\w]+)."
            )


FORMATS: dict[str, Callable[[Path, Scoring], Series]] = {
    "jsonl": _read_json,
    "csv": _read_csv,
    "tensorboard": read_events,
    "npz": _read_npz,
}
