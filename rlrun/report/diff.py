"""Show what `rlrun diff` found."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlrun.diff.result import CaseDiff
from rlrun.report.console import stdout
from rlrun.report.formatting import TONES
from rlrun.report.layout import STYLES, Page

FORMAT = 1


def diffs_as_json(results: Mapping[str, CaseDiff], folder: Path) -> dict[str, Any]:
    return {"format": FORMAT, "folder": str(folder), "cases": {name: asdict(it) for name, it in results.items()}}


def evidence_lines(result: CaseDiff) -> list[str]:
    """Both values, the suspects as a patch, and what else has changed. Every report shows them as code."""
    labels = ("first ", "second") if result.verdict == "unrepeatable" else ("old", "new")
    values = zip(labels, (result.old_value, result.new_value), strict=True)
    lines = [f"{label}  {value}" for label, value in values if value is not None]
    for it in result.suspects:
        lines.append(f"{it.file}:{it.line}" + (f", in {it.function}" if it.function else ""))
        lines += [f"{sign} {line}" for sign, code in (("-", it.old), ("+", it.new)) for line in code.splitlines()]
    return lines + [f"changed {change}" for change in result.changes]


def show_evidence(page: Page, result: CaseDiff, indent: int) -> None:
    for line in evidence_lines(result):
        page.say(line, {"-": "red", "+": "green"}.get(line[0], ""), indent)


def show_diffs(results: Mapping[str, CaseDiff]) -> None:
    page = Page(stdout)
    for name, result in results.items():
        page.say(f"{name}: {result.verdict}", STYLES[TONES[result.verdict]])
        page.say(result.reason, indent=4)
        show_evidence(page, result, indent=6)
