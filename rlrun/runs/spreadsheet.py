"""Rows of CSV in which a spreadsheet finds no formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

# Spreadsheets may skip white space before the sign, and East Asian ones accept its full-width form.
_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff\u200b]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def csv_row(cells: Iterable[Any]) -> str:
    """One row, without a line ending. Text that would be evaluated gets an apostrophe in front."""
    # With its own line ending, the writer quotes a cell that has either of the two characters.
    csv.writer(text := io.StringIO()).writerow(
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells
    )
    return text.getvalue().removesuffix("\r\n")
