"""CSV files as people and spreadsheets save them. What could be read in two ways is refused, with its line."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

from rlrun.errors import UsageError, unknown

MAX_BYTES = 64 * 2**20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3}(?!\d))")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # stripped


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]  # in lower case; empty without a header
    rows: list[Row]
    delimiter: str = ","
    header_line: int = 1

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.path}, line {line}: {cause}")

    def column(self, name: str) -> int:
        wanted = name.strip().lower()
        if self.columns.count(wanted) > 1:
            raise self.error(self.header_line, f"two columns are named {name!r}.")
        if wanted not in self.columns:
            raise self.error(
                self.header_line, str(unknown("column", name, self.columns)).replace("Unknown", "there is no", 1)
            )
        return self.columns.index(wanted)

    def text(self, row: Row, column: int) -> str:
        if self.columns and any(row.cells[len(self.columns) :]):
            hint = " With decimal commas, separate the cells by semicolons." if self.delimiter == "," else ""
            raise self.error(row.line, f"{len(row.cells)} cells, but {len(self.columns)} columns.{hint}")
        return row.cells[column] if -len(row.cells) <= column < len(row.cells) else ""

    def number(self, row: Row, column: int) -> float | None:
        """None for an empty cell. NaN and infinity are left for the caller to judge."""
        text = self.text(row, column)
        if not text:
            return None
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
            raise self.error(row.line, f"{what}{text!r} is not a number.")
        return next(iter(readings.values()))

    @cached_property
    def _decimal_marks(self) -> list[str | None]:
        """For each column, how to read a number such as 1,234; None where the file does not show it."""
        columns = [set(cells) - {""} for cells in zip_longest(*(row.cells for row in self.rows), fillvalue="")]
        readable = (
            [mark for mark in ".," if _read_number(cell, mark) is not None] for cells in columns for cell in cells
        )
        shown = {marks[0] for marks in readable if len(marks) == 1}
        return [next(iter(shown)) if len(shown) == 1 else self._usual_mark(cells, shown) for cells in columns]

    def _usual_mark(self, cells: set[str], shown: set[str]) -> str | None:
        if self.delimiter != ";":
            return None if "," in shown or any("," in cell for cell in cells) else "."
        # A mark in every cell is three decimals; in only some, it may well separate thousands.
        return next((mark for mark in ",." if not shown and all(mark in cell for cell in cells)), None)


def _read_number(text: str, decimal_mark: str) -> float | None:
    text = _SPACED_THOUSANDS.sub("", text.replace("\u2212", "-"))
    grouping = "," if decimal_mark == "." else "."
    if grouping in text:
        if not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{decimal_mark}]\d*)?", text):
            return None
        text = text.replace(grouping, "")
    text = text.replace(",", ".")
    return float(text) if _PLAIN.fullmatch(text) else None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a CSV file.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Excel writes in western locales
    if "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as CSV in UTF-8.")
    return text


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Is a quotation mark left open?") from None


def read_table(path: Path, header: bool = True, wanted: Collection[str] = ()) -> Table:
    """The table in `path`. Its header is the first row with the most `wanted` names, else the first of the widest."""
    text = _read_text(path)
    names = {name.strip().lower() for name in wanted}
    best: tuple[tuple[int, ...], str, Row] | None = None
    for delimiter in _DELIMITERS:
        for row in islice(_rows(path, text[:100_000], delimiter), _HEADER_WITHIN):
            if header:
                found = len(names.intersection(cell.lower() for cell in row.cells))
                words = sum(bool(cell) and _read_number(cell, ".") is None for cell in row.cells)
                fit = (found, 0 if found else words)
            else:  # "1;2,5" splits at either mark, but only at the right one into numbers
                fit = (
                    sum(any(_read_number(cell, mark) is not None for mark in ".,") for cell in row.cells),
                    len(row.cells),
                )
            if best is None or fit > best[0]:
                best = (fit, delimiter, row)
    if best is None:
        raise UsageError(f"{path} is empty.")
    _, delimiter, first = best
    rows = list(_rows(path, text, delimiter))
    if not header:
        return Table(path, [], rows, delimiter)
    # A program that appends to its file writes the header again.
    body = [row for row in rows if row.line > first.line and row.cells != first.cells]
    return Table(path, [cell.lower() for cell in first.cells], body, delimiter, first.line)
