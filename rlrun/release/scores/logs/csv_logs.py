"""Logs that are tables, with or without a header."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.release.scores.csv_table import CsvRow, CsvTable, read_table
from rlrun.release.scores.logs.monitor import has_monitor_columns, read_monitors
from rlrun.release.scores.logs.series import NoScoreError, Scalar, Series, some_of, to_number, to_step, unwrapped
from rlrun.release.scores.scoring import NO_STEP, Scoring

_DOWNLOAD = ["wall time", "step", "value"]  # the columns of one series, downloaded from TensorBoard


def read_csv(path: Path, scoring: Scoring) -> Series:
    series = Series(path.name)
    table = read_table(path, header=False, name=path.name)
    first = next(iter(table)).cells
    headerless = _are_numbers(first)
    if not headerless:
        table = table.with_header([] if scoring.key.isdecimal() else [scoring.key])
    if headerless or scoring.key.isdecimal():
        value, step, run = (*_numbered_columns(len(table.columns or first), scoring, path), None)
    else:
        value, step, run = _named_columns(table, scoring, series)
        if scoring.step is None and has_monitor_columns(table) and (step is None or not series.counts_steps):
            return read_monitors([path], scoring)
    for row in _whole_rows(table):
        where = f"{table.name}, line {row.line}"
        if (score := _number(table, row, value, where)) is None:
            series.add_blank()
            continue
        at = None
        if step is not None and (series.counts_steps or table.text(row, step).isdecimal()):
            at = to_step(table.number(row, step), where)
        series.add(at, score, None if run is None else table.text(row, run) or None)
    return series


def csv_scalars(path: Path) -> Iterator[Scalar]:
    """A column that holds text is read no further. A file of one series, as TorchRL writes, is named by its path."""
    table = read_table(path, header=False, name=path.name)
    if _are_numbers(first := next(iter(table)).cells):
        name = str(path.with_suffix("")).rpartition("/scalars/")[2] if "scalars" in path.parts else path.stem
        columns = {len(first) - 1: name} if len(first) <= 2 else {}
    else:
        table = table.with_header()
        columns = {place: name for place, name in enumerate(table.header.cells if table.header else ()) if name}
    for row in _whole_rows(table):
        for place, name in list(columns.items()):
            try:
                if (value := _number(table, row, place, path.name)) is not None:
                    yield name, value
            except (NoScoreError, UsageError):
                del columns[place]


def _are_numbers(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-+\d.,eE]*|[-+]?(nan|inf)", unwrapped(cell)) for cell in cells)


def _number(table: CsvTable, row: CsvRow, column: int, where: str) -> float | None:
    text = table.text(row, column)
    return to_number(text, where) if text.endswith((")", "]")) else table.number(row, column)


def _numbered_columns(width: int, scoring: Scoring, path: Path) -> tuple[int, int | None]:
    """Columns are counted from 1. A file of one series, as TorchRL writes, holds step and value."""
    key = scoring.key if scoring.key.isdecimal() or width > 2 else str(width)
    step = None if scoring.step == NO_STEP else scoring.step or ("1" if width == 2 and key == "2" else None)
    if not all(name.isdecimal() and 1 <= int(name) <= width for name in (key, step or key)):
        raise NoScoreError(f"{path.name}: give score.key and score.step as column numbers, from 1 to {width}.")
    return int(key) - 1, None if step is None else int(step) - 1


def _named_columns(table: CsvTable, scoring: Scoring, series: Series) -> tuple[int, int | None, int | None]:
    """The columns of the value, the step and the run's label."""
    key = scoring.key.strip().lower()
    if not table.has(key):
        charted = [name for name in table.columns if name.endswith(f" - {key}")]  # wandb names a line "run - key"
        if len(charted) > 1:
            raise NoScoreError(f"There are several runs in {table.name}: {some_of(charted)}. Name one as score.key.")
        key = "value" if table.columns == _DOWNLOAD else next(iter(charted), scoring.key)
    value = table.column(key)
    step, run = series.choose_columns(dataclasses.replace(scoring, key=key), table.columns, table.name)
    return value, None if step is None else table.column(step), None if run is None else table.columns.index(run)


def _whole_rows(table: CsvTable) -> Iterator[CsvRow]:
    before = last = None
    for row in table:
        if last:
            yield last
        before, last = last, row
    if before and last and len(last.cells) < len(before.cells) and not table.ends_with_newline:
        raise NoScoreError(f"{table.name}, line {last.line}: this row was cut off.")
    if last:
        yield last
