"""The table of micro-benchmarks, for a terminal or a pull request."""

import dataclasses
from typing import Any

from rlrun.bench.judging import THRESHOLD
from rlrun.release.record.bench_table import FORMAT, BenchRow, BenchTable, Figures
from rlrun.report.formatting import Column, counted

_ORDER = ("crashed", "slower", "faster", "new", "removed", "same")
_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))

LEGEND = (
    "Times are for one call. The change is in time, with its 95% interval. It comes from the quietest turns, "
    f"so it may differ from the means'. A row is flagged only if fresh processes confirm more than {THRESHOLD:.0%}."
)


def bench_json(table: BenchTable) -> dict[str, Any]:
    totals = table.totals()
    summary = {"improved": totals["faster"], "worsened": totals["slower"], "crashed": totals["crashed"]}
    return {"format": FORMAT, "totals": {"benchmarks": totals.total(), **summary}, **dataclasses.asdict(table)}


def title(table: BenchTable) -> str:
    return "Micro-benchmarks" + (f" against {table.against}" if table.against else "")


def totals_line(table: BenchTable) -> str:
    totals = table.totals()
    parts = [f"{totals['faster']} improved", f"{totals['slower']} worsened"] if table.against else []
    others = ("crashed", "new", "removed") if table.against else ("crashed",)
    parts += [f"{totals[verdict]} {verdict}" for verdict in others if totals[verdict]]
    return f"{counted(totals.total(), 'benchmark')} on {table.device}" + (f": {', '.join(parts)}" if parts else "")


def _seconds(value: float) -> str:
    value = float(f"{value:.3g}")
    size, unit = next((pair for pair in _UNITS if value >= pair[0]), _UNITS[-1])
    return f"{value / size:.3g} {unit}"


def _figures(figures: Figures | None) -> list[str]:
    if figures is None:
        return ["", "", ""]
    return [
        _seconds(figures.max),
        _seconds(figures.mean),
        f"{figures.ops:,.0f}" if figures.ops >= 100 else f"{figures.ops:.3g}",
    ]


def _change(row: BenchRow) -> str:
    if row.change is None:
        return ""
    interval = "" if row.low is None or row.high is None else f" ({row.low:+z.0%} to {row.high:+z.0%})"
    return f"{row.change:+z.1%}{interval}"


def ordered(table: BenchTable) -> list[tuple[str, BenchRow]]:
    return sorted(table.benchmarks.items(), key=lambda item: _ORDER.index(item[1].verdict))


def columns(table: BenchTable) -> list[Column]:
    rows = ordered(table)
    found = [Column("Name", "name", [name for name, _ in rows])]
    for prefix, side in (("", "new"), ("Old ", "old"))[: 2 if table.against else 1]:
        cells = [_figures(getattr(row, side)) for _, row in rows]
        for place, name in enumerate(("max", "mean", "ops/s")):
            found.append(Column(f"{prefix}{name}".capitalize(), "figure", [each[place] for each in cells]))
    if table.against:
        found.append(Column("Change", "figure", [_change(row) for _, row in rows]))
        found.append(Column("Verdict", "verdict", [row.verdict for _, row in rows]))
    return found


def crashes(table: BenchTable) -> list[str]:
    lines = [f"{name} crashed: {row.error}" for name, row in table.benchmarks.items() if row.error]
    olds = ((name, row.old_error) for name, row in table.benchmarks.items() if row.old_error)
    return lines + [f"{name} crashed in {table.against}: {error}" for name, error in olds]
