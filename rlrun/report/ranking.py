"""A sweep's ranking as a table, a CSV file and a plot of curves."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlrun import stats
from rlrun.report.console import stdout
from rlrun.report.figures import COLOURS, figure
from rlrun.report.formatting import Column, number, printable
from rlrun.report.layout import Page
from rlrun.runs.metrics import EVAL_RETURN
from rlrun.runs.spreadsheet import csv_row
from rlrun.tuning.ranking import Setting

CONFIDENCE = 0.95
LEGEND = "Intervals are 95%, of the mean over seeds. `unclear` means that these seeds cannot tell it from the first."
_BAND = "Line: the mean over seeds.\nBand: its 95% interval, cut off\nat the lowest and highest seed."
_MOST_CURVES = 14
_POINTS = 100


def rows(settings: Sequence[Setting]) -> list[dict[str, Any]]:
    found = []
    for setting in settings:
        scores = setting.scores
        low, high = stats.mean_interval(scores, CONFIDENCE) or (None, None)
        versus = "best" if setting.rank == 1 else {True: "worse", False: "unclear", None: ""}[setting.worse]
        found.append(
            {"rank": setting.rank, "env": setting.env, "setting": setting.name}
            | {"mean": stats.mean(scores) if scores else None, "low": low, "high": high, "against_first": versus}
            | {"seeds": len(scores), "failed": setting.count("failed"), "unfinished": setting.count("unfinished")}
            | {"values": setting.values, "scores": scores}
        )
    return found


def columns(settings: Sequence[Setting]) -> list[Column]:
    table = rows(settings)
    intervals = ["" if row["low"] is None else f"{number(row['low'])} to {number(row['high'])}" for row in table]
    found = [
        Column("Setting", "name", [row["setting"] for row in table]),
        Column("Rank", "figure", [str(row["rank"] or "") for row in table]),
        Column("Mean", "figure", [number(row["mean"]) for row in table]),
        Column("Interval", "figure", intervals),
        Column("Against first", "name", [row["against_first"] for row in table]),
        *(
            Column(key.title(), "figure", [str(row[key] or "") for row in table])
            for key in ("seeds", "failed", "unfinished")
        ),
    ]
    return [column for column in found if any(column.cells)]


def show_ranking(settings: Sequence[Setting], files: Mapping[str, str]) -> None:
    page = Page(stdout)
    for env in dict.fromkeys(setting.env for setting in settings):
        page.say(env, "bold")
        own = [setting for setting in settings if setting.env == env]
        page.table(columns(own), lambda title: title not in ("Rank", "Mean", "Interval"))
        stdout.print()
    page.say(LEGEND, "dim")
    for name, path in files.items():
        stdout.print(page.text(f"{name:<6}{path}"))


def as_csv(settings: Sequence[Setting]) -> str:
    """A row for each setting, with a column for each key that was swept."""
    table = rows(settings)
    fixed = [key for key in table[0] if key != "values"]
    table = [row.pop("values") | row | {"scores": str(row["scores"])} for row in table]
    swept = dict.fromkeys(key for row in table for key in row if key not in fixed)
    names = [*fixed[:3], *swept, *fixed[3:]]
    lines = [csv_row(names), *(csv_row(map(row.get, names)) for row in table)]
    return "\n".join(lines) + "\n"


def plot_curves(settings: Sequence[Setting], path: Path, names: Sequence[str] = (EVAL_RETURN,)) -> None:
    """For each environment and metric, the best settings' mean over their finished seeds, in a band."""
    panels = list(itertools.product(dict.fromkeys(setting.env for setting in settings), names))
    with figure(path, 7, 4.2 * len(panels)) as drawing:
        drawing.subplots_adjust(hspace=0.35)
        for place, (env, metric) in enumerate(panels, 1):
            axes, own = drawing.add_subplot(len(panels), 1, place), [it for it in settings if it.env == env and it.rank]
            styles = itertools.product(("-", "--"), COLOURS)
            lines = [_curve(axes, setting, metric, *style) for setting, style in zip(own, styles, strict=False)]
            units = {"updates" if run.settings.get("train.updates") else "frames" for it in own for run in it.runs}
            shown = f": the first {_MOST_CURVES} of {len(own)} settings" * (len(own) > _MOST_CURVES)
            label = "evaluation return" if metric == EVAL_RETURN else printable(metric)
            axes.set(title=printable(env) + shown, xlabel=" or ".join(sorted(units)), ylabel=label)
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_formatter("{x:,.0f}")
            labels = [
                f"{it.rank}. {printable(it.name)}{'' if len(line.get_xdata()) else ' (not logged)'}"
                for it, line in zip(own, lines, strict=False)
            ]
            band = _BAND if any(len(it.scores) > 1 for it in own) else None
            axes.legend(
                lines, labels, title=band, alignment="left", loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False
            )


def _curve(axes: Any, setting: Setting, metric: str, line: str, colour: str) -> Any:
    curves = [np.array(run.curves[metric]).T for run in setting.runs if run.score is not None and run.curves[metric]]
    if not curves:
        return axes.plot([], [], line, color=colour)[0]
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    # A seed has no training return before its first episode ends, and none is made up for it.
    steps = steps[steps >= max(curve[0][0] for curve in curves)]
    steps = steps if len(steps) <= _POINTS else np.linspace(steps[0], steps[-1], _POINTS)
    values = np.array([np.interp(steps, *curve) for curve in curves])
    if len(curves) > 1:
        # Student's interval of a few seeds reaches returns that the task cannot give.
        intervals = np.array([stats.mean_interval(column.tolist(), CONFIDENCE) for column in values.T]).T
        low, high = np.clip(intervals, values.min(0), values.max(0))
        if len(steps) > 1:
            axes.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
        else:
            axes.vlines(steps, low, high, color=colour, alpha=0.4)
    return axes.plot(steps, values.mean(0), line, color=colour, marker="o" if len(steps) < 20 else "", markersize=3)[0]
