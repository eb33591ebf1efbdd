"""Refuse a mistyped key or a bad range before anything runs, by trying each choice and each interval's ends."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from rlrun.errors import UsageError
from rlrun.tuning.space import Dimension, Interval, Point, Space

Problems = Callable[[Sequence[Point]], list[str | None]]  # for each point, why a run could not start with it

_COMPANIES = 8  # of other values, in which a value has to fail to be blamed


def valid_points(space: Space, problems_of: Problems) -> list[Point]:
    """Points that can start, and that have every checked value between them.

    A value may be valid only beside some others, such as a batch that has to fit the rollout. That is left to the
    trials. A value is refused if it fails in every company that is tried.
    """
    values = {each.key: each.to_check() for each in space.dimensions}
    rows = range(max(map(len, values.values())))
    points = [{key: own[row % len(own)] for key, own in values.items()} for row in rows]
    problems = problems_of(points)
    if any(problems):
        rng, valid = random.Random(0), _valid(points, problems)
        drawn = [{key: rng.choice(own) for key, own in values.items()} for _ in range(_COMPANIES)]
        companies = [*valid[: _COMPANIES // 2], *drawn][:_COMPANIES]
        more: list[Point] = []
        for dimension, value in _unproven(space, valid):
            tries = (company | {dimension.key: value} for company in companies)
            more += [point for point in tries if point not in points and point not in more]
        points, problems = points + more, problems + (problems_of(more) if more else [])
    valid = _valid(points, problems)
    for dimension, value in _unproven(space, valid):
        own = [it for point, it in zip(points, problems, strict=True) if it and point[dimension.key] == value]
        cause = Counter(own if valid else filter(None, problems)).most_common(1)[0][0]
        if valid:
            shown = space.settings(valid[0] | {dimension.key: value})[dimension.key]
            cause = f"The search could draw {dimension.key}={shown}, and no run starts with that: {cause}"
        raise UsageError(cause + _hint(space, cause))
    return valid


def _valid(points: Sequence[Point], problems: Sequence[str | None]) -> list[Point]:
    return [point for point, problem in zip(points, problems, strict=True) if not problem]


def _unproven(space: Space, valid: Sequence[Point]) -> list[tuple[Dimension, float]]:
    return [
        (each, value)
        for each in space.dimensions
        for value in each.to_check()
        if not any(point[each.key] == value for point in valid)
    ]


def _hint(space: Space, cause: str) -> str:
    for each in space.dimensions:
        if isinstance(each, Interval) and not each.whole and each.key in cause and "integer" in cause:
            return f"\nFor whole numbers, write '{each.key}=int(interval({each.low:g},{each.high:g}))'."
    return ""
