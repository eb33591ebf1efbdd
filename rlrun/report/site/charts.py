"""Lay out the site's charts as shapes in pixels. `templates/chart.html` writes them as SVG, and CSS colours them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from rlrun.release.record.model import NOT_STARTED, Criteria, Curve, Shift, Trial, finished_scores
from rlrun.report.formatting import TONES, number
from rlrun.report.site.history import Point

WIDTH, HEIGHT = 360, 230
LEFT, RIGHT, TOP, BOTTOM = 50, 348, 10, 194  # the plot's edges
_BAND_POINTS = 60
_CHARACTER = 6.2  # the width of a label's average character

BandRow = tuple[float, float, float, float]  # x, and the lowest, the mean and the highest of the seeds


@dataclass(frozen=True)
class Shape:
    element: str
    style: str  # CSS classes
    attributes: dict[str, float | str]
    text: str = ""
    tip: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # the pixel of `low`
    end: float
    ticks: list[float]

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float, margin: float) -> "Axis":
        """A scale that holds `values`, with ticks at multiples of 1, 2 or 5."""
        low, high = min(values), max(values)
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        low, high = low - margin * (high - low), high + margin * (high - low)
        unit = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 6)
        ticks = [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(low, high, start, end, ticks)

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)


def _tick(value: float) -> str:
    for size, suffix in ((1e12, None), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}" if suffix else f"{value:.3g}"
    return f"{value:z.6g}"


def percent_tick(share: float) -> str:
    return f"{100 * share:z.4g}%"


@dataclass
class Chart:
    y: Axis
    shapes: list[Shape] = field(default_factory=list)

    @classmethod
    def over(cls, values: Sequence[float], label: Callable[[float], str] = _tick) -> "Chart":
        chart = cls(Axis.around(values, BOTTOM, TOP, margin=0.08))
        for tick in chart.y.ticks:
            chart.line("grid", LEFT, RIGHT, tick, tick)
            chart.label("end", LEFT - 6, chart.y(tick) + 4, label(tick))
        return chart

    def line(self, style: str, x1: float, x2: float, value1: float, value2: float, tip: str = "") -> None:
        ends = {"x1": round(x1, 1), "x2": round(x2, 1), "y1": self.y(value1), "y2": self.y(value2)}
        self.shapes.append(Shape("line", style, {**ends}, tip=tip))

    def path(self, element: str, style: str, points: Sequence[tuple[float, float]]) -> None:
        self.shapes.append(Shape(element, style, {"points": " ".join(f"{x:.1f},{self.y(y)}" for x, y in points)}))

    def dot(self, style: str, x: float, value: float, tip: str) -> None:
        self.shapes.append(Shape("circle", f"dot {style}", {"cx": round(x, 1), "cy": self.y(value), "r": 3.5}, tip=tip))

    def label(self, style: str, x: float, y: float, text: str, room: float = WIDTH) -> None:
        most = max(4, int(room / _CHARACTER))
        shown = text if len(text) <= most else text[: most - 1] + "…"
        self.shapes.append(Shape("text", style, {"x": round(x, 1), "y": round(y, 1)}, shown, text * (shown != text)))


def band(curves: Sequence[Curve]) -> list[BandRow]:
    """Each curve is interpolated within its own span of steps."""
    steps = np.unique([step for curve in curves for step, _ in curve])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _BAND_POINTS).round().astype(int))]
    values = np.array([np.interp(steps, xy[:, 0], xy[:, 1], np.nan, np.nan) for xy in map(np.array, curves)])
    return list(zip(steps, np.nanmin(values, 0), np.nanmean(values, 0), np.nanmax(values, 0), strict=True))


def curves_chart(old: Sequence[Trial], new: Sequence[Trial]) -> Chart | None:
    curves = {
        "old": [trial.curve for trial in old if trial.curve],
        "new": [trial.curve for trial in new if trial.curve],
    }
    bands = {style: band(found) for style, found in curves.items() if found}
    return _bands_chart(bands, "steps", _tick, "step {:,.12g}".format) if bands else None


def shift_chart(shift: Shift) -> Chart | None:
    """Each part of a log is drawn at its middle. A single part is the last quarter."""
    bands = {
        style: [(1 - (len(parts) - i - 0.5) / max(len(parts), 4), *part) for i, part in enumerate(parts)]
        for style, parts in (("old", shift.old_band), ("new", shift.new_band))
        if parts
    }
    return _bands_chart(bands, "share of the log", percent_tick, percent_tick, end=1) if bands else None


def _bands_chart(
    bands: dict[str, list[BandRow]],
    title: str,
    label: Callable[[float], str],
    place: Callable[[float], str],
    end: float = 0,
) -> Chart:
    """`label` writes an x for the axis, which reaches at least from 0 to `end`, and `place` writes one for a tip."""
    rows = [row for found in bands.values() for row in found]
    chart = Chart.over([value for row in rows for value in row[1:]])
    x = Axis.around([0, end, *(row[0] for row in rows)], LEFT, RIGHT, margin=0.01)
    for tick in x.ticks:
        chart.label("middle", x(tick), BOTTOM + 16, label(tick))
    chart.label("middle", (LEFT + RIGHT) / 2, BOTTOM + 31, title)
    for style, found in bands.items():
        outline = [(x(step), low) for step, low, _, _ in found] + [(x(step), high) for step, _, _, high in found[::-1]]
        chart.path("polygon", f"band {style}", outline)
    for style, found in bands.items():
        chart.path("polyline", f"curve {style}", [(x(step), mean) for step, _, mean, _ in found])
        step, _, mean, _ = found[-1]
        chart.dot(style, x(step), mean, f"{number(mean)} at {place(step)}")
    return chart


@dataclass(frozen=True)
class Seeds:
    """One release's trials of one kind."""

    tag: str
    style: str  # old or new
    kind: str  # empty for the screening seeds
    trials: Sequence[Trial]


