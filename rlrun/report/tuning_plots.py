"""Plot a search's progress, and each setting's importance."""

import itertools
import math
from pathlib import Path
from typing import Any

from rlrun.report.figures import COLOURS, figure
from rlrun.report.formatting import counted, format_return, printable
from rlrun.report.tuning import IMPORTANCE, count_line, no_importance
from rlrun.runs.redaction import redact
from rlrun.tuning.importance import Importance, importances
from rlrun.tuning.opening import Search
from rlrun.tuning.rescoring import Rescored
from rlrun.tuning.space import Choice, Dimension
from rlrun.tuning.standings import best_trial
from rlrun.tuning.study import Study

_BLUE, _RED, _GREEN = COLOURS[:3]
_GREY = "#999999"
_PANELS_A_ROW = 3
_LONGEST_LABEL = 24  # characters


def plot_progress(search: Search, best: Rescored | None, path: Path) -> None:
    """Each trial's score in turn, beside the learning curves."""
    study = search.study
    with figure(path, 11, 4.4) as drawing:
        scores, curves = drawing.subplots(1, 2, sharey=True, width_ratios=(3, 2), gridspec_kw={"wspace": 0.06})
        _scatter(scores, study, {trial.number: trial.number for trial in study.trials})
        if finished := study.having("finished"):
            so_far = list(itertools.accumulate((trial.score for trial in finished), max))
            numbers = [*(trial.number for trial in finished), len(study.trials)]
            scores.step(numbers, [*so_far, so_far[-1]], where="post", color=_BLUE, linewidth=1, label="best so far")
        last = max(1, len(study.trials))
        ticks = sorted({1, *range(0, last + 1, _tick_step(last))} - {0})
        scores.set_xticks(ticks)
        if best:
            _fresh_seeds(scores, best, place := last + max(1, last / 10))
            scores.set_xticks([*ticks, place], [*map(str, ticks), "fresh"])
        scores.set(title=count_line(search), xlabel="trial", ylabel="evaluation return, mean over seeds")
        _learning_curves(curves, study)
        for axes in (scores, curves):
            axes.spines[["top", "right"]].set_visible(False)
            _legend(axes, loc="upper left", bbox_to_anchor=(0, -0.14))


def _tick_step(last: int) -> int:
    return next(step for power in itertools.count() for m in (1, 2, 5) if last <= 10 * (step := m * 10**power))


def _legend(owner: Any, **place: Any) -> None:
    handles, labels = owner.get_legend_handles_labels()
    if handles:
        owner.legend(handles, labels, frameon=False, **place)


def _scatter(axes: Any, study: Study, places: dict[int, float]) -> None:
    """Each trial that has ended, at its place along the x axis."""
    if found := study.having("finished"):
        heights = [trial.score for trial in found]
        axes.plot([places[it.number] for it in found], heights, "o", color=_BLUE, ms=4, alpha=0.8, label="finished")
    if found := study.having("pruned"):
        heights, label = [trial.curve[-1][1] for trial in found], "pruned, at its last evaluation"
        axes.plot([places[it.number] for it in found], heights, "o", color=_GREY, mfc="none", ms=4, label=label)
    if found := study.having("failed"):
        on_axis = {"transform": axes.get_xaxis_transform(), "clip_on": False, "label": "failed, with no score"}
        axes.plot([places[it.number] for it in found], [0] * len(found), "x", color=_RED, **on_axis)


def _fresh_seeds(axes: Any, best: Rescored, place: float) -> None:
    scores, seeds = [score for score in best.scores if score is not None], counted(len(best.seeds), "fresh seed")
    outcome = f"{len(best.causes)} failed" if best.score is None else f"mean {format_return(best.score)}"
    label = f"trial {best.trial.number} on {seeds}: {outcome}"
    axes.plot([place] * len(scores), scores, "D", color=_GREEN, ms=4, alpha=0.6, label=label)
    if best.score is not None:
        axes.plot([place], [best.score], "_", color=_GREEN, ms=16, mew=2)


