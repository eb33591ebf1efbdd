"""Lay out sentences and tables to fit a terminal, or unwrapped for a log file."""

from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rlrun.report.formatting import TONES, Column, printable

STYLES = {"bad": "bold red", "unsure": "yellow", "good": "green", "plain": ""}
_NARROWEST = 40  # columns, below which figures are folded too
_UNLIMITED = 10_000  # columns


def _verdict(verdict: str) -> Text:
    return Text(verdict, STYLES[TONES.get(verdict, "plain")])


class Page:
    def __init__(self, console: Console) -> None:
        self._console = console

    def text(self, text: str, style: str = "") -> Text:
        """Escaped here and not by the stream, so that a column is measured as it will be shown."""
        encoding = self._console.encoding
        shown = printable(text if encoding.startswith("utf") else text.replace("±", "+-"))
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)

    def say(self, text: str, style: str = "", indent: int = 0) -> None:
        if text and self._console.is_terminal:
            self._console.print(Padding(self.text(text, style), (0, 0, 0, indent), expand=False), soft_wrap=False)
        elif text:  # a log keeps a sentence on one line, for grep
            self._console.print(self.text(" " * indent + text.replace("\n", "\n" + " " * indent)))

    def table(self, columns: list[Column], comes_second: Callable[[str], bool]) -> None:
        """One table where it fits. In a narrow terminal several, with the titles that `comes_second` picks last."""
        if not self._console.is_terminal or self._width(columns) <= self._console.width:
            grids = [self._grid(columns)]
            grids[0].width = self._width(columns)
        else:
            later = [column for column in columns[1:] if comes_second(column.title)]
            parts = [column for column in columns[1:] if column not in later], later
            grids = [self._grid(fitting) for part in parts for fitting in self._fitting(columns[0], part)]
        for grid in grids if columns else []:
            self._console.print()
            self._console.print(grid)

    def _width(self, columns: list[Column]) -> int:
        options = self._console.options.update_width(_UNLIMITED)
        return self._console.measure(self._grid(columns), options=options).maximum

    def _fitting(self, names: Column, columns: list[Column]) -> list[list[Column]]:
        """Runs of columns that fit beside the names. Those are folded if they take over half of the width."""
        room = self._console.width + max(0, self._width([names]) - self._console.width // 2)
        tables: list[list[Column]] = []
        for column in columns:
            if not tables or self._width([*tables[-1], column]) > room:
                tables.append([names])
            tables[-1].append(column)
        return tables

    def _grid(self, columns: list[Column]) -> Table:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for column in columns:
            grid.add_column(
                self.text(column.title),
                justify="right" if column.kind == "figure" else "left",
                overflow="fold",
                no_wrap=column is not columns[0] and self._console.width >= _NARROWEST,
            )
        cells = [map(_verdict if column.kind == "verdict" else self.text, column.cells) for column in columns]
        for row in zip(*cells, strict=True):
            grid.add_row(*row)
        return grid