def seeds_chart(groups: Sequence[Seeds], criteria: Criteria) -> Chart | None:
    scores = [score for group in groups for score in finished_scores(group.trials)]
    if not scores:
        return None
    low, high, floor = min(scores), max(scores), criteria.floor
    missed = floor is not None and (floor < low if criteria.lower_is_better else floor > high)
    if floor is not None and not 2 * low - high <= floor <= 2 * high - low and not missed:
        floor = None  # far away and met, it would squeeze the scores into a line
    chart = Chart.over(scores if floor is None else [*scores, floor])
    if floor is not None:
        chart.line("floor", LEFT, RIGHT, floor, floor)
        chart.label("start bad", LEFT + 3, chart.y(floor) - 4, "floor")
    room = (RIGHT - LEFT) / len(groups)
    for i, group in enumerate(groups):
        centre, half = LEFT + (i + 0.5) * room, min(room * 0.3, 30)
        if found := finished_scores(group.trials):
            mean = float(np.mean(found))
            chart.line(f"mean {group.style}", centre - half - 5, centre + half + 5, mean, mean, f"mean {mean:.6g}")
        for j, trial in enumerate(group.trials):
            x = centre + half * ((2 * j + 1) / len(group.trials) - 1)
            if trial.error == NOT_STARTED:
                continue
            if trial.score is None:
                chart.shapes.append(Shape("text", "middle bad", {"x": round(x, 1), "y": BOTTOM}, "✕", trial.status))
            else:
                seed = "" if trial.seed is None else f"seed {trial.seed}: "
                chart.dot(group.style, x, trial.score, f"{seed}{trial.score:.6g}")
        chart.label("middle", centre, BOTTOM + 16, group.tag, room - _CHARACTER)
        chart.label("middle", centre, BOTTOM + 31, group.kind, room)
    return chart


def history_chart(points: Sequence[Point], current: str, label: Callable[[float], str] = _tick) -> Chart | None:
    values = [value for point in points if point.mean is not None for value in (point.mean, *(point.interval or ()))]
    if not values:
        return None
    chart = Chart.over(values, label)
    room = (RIGHT - LEFT) / len(points)
    placed = [(LEFT + (i + 0.5) * room, point) for i, point in enumerate(points)]
    chart.path("polyline", "trend", [(x, point.mean) for x, point in placed if point.mean is not None])
    every = math.ceil(min(max(len(point.tag) for point in points) + 2, 12) * _CHARACTER / room)
    for x, point in placed[::-every]:
        chart.label("middle", x, BOTTOM + 16, point.tag, min(room * every, 2 * (WIDTH - x)))
    for x, point in placed:
        style = "bad" if TONES.get(point.verdict) == "bad" else "new" if point.tag == current else "plain"
        if point.interval:
            chart.line(f"interval {style}", x, x, *point.interval)
        if point.mean is not None:
            chart.dot(style, x, point.mean, f"{point.tag}: {label(point.mean)}, {point.verdict}")
    return chart
