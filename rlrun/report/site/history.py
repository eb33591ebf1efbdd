"""Scores over all releases. These figures are for reading: no verdict rests on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rlrun import stats
from rlrun.release.record.model import CaseResult, Record, finished_scores
from rlrun.release.verdict import rules
from rlrun.report.formatting import TONES
from rlrun.report.record import phrases


@dataclass(frozen=True)
class Point:
    """One release, for one case or for all."""

    tag: str
    verdict: str
    mean: float | None = None  # interquartile; None without a score that can be set beside the newest release's
    interval: tuple[float, float] | None = None
    improvement: float | None = None  # the chance that a seed beats one of the release before
    relative: list[float] = field(default_factory=list)  # each seed's score, where the yardstick's mean is 1
    cases: int = 1
    unsettled: bool = False  # a release that passed, but not in every case


def _with_scores(point: Point, scores: list[float]) -> Point:
    interval = stats.interquartile_interval(scores) if len(scores) > 1 else None
    return replace(point, mean=stats.interquartile_mean(scores), interval=interval) if scores else point


def case_history(records: Sequence[Record], name: str) -> list[Point]:
    """A point for each of `records`, oldest first. Its verdict is empty where the release lacks the case."""
    cases = [record.cases.get(name) for record in records]
    newest = next((case for case in reversed(cases) if case and finished_scores(case.trials)), None)
    scored = [case for case in cases if case and newest and finished_scores(case.trials) and _comparable(case, newest)]
    points: list[Point] = []
    before: list[float] = []
    for record, case in zip(records, cases, strict=True):
        if not (case and newest and any(case is other for other in scored)):
            points.append(Point(record.tag, case.verdict if case else ""))
            continue
        scores = finished_scores(case.trials)
        lower = newest.criteria.lower_is_better
        chance = stats.probability_of_improvement(before, scores, lower) if before else None
        relative = _relative(scores, scored[::-1])
        points.append(_with_scores(Point(record.tag, case.verdict, improvement=chance, relative=relative), scores))
        before = scores
    return points


def _relative(scores: list[float], newest_first: Sequence[CaseResult]) -> list[float]:
    """As shares of the way from a random policy to the newest mean that lies above it. Without `random`, from 0."""
    criteria = newest_first[0].criteria
    zero = None if criteria.random is None else rules.higher_is_better([criteria.random], criteria)[0]
    means = [stats.mean(rules.higher_is_better(finished_scores(case.trials), criteria)) for case in newest_first]
    scales = [(mean, criteria.scale or (abs(mean) if zero is None else mean - zero)) for mean in means]
    scales += [(mean, abs(mean) or 1) for mean in means[:1]]  # no release has learned anything
    mean, scale = next(pair for pair in scales if pair[1] > 1e-12 or pair is scales[-1])
    return [1 + (score - mean) / scale for score in rules.higher_is_better(scores, criteria)]


def _comparable(case: CaseResult, newest: CaseResult) -> bool:
    return case is newest or rules.first_look(case, newest)[0].verdict != "not_comparable"


def overall_history(records: Sequence[Record], by_case: Sequence[list[Point]]) -> list[Point]:
    """The interquartile mean of every case's relative scores, and the mean of the cases' chances of improvement."""
    points = []
    for i, record in enumerate(records):
        cases = [history[i] for history in by_case]
        chances = [case.improvement for case in cases if case.improvement is not None]
        chance = stats.mean(chances) if chances else None
        point = Point(record.tag, record.verdict, improvement=chance, cases=sum(bool(it.relative) for it in cases))
        point = replace(point, unsettled=phrases.tone(record) != TONES[record.verdict])
        points.append(_with_scores(point, [score for case in cases for score in case.relative]))
    return points
