"""`metrics.csv`: the rows of `metrics.jsonl` as a table, with an empty cell where a row lacks a metric."""

import csv

from rlrun.runs.files import replacing
from rlrun.runs.folder import RunFolder
from rlrun.runs.loggers.interface import Logger
from rlrun.runs.metrics import FRAMES, UPDATES, Row, read_rows


class CsvLogger(Logger):
    def __init__(self, folder: RunFolder) -> None:
        self._source = folder.metrics_file
        self._path = folder.path / "metrics.csv"
        self._rewrite()

    def row(self, row: Row) -> None:
        if row.keys() <= self._columns.keys():
            with self._path.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, self._columns).writerow(row)
        else:  # a metric's first value, which happens a few times in a run
            self._rewrite()

    def _rewrite(self) -> None:
        rows = read_rows(self._source)
        self._columns = dict.fromkeys([FRAMES, UPDATES, *(name for row in rows for name in row)])
        with replacing(self._path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(map(_not_a_formula, self._columns))
            csv.DictWriter(file, self._columns).writerows(rows)


def _not_a_formula(name: str) -> str:
    """A spreadsheet would evaluate a cell that starts with one of these."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
