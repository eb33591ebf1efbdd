"""A CSV file with a row for each run, such as a table exported from wandb, as a record."""

import csv
import dataclasses
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from rlrun.errors import UsageError
from rlrun.release.record.model import CaseResult, Record, Revision, Trial
from rlrun.release.scores.csv_table import CsvRow, CsvTable, read_table

MAX_ROWS = 100_000
COLUMNS = ("case", "seed", "score")
_SUMMARIES = ("total", "sum", "mean", "average")
_EXAMPLE = "--columns env_id,seed,eval/return"
# The states in which wandb leaves a run whose last value is no final score.
_UNFINISHED: dict[str, Literal["failed", "lost"]] = {
    **dict.fromkeys(("crashed", "failed"), "failed"),
    **dict.fromkeys(("killed", "running", "pending", "preempting", "preempted"), "lost"),
}


@dataclass(frozen=True)
class _Columns:
    """Where a table has each part of a run."""

    case: list[int]  # their cells are joined; none for a table of one case
    seed: int | None
    score: int
    seconds: int | None
    state: int | None


def column_names(columns: str | Sequence[str]) -> list[str]:
    """The names for the case, the seed, the score and perhaps the seconds. Only the score's cannot be empty."""
    given = next(csv.reader(columns.splitlines()), []) if isinstance(columns, str) else columns
    names = [(name or "").strip() for name in given]
    if len(names) not in (3, 4) or not names[2]:
        raise UsageError(
            f"--columns takes the names of the case, the seed, the score and optionally the seconds, as in {_EXAMPLE}. "
            "Leave a name empty if the table has no such column, as in --columns ,seed,eval/return."
        )
    return names


def read_scores(path: Path, columns: str | Sequence[str] = COLUMNS) -> Record:
    """See `column_names` for `columns`. A table without cases is one case, named after its score."""
    names = column_names(columns)
    table = read_table(path, wanted=[*filter(None, names), *COLUMNS])
    if not table.has(names[2]) and all(map(table.has, COLUMNS)):  # the names are those of the other side
        names = list(COLUMNS)
    places = _find_columns(table, names)
    rows = list(islice(table, MAX_ROWS + 1))
    if not 0 < len(rows) <= MAX_ROWS:
        count = f"over {MAX_ROWS:,}" if rows else "0"
        raise UsageError(f"{path} has {count} rows of scores. It needs 1 to {MAX_ROWS:,}.")

    runs: dict[str, dict[int | str, tuple[int, Trial]]] = {}  # by case and seed, with the line
    notes = []
    for row in rows:
        parts = [table.text(row, column) for column in places.case] if places.case else [names[2]]
        name = unicodedata.normalize("NFC", " ".join(" ".join(parts).split()))
        if not name:
            raise table.error(row.line, f"the {names[0]} is missing.")
        label = name if places.case else row.cells[0]
        if row is rows[-1] and label not in runs and label.lower() in _SUMMARIES:
            raise table.error(row.line, f"{label!r} looks like a summary, not a run. Delete the row.")
        trial, case = _trial(table, row, places), runs.setdefault(name, {})
        if trial.seed is None or trial.seed not in case:
            case[f"line {row.line}" if trial.seed is None else trial.seed] = (row.line, trial)
            continue
        line, earlier = case[trial.seed]
        if earlier.status == trial.status == "finished":
            raise table.error(
                row.line,
                f"{name!r} already has the seed {trial.seed}, on line {line}. Delete one of the rows, or name the "
                "columns that tell cases apart, as in --columns algo+env_id,seed,score.",
            )
        if trial.status == "finished":
            case[trial.seed] = (row.line, trial)
        dropped = earlier if trial.status == "finished" else trial
        notes.append(f"{dropped.error} Another run of its seed counts instead.")
    revision = Revision(tag=str(path))
    cases = {
        name: CaseResult(
            code=revision, trials=[dataclasses.replace(it, index=i) for i, (_, it) in enumerate(case.values())]
        )
        for name, case in runs.items()
    }
    return Record(tag=revision.tag, cases=cases, notes=notes)


def _find_columns(table: CsvTable, names: Sequence[str]) -> _Columns:
    case, seed, score, *seconds = names
    seconds_name = seconds[0] if seconds else "seconds" * table.has("seconds")
    try:
        return _Columns(
            case=[table.column(part) for part in ([case] if table.has(case) else case.split("+")) if part],
            seed=table.column(seed) if seed else None,
            score=table.column(score),
            seconds=table.column(seconds_name) if seconds_name else None,
            state=table.columns.index("state") if table.has("state") else None,
        )
    except UsageError as error:
        raise UsageError(
            f"{error} Name the columns of the case, the seed and the score, as in {_EXAMPLE}. "
            "Leave the first name empty for a table of one case."
        ) from None


def _trial(table: CsvTable, row: CsvRow, places: _Columns) -> Trial:
    state = "" if places.state is None else table.text(row, places.state).lower()
    place = f"The run on line {row.line} of {Path(table.name).name}"
    unfinished = _UNFINISHED.get(state)
    seed = None
    if places.seed is not None and (unfinished is None or table.text(row, places.seed)):
        seed = _seed(table, row, places.seed)
    if unfinished:
        fix = " Export the table again once it has finished, or delete the row." * (unfinished == "lost")
        return Trial(index=0, seed=seed, status=unfinished, error=f"{place} has the state {state!r}.{fix}")
    score = table.number(row, places.score)
    if state == "finished" and (score is None or not math.isfinite(score)):
        return Trial(index=0, seed=seed, status="failed", error=f"{place} has no finite {table.columns[places.score]}.")
    if score is None:
        raise table.error(
            row.line,
            f"the {table.columns[places.score]} is missing. If the run crashed, add a column named state, with "
            "'crashed' in this row, or delete the row to judge the others alone.",
        )
    seconds = None
    if places.seconds is not None and table.text(row, places.seconds):
        seconds = _finite(table, row, places.seconds)
        if seconds < 0:
            raise table.error(row.line, f"the seconds, {seconds:g}, are negative.")
    return Trial(index=0, seed=seed, score=_finite(table, row, places.score), seconds=seconds)


def _finite(table: CsvTable, row: CsvRow, column: int) -> float:
    value = table.number(row, column)
    if value is None:
        raise table.error(row.line, f"the {table.columns[column]} is missing.")
    if not math.isfinite(value):
        raise table.error(row.line, f"the {table.columns[column]} is {row.cells[column]}, and must be a finite number.")
    return value


def _seed(table: CsvTable, row: CsvRow, column: int) -> int:
    seed = _finite(table, row, column)
    if not seed.is_integer():
        raise table.error(row.line, f"the {table.columns[column]} {row.cells[column]!r} is not a whole number.")
    return int(row.cells[column]) if row.cells[column].isdecimal() else int(seed)  # a float holds only 53 bits
