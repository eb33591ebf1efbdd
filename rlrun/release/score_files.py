"""A CSV file of scores, with the columns case, seed, score and optionally seconds, as a record."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.release.record import Case, Code, Record, Trial
from rlrun.release.tables import Row, Table, read_table

MAX_ROWS = 100_000
_SUMMARIES = ("total", "sum", "mean", "average")


def read_scores(path: Path, columns: Sequence[str] = ("case", "seed", "score")) -> Record:
    """`columns` are the file's names for the case, the seed and the score."""
    table = read_table(path, wanted=columns)
    case_column, seed_column, score_column = map(table.column, columns)
    seconds_column = table.column("seconds") if "seconds" in table.columns else None
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise UsageError(f"{path} has {len(table.rows):,} rows of scores. It needs 1 to {MAX_ROWS:,}.")

    trials: dict[str, list[Trial]] = {}
    lines: dict[tuple[str, float], int] = {}
    for row in table.rows:
        name = unicodedata.normalize("NFC", " ".join(table.text(row, case_column).split()))
        if not name:
            raise table.error(row.line, f"the {columns[0]} is missing.")
        if row is table.rows[-1] and name not in trials and name.lower() in _SUMMARIES:
            raise table.error(row.line, f"{name!r} looks like a summary, not a run. Delete the row.")
        seed = _seed(table, row, seed_column)
        if lines.setdefault((name, seed), row.line) != row.line:
            raise table.error(row.line, f"{name!r} already has the seed {seed}, on line {lines[name, seed]}.")
        score = _finite(table, row, score_column)
        seconds = None
        if seconds_column is not None and table.text(row, seconds_column):
            seconds = _finite(table, row, seconds_column)
            if seconds < 0:
                raise table.error(row.line, f"the seconds, {seconds:g}, are negative.")
        earlier = trials.setdefault(name, [])
        earlier.append(Trial(index=len(earlier), seed=seed, score=score, seconds=seconds))
    code = Code(tag=str(path))
    return Record(tag=code.tag, cases={name: Case(code=code, trials=found) for name, found in trials.items()})


def _finite(table: Table, row: Row, column: int) -> float:
    value = table.number(row, column)
    if value is None:
        raise table.error(row.line, f"the {table.columns[column]} is missing.")
    if not math.isfinite(value):
        raise table.error(row.line, f"the {table.columns[column]} is {row.cells[column]}, and must be a finite number.")
    return value


def _seed(table: Table, row: Row, column: int) -> int:
    seed = _finite(table, row, column)
    if not seed.is_integer():
        raise table.error(row.line, f"the {table.columns[column]} {row.cells[column]!r} is not a whole number.")
    return int(row.cells[column]) if row.cells[column].isdecimal() else int(seed)  # a float holds only 53 bits
