"""CSV files as people and spreadsheets save them. What could be read in two ways is refused, with its line."""

import csv
import io
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from rlrun.config.limits import read_limited
from rlrun.errors import UsageError, unknown

MAX_BYTES = 64 * 2**20
MAX_COLUMNS = 100_000
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # tried in order, unless a byte-order mark names one
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_HEADER_BYTES = 200_000
_LONGEST_NUMBER = 400  # characters; the largest float has 309 digits

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it takes an empty file for one that it cannot decode

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3}(?!\d))")


@dataclass(slots=True)
class CsvRow:
    line: int
    cells: list[str]  # stripped


@dataclass(frozen=True)
class CsvTable:
    """Iterating parses the rows one at a time, since a list of them takes many times the memory of the file."""

    name: str  # of the file, for messages
    data: bytes = field(repr=False)  # UTF-8
    delimiter: str = ","
    header: CsvRow | None = None

    def __iter__(self) -> Iterator[CsvRow]:
        rows, header = _rows(self, self.delimiter), self.header
        if header is None:
            return rows
        # A program that appends to its file writes the header again.
        return (row for row in rows if row.line > header.line and row.cells != header.cells)

    @cached_property
    def columns(self) -> list[str]:
        """In lower case; empty without a header."""
        return [_column_name(cell) for cell in self.header.cells] if self.header else []

    @property
    def header_line(self) -> int:
        return self.header.line if self.header else 1

    @property
    def ends_with_newline(self) -> bool:
        return self.data.endswith((b"\r", b"\n"))

    def with_header(self, wanted: Collection[str] = ()) -> "CsvTable":
        """The header is the first row with the most `wanted` names, else the first of the widest."""
        names = set(map(_column_name, wanted))

        def fit(row: CsvRow) -> tuple[int, int]:
            found = len(names.intersection(map(_column_name, row.cells)))
            if found or row.cells[0].startswith("#{"):  # the JSON above a monitor file's header is wider than it
                return found, 0
            return 0, sum(bool(cell) and _read_number(cell, ".") is None for cell in row.cells)

        delimiter, header = _best_start(self, fit)
        return replace(self, delimiter=delimiter, header=header)

    def has(self, name: str) -> bool:
        return _column_name(name) in self.columns

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.name}, line {line}: {cause}")

    def column(self, name: str) -> int:
        wanted = _column_name(name)
        if self.columns.count(wanted) > 1:
            raise self.error(self.header_line, f"two columns are named {name!r}.")
        if wanted not in self.columns:
            raise self.error(
                self.header_line, str(unknown("column", name, self.columns)).replace("Unknown", "there is no", 1)
            )
        return self.columns.index(wanted)

    def text(self, row: CsvRow, column: int) -> str:
        if 0 < len(self.columns) < len(row.cells) and any(row.cells[len(self.columns) :]):
            hint = " With decimal commas, separate the cells by semicolons." if self.delimiter == "," else ""
            raise self.error(row.line, f"{len(row.cells)} cells, but {len(self.columns)} columns.{hint}")
        return row.cells[column] if -len(row.cells) <= column < len(row.cells) else ""

    def number(self, row: CsvRow, column: int) -> float | None:
        """None for an empty cell. NaN and infinity are left for the caller to judge."""
        text = self.text(row, column)
        if not text:
            return None
        column %= len(row.cells)
        plain = len(text) < _LONGEST_NUMBER and _PLAIN.fullmatch(text)
        if plain and (not _MAYBE_THOUSANDS.fullmatch(text) or self._decimal_marks[column] == "."):
            return float(text)
        readings = {mark: value for mark in ".," if (value := _read_number(text, mark)) is not None}
        if len(set(readings.values())) > 1:
            if (mark := self._decimal_marks[column]) is None:
                either = f"{readings['.']:g} or {readings[',']:g}"
                raise self.error(
                    row.line,
                    f"{text!r} could be {either}. Write it with no thousands separator, or add a 0 to its decimals.",
                )
            return readings[mark]
        if not readings:
            what = f"the {self.columns[column]} " if self.columns else ""
            raise self.error(row.line, f"{what}{text[:60]!r} is not a number.")
        return next(iter(readings.values()))

    @cached_property
    def _decimal_marks(self) -> dict[int, str | None]:
        """For each column, how to read a number such as 1,234; None where the file does not show it."""
        columns: defaultdict[int, _Marks] = defaultdict(_Marks)
        for row in self:
            for place, cell in enumerate(row.cells):
                if cell:
                    columns[place].see(cell)
        shown = {mark for column in columns.values() for mark in column.decimal}
        return {place: self._decimal_mark(column, shown) for place, column in columns.items()}

    def _decimal_mark(self, column: "_Marks", shown: set[str]) -> str | None:
        for marks in (column.decimal, shown):
            if len(marks) == 1:
                return next(iter(marks))
        if self.delimiter != ";":
            return None if "," in shown or column.has_comma else "."
        # A mark in every cell is three decimals; in only some, it may well separate thousands.
        return next((mark for mark in ",." if not shown and mark in column.in_every_cell), None)


