"""A release's verdict for a terminal or a log file."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from rlrun.release.record import bench_table
from rlrun.release.record.model import CaseResult, Change, Record
from rlrun.release.verdict.rules import sentences
from rlrun.report.console import stdout
from rlrun.report.diff import show_evidence
from rlrun.report.formatting import first_lines
from rlrun.report.layout import STYLES, Page
from rlrun.report.record import bench, phrases

_MOST_CHANGES, _MOST_COMMITS, _MOST_DIFF_LINES, _MOST_SHIFTS = 12, 10, 30, 8


def show_record(record: Record, console: Console = stdout, next_steps: Sequence[str] = ()) -> None:
    """Print the table, the reasons and what changed. The verdict is last, where the eye is when a check ends."""
    page = Page(console)
    page.say(phrases.title(record), "bold")
    page.say(", ".join(phrases.origin(record)), "dim")
    page.table(columns := phrases.table(record), lambda title: title.startswith("Time "))
    for line in phrases.table_key(columns):
        page.say(line, "dim")
    shared, own = phrases.changes(record)
    for name, case in phrases.ordered(record):
        if phrases.needs_attention(case):
            console.print()
            page.say(f"{name}: {phrases.verdicts(case)}", STYLES["bad" if case.fails else "unsure"])
            for sentence in phrases.explanation(case):
                page.say(sentence, indent=2)
            _show_diffs(page, case)
            _show_metrics(page, case)
            _show_changes(page, own.get(name, []))
    settled = {
        name: f"{name}: {phrases.verdicts(case)}. {differences}".strip()
        for name, case in phrases.ordered(record)
        if not phrases.needs_attention(case)
        if (differences := sentences(phrases.final_steps(case), phrases.divergence(case)))
        or own.get(name)
        or phrases.diffs(case)
        or phrases.metric_lines(case)
        or (case.probes and case.reason)
    }
    console.line(bool(settled))
    for name, line in settled.items():
        page.say(line)
        for sentence in phrases.explanation(record.cases[name]) if record.cases[name].probes else ():
            page.say(sentence, indent=2)
        _show_diffs(page, record.cases[name])
        _show_metrics(page, record.cases[name])
        _show_changes(page, own.get(name, []))
    if shared or record.commits:
        console.print()
        page.say(f"Changed since {record.baseline}", "bold")
        _show_changes(page, shared)
        for line in phrases.commit_lines(record, _MOST_COMMITS):
            page.say(line, indent=2)
    console.print()
    if record.bench:
        show_bench(record.bench, console)
        console.print()
    for sentence in (*phrases.remarks(record), *next_steps):
        page.say(sentence)
    headline = Text(phrases.headline(record), STYLES[phrases.tone(record)])
    console.print(Text.assemble(page.text(record.tag), ": ", headline, f" ({phrases.counts_text(record)})"))


def show_bench(table: bench_table.BenchTable, console: Console = stdout) -> None:
    page, totals = Page(console), bench.totals_line(table)
    page.say(f"{bench.title(table)}. {totals}", "bold")
    page.table(bench.columns(table), lambda title: title.lower().endswith(("max", "ops/s")))
    console.print()
    for line in bench.crashes(table):
        page.say(line, "red")
    if table.against:
        page.say(bench.LEGEND, "dim")
        page.say(totals, "bold")


def _show_diffs(page: Page, case: CaseResult) -> None:
    for text, diff in phrases.diffs(case):
        page.say(text, indent=2)
        show_evidence(page, diff, indent=4)


def _show_metrics(page: Page, case: CaseResult) -> None:
    if lines := phrases.metric_lines(case, _MOST_SHIFTS):
        page.say(f"{phrases.METRICS_TITLE}:", indent=2)
        for line in lines:
            page.say(line, indent=4)


def _show_changes(page: Page, changes: list[Change]) -> None:
    for line in first_lines((phrases.change_text(c) for c in changes if not c.diff), _MOST_CHANGES):
        page.say(line, indent=2)
    for change in changes:
        if change.diff:
            page.say(phrases.change_text(change), indent=2)
            for line in first_lines(change.diff.splitlines(), _MOST_DIFF_LINES):
                page.say(line, {"+": "green", "-": "red"}.get(line[:1], "dim"), indent=4)
