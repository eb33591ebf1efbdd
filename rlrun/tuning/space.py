"""Read a search's arguments: the overrides that are fixed, and the values that each of the others may take."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hydra.core.override_parser.types import IntervalSweep, RangeSweep

from rlrun.config.overrides import Assignment
from rlrun.errors import UsageError
from rlrun.runs.continuity import FREE_KEYS
from rlrun.runs.redaction import redact

Point = dict[str, float]  # by key: the number drawn from an interval, or the index of a choice

_PRECISION = 1e-4  # of a drawn number, as a share of its interval
_MARGIN = 0.00137  # how far inside an interval its ends are checked. It is odd so as not to land on a whole number
_MOST_CHECKED = 8  # of a list of numbers


@dataclass(frozen=True)
class Choice:
    prefix: str
    key: str
    texts: tuple[str, ...]  # sorted, so that the order in which they were typed does not matter
    ordered: bool  # they are numbers, and neighbours are likely to score alike

    def __str__(self) -> str:
        return f"choice({','.join(self.texts)})"

    @property
    def size(self) -> float:
        return len(self.texts)

    def text(self, index: float) -> str:
        return self.texts[int(index)]

    def share(self, index: float) -> float:
        """Where a value lies, from 0 for the first to 1 for the last."""
        return index / (len(self.texts) - 1)

    def to_check(self) -> list[float]:
        count = min(len(self.texts), _MOST_CHECKED) if self.ordered else len(self.texts)
        return [round(place * (len(self.texts) - 1) / (count - 1)) for place in range(count)]


@dataclass(frozen=True)
class Interval:
    prefix: str
    key: str
    low: float
    high: float
    log: bool
    whole: bool  # it holds whole numbers, both ends included

    def __str__(self) -> str:
        text = f"interval({self.low},{self.high})"
        text = f"int({text})" if self.whole else text
        return f"tag(log,{text})" if self.log else text

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.whole else math.inf

    def text(self, value: float) -> str:
        return str(int(value)) if self.whole else repr(float(value))

    def share(self, value: float) -> float:
        """Where a value lies, from 0 at the low end to 1 at the high end."""
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def at(self, share: float) -> float:
        """The inverse of `share`."""
        if self.log:
            return math.exp((1 - share) * math.log(self.low) + share * math.log(self.high))
        return (1 - share) * self.low + share * self.high

    def rounded(self, value: float) -> float:
        """With no more digits than matter, so that people can read and type it. It never lands on an end."""
        for digits in range(1, 17):
            short = float(f"{value:.{digits}g}")
            if self.low < short < self.high and abs(self.share(short) - self.share(value)) < _PRECISION:
                return short
        return value

    def to_check(self) -> list[float]:
        """The ends of `interval(0,1)` are never drawn, so they need not be valid."""
        if self.whole:
            return [self.low, self.high]
        return [self.rounded(self.at(share)) for share in (_MARGIN, 1 - _MARGIN)]


Dimension = Choice | Interval


@dataclass(frozen=True)
class Space:
    fixed: tuple[Assignment, ...]
    dimensions: tuple[Dimension, ...]

    @property
    def size(self) -> float:
        """How many different points it has."""
        return math.prod(float(dimension.size) for dimension in self.dimensions)

    def settings(self, point: Point) -> dict[str, str]:
        """The searched values alone, as they are shown."""
        return redact({each.key: each.text(point[each.key]) for each in self.dimensions})

    def overrides(self, point: Point) -> list[str]:
        drawn = (Assignment(each.prefix, each.key, each.text(point[each.key])) for each in self.dimensions)
        return [str(assignment) for assignment in (*self.fixed, *drawn)]

    def description(self) -> dict[str, str]:
        """By key, all that bears on a trial's score, spelled in one way and without credentials."""
        fixed = {each.key: _spelling(each) for each in self.fixed if not _is_free(each.key) and each.key != "seed"}
        return redact(fixed | {each.key: str(each) for each in self.dimensions})