@dataclass
class _Marks:
    """What a column's cells show about its points and commas."""

    decimal: set[str] = field(default_factory=set)  # those that some cell can only have as its decimal mark
    in_every_cell: set[str] = field(default_factory=lambda: {".", ","})
    has_comma: bool = False

    def see(self, cell: str) -> None:
        present = {mark for mark in ".," if mark in cell}
        self.in_every_cell &= present
        self.has_comma |= "," in present
        if present - self.decimal and not _MAYBE_THOUSANDS.fullmatch(cell):
            readable = [mark for mark in ".," if _read_number(cell, mark) is not None]
            self.decimal.update(readable if len(readable) == 1 else ())


def _column_name(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).lower()


def _read_number(text: str, decimal_mark: str) -> float | None:
    if len(text) >= _LONGEST_NUMBER:
        return None
    text = _SPACED_THOUSANDS.sub("", text.replace("\u2212", "-"))
    grouping = "," if decimal_mark == "." else "."
    if grouping in text:
        if not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{decimal_mark}]\d*)?", text):
            return None
        text = text.replace(grouping, "")
    text = text.replace(",", ".")
    return float(text) if _PLAIN.fullmatch(text) else None


def _rows(table: CsvTable, delimiter: str, head: bool = False) -> Iterator[CsvRow]:
    """The rows that hold anything: all, or those of the file's `head`."""
    data = table.data[:_HEADER_BYTES] if head else table.data
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="")
        ended = True

    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # RLlib lists every episode in one cell
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if ended and not head:  # only an open quotation makes the reader ask for a line past the last
            raise table.error(line, "a quotation mark is left open, or the file was cut off.")
        if len(cells) > MAX_COLUMNS and not head:
            raise table.error(line, f"this row has over {MAX_COLUMNS:,} cells, which is the limit.")
        if any(stripped := [cell.strip() for cell in cells]):
            yield CsvRow(line, stripped)
        line = reader.line_num + 1


def _best_start(table: CsvTable, fit: Callable[[CsvRow], tuple[int, ...]]) -> tuple[str, CsvRow]:
    """The delimiter and the row, among the first few, that fit best."""
    starts = [(mark, row) for mark in _DELIMITERS for row in islice(_rows(table, mark, head=True), _HEADER_WITHIN)]
    if not starts:
        raise UsageError(f"{table.name} is empty.")
    return max(starts, key=lambda start: fit(start[1]))


def _numbers_in(row: CsvRow) -> tuple[int, int]:
    """A row such as "1;2,5" splits at either mark, but only at the right one into numbers."""
    return sum(any(_read_number(cell, mark) is not None for mark in ".,") for cell in row.cells), len(row.cells)


def read_table(path: Path, header: bool = True, wanted: Collection[str] = (), name: str | None = None) -> CsvTable:
    """The table in `path`, which messages call `name`. See `CsvTable.with_header` for `wanted`."""
    from bs4.dammit import UnicodeDammit

    name = name or str(path)
    data = read_limited(path, MAX_BYTES, name, f"{name} is larger than {MAX_BYTES >> 20} MB, the limit for a CSV file.")
    table = CsvTable(name, (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "").encode())
    if b"\0" in table.data:
        raise UsageError(f"{name} is not a text file. Save it as CSV in UTF-8.")
    return table.with_header(wanted) if header else replace(table, delimiter=_best_start(table, _numbers_in)[0])
