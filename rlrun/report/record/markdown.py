"""A release's verdict as GitHub-flavoured Markdown: `releases/<tag>.md`, and a pull request's comment."""

import dataclasses
import html
import re

from rlrun.release.record.bench_table import BenchTable
from rlrun.release.record.model import CaseResult, Change, Record
from rlrun.report.diff import evidence_lines
from rlrun.report.formatting import TONES, Column, counted, first_lines, printable
from rlrun.report.record import bench, phrases

MAX_LENGTH = 65_000  # characters; GitHub refuses a comment over 65,536
_MARKS = {"bad": "❌ ", "unsure": "⚠️ ", "good": "✅ ", "plain": ""}
_MOST_CHANGES, _MOST_DIFF_LINES, _MOST_SHIFTS = 30, 80, 12
# An underscore inside a word, as in most case names, is no emphasis. ":" and "." matter in emoji codes and links.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:|//)|(?<=www)\.|^[-+=]")


def escaped(text: str) -> str:
    """`text` on one line, so that it shows as written, and mentions nobody."""
    line = " ".join(printable(text).split())
    line = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))  # "1." would open a list
    return html.escape(line, quote=False).replace("@", "@&#8203;")


def markdown(record: Record) -> str:
    """The verdict and the table, then what needs attention, with the rest folded away."""
    blocks = [
        f"## {_MARKS[phrases.tone(record)]}{escaped(phrases.title(record))}: {phrases.headline(record)}",
        escaped(" · ".join([phrases.counts_text(record), *phrases.origin(record)])),
        *(f"> {escaped(sentence)}" for sentence in phrases.remarks(record)),
        _table(phrases.table(record)),
        f"<sub>{legend}</sub>" if (legend := phrases.legend(record)) else "",
    ]
    shared, own = phrases.changes(record)
    urgent, settled = [], []
    for name, case in phrases.ordered(record):
        body = [*map(escaped, phrases.explanation(case)), *_diffs(case), *_metrics(case), *_changes(own.get(name, []))]
        if phrases.needs_attention(case):
            urgent.append("\n\n".join([f"### {escaped(name)}: {phrases.verdicts(case)}", *body]))
        elif body:
            settled += [f"#### {escaped(name)}: {phrases.verdicts(case)}", *body]
    blocks += urgent
    if record.bench:
        blocks += _bench_blocks(record.bench, "###")
    if shared:
        blocks.append("\n\n".join([f"### Changed since {escaped(record.baseline or '')}", *_changes(shared)]))
    if record.commits:
        count = counted(max(record.commit_count, len(record.commits)), "commit")
        blocks.append(_folded(count, [_list(phrases.commit_lines(record, 50))]))
    if settled:
        blocks.append(_folded("The other cases", settled))
    return _fitted([block for block in blocks if block])


def bench_markdown(table: BenchTable) -> str:
    return _fitted(_bench_blocks(table, "##"))


def _bench_blocks(table: BenchTable, heading: str) -> list[str]:
    """The totals and the rows that are not `same`, with the whole table folded away."""
    blocks = [f"{heading} {escaped(bench.title(table))}", f"**{escaped(bench.totals_line(table))}**"]
    notable = {name: row for name, row in table.benchmarks.items() if row.verdict != "same" and table.against}
    if notable:
        blocks.append(_table(bench.columns(dataclasses.replace(table, benchmarks=notable))))
    if crashes := bench.crashes(table):
        blocks.append(_list(crashes))
    return [*blocks, _folded("All benchmarks", [_table(bench.columns(table)), f"<sub>{bench.LEGEND}</sub>"])]


def _mark(verdict: str) -> str:
    return _MARKS[TONES[verdict]]


def _table(shown: list[Column]) -> str:
    def cell(column: Column, text: str) -> str:
        if column.kind == "verdict" and text:
            return f"{_mark(text)}**{text}**" if TONES[text] == "bad" else _mark(text) + text
        return escaped(text) if column.kind == "name" else text

    columns = [
        [escaped(column.title), "--:" if column.kind == "figure" else ":--", *(cell(column, c) for c in column.cells)]
        for column in shown
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _list(lines: list[str], bullet: str = "-") -> str:
    return "\n".join(f"{bullet} {escaped(line).replace(' -&gt; ', ' → ')}" for line in lines)


def _metrics(case: CaseResult) -> list[str]:
    lines = phrases.metric_lines(case, _MOST_SHIFTS)
    return [f"{phrases.METRICS_TITLE}:", _list(lines, "*")] if lines else []  # a "-" would join the next list


def _changes(changes: list[Change]) -> list[str]:
    lines = first_lines((phrases.change_text(change) for change in changes if not change.diff), _MOST_CHANGES)
    blocks = [_list(lines)] if lines else []
    for change in changes:
        if change.diff:
            blocks += [f"{escaped(change.name)} changed:", _patch(change.diff.splitlines())]
    return blocks


def _diffs(case: CaseResult) -> list[str]:
    blocks = []
    for text, diff in phrases.diffs(case):
        blocks += [escaped(text), *([_patch(lines)] if (lines := evidence_lines(diff)) else [])]
    return blocks


def _patch(lines: list[str]) -> str:
    text = printable("\n".join(first_lines(lines, _MOST_DIFF_LINES)))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}diff\n{text}\n{fence}"


def _folded(summary: str, blocks: list[str]) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _fitted(blocks: list[str]) -> str:
    """Leave out what would take the text over `MAX_LENGTH`. Blocks come in order of importance, as do table rows."""
    kept, room = [], MAX_LENGTH - 200
    for block in blocks:
        if len(block) > room and block.startswith("| "):
            block = block[:room].rpartition("\n")[0]
        if len(block) <= room:
            kept.append(block)
            room -= len(block) + 2
    if kept != blocks:
        kept.append("Shortened to fit a pull request. `rlrun report` shows everything.")
    return "\n\n".join(kept) + "\n"