def read_space(arguments: Sequence[str], options_of: Callable[[str], list[str]]) -> Space:
    """`options_of` lists a config group's names, for `glob`."""
    assignments = [Assignment.parse(argument) for argument in arguments]
    found = [_read(assignment, options_of) for assignment in assignments]
    dimensions = tuple(each for each in found if not isinstance(each, Assignment))
    if not dimensions:
        raise UsageError(
            "There is nothing to search. Give a key several values, in quotes for the shell: "
            "'algo.lr=tag(log,interval(1e-4,1e-2))' or 'algo.gamma=choice(0.9,0.99)'."
        )
    _refuse_keys(dimensions, Counter(assignment.key for assignment in assignments))
    return Space(tuple(each for each in found if isinstance(each, Assignment)), dimensions)


def _refuse_keys(dimensions: Sequence[Dimension], counts: Mapping[str, int]) -> None:
    for key in (dimension.key for dimension in dimensions):
        if counts[key] > 1:
            raise UsageError(f"{key} is given more than once. A key that is searched takes one range.")
        if key == "seed":
            raise UsageError("The seed is no setting to search. --seeds K runs each trial on K seeds, from seed=N on.")
        if _is_free(key):
            raise UsageError(f"{key} has no effect on the score, so it cannot be searched. Give it one value.")


def _is_free(key: str) -> bool:
    return key.partition(".")[0] in FREE_KEYS


def _read(given: Assignment, options_of: Callable[[str], list[str]]) -> Dimension | Assignment:
    if given.key.startswith("launcher.sbatch."):  # a comma there belongs to the option
        return given
    sweep = given.sweep()
    if sweep and (others := sweep.tags - {"log"}):
        raise UsageError(f"{given} has the tag {min(others)!r}. The only tag is log.")
    log = bool(sweep and sweep.tags)
    if isinstance(sweep, IntervalSweep) and sweep.start is not None and sweep.end is not None:
        return _interval(given, sweep.start, sweep.end, log)
    if isinstance(sweep, RangeSweep) and isinstance(sweep.start, int) and isinstance(sweep.stop, int):
        counts_up = sweep.step == 1 and isinstance(sweep.step, int) and sweep.stop - sweep.start > 1
        if counts_up:
            return _interval(given, sweep.start, sweep.stop - 1, log)
    if log:
        raise UsageError(f"{given}: the tag log needs an interval, or a range of whole numbers with a step of 1.")
    choices = given.choices(options_of)
    if isinstance(sweep, RangeSweep):
        choices = _without_rounding_errors(choices, sweep) or choices
    distinct = list({_spelling(choice): choice for choice in choices}.values())
    if len(distinct) == 1:
        return distinct[0]
    texts = sorted(choice.text for choice in distinct)
    ordered = all(_number(text) is not None for text in texts)
    return Choice(given.prefix, given.key, tuple(sorted(texts, key=float) if ordered else texts), ordered)


def _interval(given: Assignment, low: float, high: float, log: bool) -> Interval:
    whole = isinstance(low, int)
    if not (abs(high - low) < (2**53 if whole else math.inf) and low < high):  # which NaN fails too
        raise UsageError(f"{given} needs two finite ends, the lower one first.")
    if log and low <= 0:
        raise UsageError(f"{given} is on a log scale, so its lower end has to be above 0.")
    return Interval(given.prefix, given.key, low, high, log, whole)


def _without_rounding_errors(choices: Sequence[Assignment], span: RangeSweep) -> list[Assignment]:
    """Hydra's `range(0,0.9,0.3)` ends in 0.8999999999999999."""
    if isinstance(span.range(), range):
        return list(choices)
    digits = 9 - math.floor(math.log10(abs(span.step)))
    values = [round(float(choice.text), digits) + 0.0 for choice in choices]  # adding 0 turns -0.0 into 0.0
    return [Assignment(choices[0].prefix, choices[0].key, repr(value)) for value in values if value != span.stop]


def _number(text: str) -> float | None:
    try:
        return value if math.isfinite(value := float(text)) else None
    except ValueError:
        return None


def _spelling(assignment: Assignment) -> str:
    """The same for `1e4` and `10_000`."""
    if assignment.prefix == "~":
        return "removed"
    if (number := _number(assignment.text)) is not None:  # Hydra's parser is slow, and a range can be long
        return str(int(number)) if number.is_integer() else repr(number)
    value = assignment.value()
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
