"""A release's verdict for a terminal or a log file."""

from collections.abc import Callable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rlrun.release.record import bench_table
from rlrun.release.record.model import Change, Record
from rlrun.release.verdict.rules import sentences
from rlrun.report import bench, phrases, ranking
from rlrun.report.console import stdout
from rlrun.tuning.ranking import Setting

_STYLES = {"bad": "bold red", "unsure": "yellow", "good": "green", "plain": ""}
_MOST_CHANGES, _MOST_COMMITS, _MOST_DIFF_LINES = 12, 10, 30
_NARROWEST = 40  # columns, below which figures are folded too
_UNLIMITED = 10_000  # columns


def show_record(record: Record, console: Console = stdout) -> None:
    """Print the table, the reasons and what changed. The verdict is last, where the eye is when a check ends."""
    page = _Page(console)
    page.say(phrases.title(record), "bold")
    page.say(", ".join(phrases.origin(record)), "dim")
    page.table(phrases.table(record), lambda title: title.startswith("Time "))
    shared, own = phrases.changes(record)
    for name, case in phrases.ordered(record):
        if phrases.needs_attention(case):
            console.print()
            page.say(f"{name}: {phrases.verdicts(case)}", _STYLES["bad" if case.fails else "unsure"])
            for sentence in phrases.explanation(case):
                page.say(sentence, indent=2)
            page.changes(own.get(name, []))
    settled = [
        (name, case)
        for name, case in phrases.ordered(record)
        if not phrases.needs_attention(case) and (own.get(name) or phrases.parting(case) or phrases.final_steps(case))
    ]
    console.line(bool(settled))
    for name, case in settled:
        page.say(
            f"{name}: {phrases.verdicts(case)}. {sentences(phrases.final_steps(case), phrases.parting(case))}".strip()
        )
        page.changes(own.get(name, []))
    if shared or record.commits:
        console.print()
        page.say(f"Changed since {record.baseline}", "bold")
        page.changes(shared)
        for line in phrases.commit_lines(record, _MOST_COMMITS):
            page.say(line, indent=2)
    console.print()
    if record.bench:
        show_bench(record.bench, console)
        console.print()
    for sentence in phrases.remarks(record):
        page.say(sentence)
    headline = Text(phrases.headline(record), _STYLES[phrases.tone(record)])
    console.print(Text.assemble(page.text(record.tag), ": ", headline, f" ({phrases.tally_text(record)})"))


def show_bench(table: bench_table.BenchTable, console: Console = stdout) -> None:
    page, totals = _Page(console), bench.totals_line(table)
    page.say(f"{bench.title(table)}. {totals}", "bold")
    page.table(bench.columns(table), lambda title: title.lower().endswith(("max", "ops/s")))
    console.print()
    for line in bench.crashes(table):
        page.say(line, "red")
    if table.against:
        page.say(bench.LEGEND, "dim")
        page.say(totals, "bold")


def show_ranking(settings: Sequence[Setting], files: Mapping[str, str], console: Console = stdout) -> None:
    page = _Page(console)
    for env in dict.fromkeys(setting.env for setting in settings):
        page.say(env, "bold")
        own = [setting for setting in settings if setting.env == env]
        page.table(ranking.columns(own), lambda title: title not in ("Rank", "Mean", "Interval"))
        console.print()
    page.say(ranking.LEGEND, "dim")
    for name, path in files.items():
        console.print(page.text(f"{name:<6}{path}"))


def _verdict(verdict: str) -> Text:
    return Text(verdict, _STYLES[phrases.TONES.get(verdict, "plain")])


class _Page:
    def __init__(self, console: Console) -> None:
        self._console = console

    def text(self, text: str, style: str = "") -> Text:
        encoding = self._console.encoding
        shown = phrases.printable(text if encoding.startswith("utf") else text.replace("±", "+-"))
        return Text(shown.encode(encoding, "backslashreplace").decode(encoding), style)

    def say(self, text: str, style: str = "", indent: int = 0) -> None:
        if text and self._console.is_terminal:
            self._console.print(Padding(self.text(text, style), (0, 0, 0, indent), expand=False), soft_wrap=False)
        elif text:  # a log keeps a sentence on one line, for grep
            self._console.print(self.text(" " * indent + text.replace("\n", "\n" + " " * indent)))

    def changes(self, changes: list[Change]) -> None:
        for line in phrases.first_lines((phrases.change_text(c) for c in changes if not c.diff), _MOST_CHANGES):
            self.say(line, indent=2)
        for change in changes:
            if change.diff:
                self.say(phrases.change_text(change), indent=2)
                for line in phrases.first_lines(change.diff.splitlines(), _MOST_DIFF_LINES):
                    self.say(line, {"+": "green", "-": "red"}.get(line[:1], "dim"), indent=4)

    def table(self, columns: list[phrases.Column], comes_second: Callable[[str], bool]) -> None:
        """One table where it fits. In a narrow terminal several, and first two: the columns part by their titles."""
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

    def _width(self, columns: list[phrases.Column]) -> int:
        options = self._console.options.update_width(_UNLIMITED)
        return self._console.measure(self._grid(columns), options=options).maximum

    def _fitting(self, names: phrases.Column, columns: list[phrases.Column]) -> list[list[phrases.Column]]:
        """Runs of columns that fit beside the names. Those are folded if they take over half of the width."""
        room = self._console.width + max(0, self._width([names]) - self._console.width // 2)
        tables: list[list[phrases.Column]] = []
        for column in columns:
            if not tables or self._width([*tables[-1], column]) > room:
                tables.append([names])
            tables[-1].append(column)
        return tables

    def _grid(self, columns: list[phrases.Column]) -> Table:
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