def _learning_curves(axes: Any, study: Study) -> None:
    leader, named = best_trial(study.trials), set()
    for trial in (trial for trial in study.trials if trial.curve):
        if trial is leader:
            style = {"color": _GREEN, "linewidth": 2, "zorder": 3, "label": f"trial {trial.number}, the best"}
        else:
            label = None if trial.state in named else trial.state
            style = {
                "color": _GREY if trial.state == "pruned" else _BLUE,
                "linewidth": 0.8,
                "alpha": 0.6,
                "label": label,
            }
            named.add(trial.state)
        axes.plot(*zip(*trial.curve, strict=True), marker="o", markevery=[-1], ms=3, **style)
    units = sorted({f"{trial.unit}s" for trial in study.trials if trial.curve})
    axes.set(title="Learning curves", xlabel=" or ".join(units))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params(axis="x", nbins=5, integer=True)


def plot_importance(search: Search, path: Path) -> None:
    """A bar for each setting and, below, the trials that the estimate rests on."""
    found, by_key = importances(search.space, search.study.trials), {it.key: it for it in search.space.dimensions}
    dimensions = [by_key[each.key] for each in found] or list(by_key.values())
    rows, top = math.ceil(len(dimensions) / _PANELS_A_ROW), 1.1 + 0.25 * len(found) if found else 0.4
    with figure(path, 10, top + 2.6 * rows + 0.4) as drawing:
        drawing.set_layout_engine("constrained")
        grid = drawing.add_gridspec(2, 1, height_ratios=(top, 2.6 * rows + 0.4))
        above, below = drawing.add_subfigure(grid[0]), drawing.add_subfigure(grid[1])
        if found:
            _bars(above.subplots(), found)
        else:
            above.text(0.5, 0.5, no_importance(search), ha="center", va="center")
        panels = below.subplots(rows, min(len(dimensions), _PANELS_A_ROW), sharey=True, squeeze=False)
        for axes, dimension in itertools.zip_longest(panels.flat, dimensions):
            axes.set_visible(False) if dimension is None else _slice(axes, search.study, dimension)
        for axes in panels[:, 0]:
            axes.set_ylabel("evaluation return")
        below.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)


def _bars(axes: Any, found: list[Importance]) -> None:
    colours = [_BLUE if each.clear else _GREY for each in found]
    bars = axes.barh(range(len(found)), [each.share for each in found], color=colours)
    notes = [f"{each.share:.0%}{'' if each.clear else ', cannot be told from chance'}" for each in found]
    axes.bar_label(bars, notes, padding=4)
    axes.set_yticks(range(len(found)), [printable(each.key) for each in found])
    axes.set(title=IMPORTANCE, xlim=(0, 1))
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.spines[["top", "right"]].set_visible(False)


def _slice(axes: Any, study: Study, dimension: Dimension) -> None:
    _scatter(axes, study, {trial.number: trial.point[dimension.key] for trial in study.trials})
    if isinstance(dimension, Choice):
        places = [int(place) for place in dimension.to_check()]
        texts = [printable(redact({dimension.key: dimension.text(place)})[dimension.key]) for place in places]
        labels = [text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..." for text in texts]
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 30 else {}
        axes.set_xticks(places, labels, **slant)
        axes.set_xlim(-0.5, dimension.size - 0.5)
    else:
        if dimension.log:
            axes.set_xscale("log")
            # The default labels are typeset as maths, which is turned off for the sake of users' text.
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
            if dimension.high < 100 * dimension.low:
                ticks = [float(f"{dimension.at(share):.3g}") for share in (0, 1 / 3, 2 / 3, 1)]
                axes.set_xticks([round(tick) for tick in ticks] if dimension.whole else ticks)
        else:
            axes.locator_params(axis="x", nbins=5, integer=dimension.whole)
        axes.set_xlim(dimension.at(-0.04), dimension.at(1.04))
    axes.set_xlabel(printable(dimension.key))
    axes.spines[["top", "right"]].set_visible(False)
