"""`metrics.csv`: the rows of `metrics.jsonl` as a table, with an empty cell where a row lacks a metric."""

import csv
from itertools import chain

from rlrun.runs.files import replacing
from rlrun.runs.folder import RunFolder
from rlrun.runs.loggers.interface import Logger
from rlrun.runs.metrics import FRAMES, UPDATES, Row, iter_rows
from rlrun.runs.spreadsheet import csv_row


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
        self._columns = dict.fromkeys(chain([FRAMES, UPDATES], chain.from_iterable(iter_rows(self._source))))
        with replacing(self._path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            file.write(f"{csv_row(self._columns)}\r\n")
            csv.DictWriter(file, self._columns).writerows(iter_rows(self._source))
