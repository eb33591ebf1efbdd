"""Show the state of runs and jobs: a table, JSON, and progress while waiting."""

import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from rich.style import Style

from rlrun.launch.jobs.state import JobStatus, State
from rlrun.launch.monitor.listing import ListedRun
from rlrun.launch.monitor.status import Progress
from rlrun.report.console import stderr, stdout

logger = logging.getLogger(__name__)

FORMAT = 1
_COLOURS = {"running": "cyan", "finished": "green", "failed": "red", "out_of_memory": "red", "pending": "default"}
_SECONDS_BETWEEN_LINES = 10


def _counts(statuses: Sequence[JobStatus]) -> dict[str, int]:
    found = Counter(status.state for status in statuses)
    return {state: found[state] for state in get_args(State)}


def _count_line(statuses: Sequence[JobStatus]) -> str:
    """Such as "2 running, 1 out of memory"."""
    return ", ".join(f"{count:,} {state.replace('_', ' ')}" for state, count in _counts(statuses).items() if count)


def runs_as_json(runs: Sequence[ListedRun]) -> dict[str, Any]:
    shown = ("name", "state", "cause", "exit_code", "attempt", "requeues")
    return {
        "format": FORMAT,
        "counts": _counts([run.status for run in runs]),
        "runs": [
            {"folder": str(run.status.folder), **{name: getattr(run.status, name) for name in shown}}
            | {"slurm_id": run.status.slurm_id or None, "frames": run.frames, "budget": run.budget, "score": run.score}
            for run in runs
        ],
    }


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(char if char.isprintable() else "?" for char in text)


def _cells(run: ListedRun, root: str) -> list[str]:
    status = run.status
    return [
        _printable(str(status.folder).removeprefix(root)),
        status.state.replace("_", " "),
        f"{(run.frames or 0) / run.budget:.0%} of {run.budget:,}" if run.budget else "",
        "" if run.score is None else f"{run.score:.6g}",
        status.slurm_id,
        _printable(status.cause),
    ]


def show_runs(runs: Sequence[ListedRun], root: Path) -> None:
    """One line a run. Laid out here because a Rich table of 10,000 rows takes many seconds."""
    root = root.absolute()
    prefix = os.fspath(root.parent if runs and runs[0].status.folder == root else root) + os.sep
    rows = [["Run", "State", "Budget", "Score", "Slurm job", "Cause"], *(_cells(run, prefix) for run in runs)]
    widths = {index: max(map(len, cells)) for index, cells in enumerate(zip(*rows, strict=True)) if any(cells[1:])}
    coloured = stdout.is_terminal and not stdout.no_color
    lines = []
    for row, state in zip(rows, [None, *(run.status.state for run in runs)], strict=True):
        cells = [row[index].ljust(width) for index, width in widths.items()]
        if coloured and state:
            cells[1] = Style.parse(_COLOURS.get(state, "yellow")).render(cells[1])
        lines.append("  ".join(cells).rstrip())
    sys.stdout.write("\n".join([*lines, f"{_count_line([run.status for run in runs])} in {_printable(str(root))}", ""]))


def _summary(statuses: Sequence[JobStatus]) -> str:
    reasons = Counter(status.cause for status in statuses if status.state == "pending" and status.cause)
    return _count_line(statuses) + (f" (waiting: {_printable(reasons.most_common(1)[0][0])})" if reasons else "")


@contextmanager
def job_progress() -> Iterator[Progress]:
    """The `progress` argument for launching and waiting: a bar on a terminal, else a line now and then."""
    if not stderr.is_terminal:
        last_line, last_time = "", -float("inf")

        def log(statuses: Sequence[JobStatus]) -> None:
            nonlocal last_line, last_time
            if time.monotonic() - last_time > _SECONDS_BETWEEN_LINES and (line := _summary(statuses)) != last_line:
                last_line, last_time = line, time.monotonic()
                logger.info("Jobs: %s", line)

        yield log
        return

    import rich.progress as bars

    columns = (bars.BarColumn(20), bars.TimeElapsedColumn(), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def draw(statuses: Sequence[JobStatus]) -> None:
            ended = sum(not status.live for status in statuses)
            bar.update(task, total=len(statuses), completed=ended, description=_summary(statuses))

        yield draw
