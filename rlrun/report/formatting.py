"""Numbers, users' text and tables' columns, as every report writes them."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["bad", "unsure", "good", "plain"]

# The order in which verdicts are listed: what needs attention comes first.
TONES: dict[str, Tone] = {
    "fail": "bad",
    "failed": "bad",
    "regressed": "bad",
    "slower": "bad",
    "crashed": "bad",
    "different": "bad",
    "incomplete": "unsure",
    "inconclusive": "unsure",
    "not_comparable": "unsure",
    "known failure": "unsure",
    "unrepeatable": "unsure",
    "improved": "good",
    "faster": "good",
    "pass": "good",
    "identical": "good",
    "rounding": "good",
    "same": "plain",
    "new": "plain",
    "removed": "plain",
    "skipped": "plain",
}


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["name", "verdict", "figure"]
    cells: list[str]


def printable(text: str) -> str:
    """`text` with control characters, which could steer a terminal or break XML, spelled out. Lines and tabs stay."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


def format_return(value: float) -> str:
    """To three significant digits, and at least one decimal: 0.961, 21.4, 500.0, -1234.6."""
    if 10 <= abs(value) < 1e15:
        return f"{value:.1f}"
    return repr(float(f"{value:z.3g}"))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def command_text(arguments: Sequence[object]) -> str:
    """Quoted only where a word would fall apart, so that placeholders stay readable."""
    return " ".join(word if re.fullmatch(r"[^\s'\"]+", word) else shlex.quote(word) for word in map(str, arguments))


def first_lines(lines: Iterable[str], most: int) -> list[str]:
    every = list(lines)
    return every if len(every) <= most + 1 else [*every[:most], f"... and {len(every) - most:,} more"]
