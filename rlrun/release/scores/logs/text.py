"""Search printed text with a pattern, a window at a time, since a command can print more than memory holds."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from rlrun.release.scores.logs.series import NoScoreError, Scalar, Series, to_number, to_step
from rlrun.release.scores.scoring import NO_STEP, Scoring

WINDOW = 4_000_000  # characters read at a time
MAX_MATCH = 100_000  # characters; a match this long is found even where it lies across two windows
_CONTEXT = 300  # characters around a match that are looked at

NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"
# A label of up to four words, what parts it from its value, the value, and any thousands that would be cut off.
LABELLED = re.compile(
    rf"(?<![\w/])([A-Za-z][\w/-]{{0,60}}(?: [A-Za-z][\w/-]{{0,30}}){{0,3}}(?: ?\([^()\n]{{1,30}}\))?)"
    rf"(['\"]? *[:=|] *(?:[a-z.]+\d*\()?[\[ ]*| +)({NUMBER})(,\d\d\d)?"
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PRINTED_NUMBER = re.compile(r"((?<![\w-])-)?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"-?\b(nan|inf|infinity)\b", re.IGNORECASE | re.ASCII)
_NOT_FINITE_HINTS = (re.compile(r"nan\b"), re.compile(r"inf(?!o)"))  # a plain start is many times as quick to find
_SEED = re.compile(r"\bseed[\"']?[ =:]{1,3}(\d+)", re.IGNORECASE)


def read_text(path: Path, scoring: Scoring) -> Series:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return search(file, scoring, path.name)


def text_scalars(path: Path) -> Iterator[Scalar]:
    yield from printed_scalars(path.read_text(encoding="utf-8-sig", errors="replace"))


def printed_scalars(text: str) -> Iterator[Scalar]:
    """Each number that follows a label. A "nan" counts as infinite."""
    for found in LABELLED.finditer(_NOT_FINITE.sub("1e999", _COLOUR.sub("", text))):
        if not found[4]:
            yield found[1], float(found[3])


def search(file: TextIO, scoring: Scoring, source: str) -> Series:
    pattern = re.compile(scoring.pattern or "", re.MULTILINE)
    step = pattern.groupindex.get("step")
    score = pattern.groupindex.get("score", 2 if step == 1 else 1)
    step = None if scoring.step == NO_STEP else step
    series = Series(source)
    doubts: deque[str | None] = deque(maxlen=scoring.last)
    not_finite = None
    for text, start, matches in _windows(file, pattern, source):
        lower = text.lower()
        seeded = "seed" in lower
        latest: deque[re.Match[str]] = deque(maxlen=scoring.last)
        for found in matches:
            if found[score] is not None:
                at = to_step(found[step] if step else None, source)
                series.add(at, to_number(found[score], source), _seed_beside(found, score) if seeded else None)
                latest.append(found)
        doubts.extend(_part_of_number(text, *found.span(score), source) for found in latest)
        if latest:
            start, not_finite = latest[-1].end(), None
        if any(hint.search(lower, start) for hint in _NOT_FINITE_HINTS):
            not_finite = _passed_over(text, start, pattern, score) or not_finite
    if doubt := next(filter(None, doubts), None):
        raise NoScoreError(doubt)
    if not_finite:
        series.add(None, float(not_finite))
    return series


def _windows(file: TextIO, pattern: re.Pattern[str], source: str) -> Iterator[tuple[str, int, Iterator[re.Match[str]]]]:
    """Overlapping pieces of the text, each with where its search starts and its matches. No match comes twice."""
    text, start = "", 0

    def settled(end: int) -> Iterator[re.Match[str]]:
        """The matches up to `end`. One that goes further may grow with the next window, so the search resumes there."""
        nonlocal start
        for found in pattern.finditer(text, start):
            if found.end() > end:
                start = min(found.start(), max(start, end))
                return
            start = found.end()
            yield found
        start = max(start, end)

    more = file.read(WINDOW)
    while more:
        text = _COLOUR.sub("", text + more)
        more = file.read(WINDOW)
        yield text, start, settled(len(text) - MAX_MATCH if more else len(text))
        if len(text) - start > WINDOW + MAX_MATCH:
            raise NoScoreError(f"The pattern matches over {WINDOW:,} characters of {source} at once. Make it stricter.")
        cut = max(start - _CONTEXT, 0)
        text, start = text[cut:], start - cut


def _seed_beside(found: re.Match[str], score: int) -> str | None:
    """The seed that the score's line names."""
    text, at = found.string, found.start(score)
    line = text[max(at - _CONTEXT, 0) : at].rpartition("\n")[2] + text[at : at + _CONTEXT].partition("\n")[0]
    return seed[1] if (seed := _SEED.search(line)) else None


def _passed_over(text: str, start: int, pattern: re.Pattern[str], score: int) -> str | None:
    """The last "nan" or "inf" in a score's place. A group of digits skips it, and would leave an earlier score."""
    words = {word.start(): word[0] for word in _NOT_FINITE.finditer(text, start)}
    as_digits = text[:start] + _NOT_FINITE.sub(lambda word: "0.".ljust(len(word[0]), "0"), text[start:])
    places = [found.start(score) for found in pattern.finditer(as_digits, start)]
    return next((words[place] for place in reversed(places) if place in words), None)


def _part_of_number(text: str, start: int, end: int, source: str) -> str | None:
    """A group such as ([\\d.]+) would read -1.2e+03 as 1.2."""
    for number in _PRINTED_NUMBER.finditer(text, max(start - 50, 0), end + 50):
        if number.start() <= start < end <= number.end() and number.span() != (start, end):
            return (
                f"The pattern takes only {text[start:end]} of the number {number[0]} in {source}. "
                r"Use a group such as ([-+.\w]+)."
            )
    return None
