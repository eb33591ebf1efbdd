"""A run's progress: a bar on a terminal, and plain lines in log files."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rlrun.report.console import SHOWN, stderr
from rlrun.report.formatting import format_return
from rlrun.runs import metrics
from rlrun.runs.metrics import Row

log = logging.getLogger(__name__)

LINE_SECONDS = 10
BAR_SECONDS = 0.2


class _Status:
    """The latest return, the speed, and the time left at this process's pace so far."""

    def __init__(self, budget: int, offline: bool) -> None:
        self.budget = budget
        self.axis, self.pace = (metrics.UPDATES, metrics.TIME_UPS) if offline else (metrics.FRAMES, metrics.TIME_FPS)
        self.latest: Row = {}
        self.first: Row = {}

    def take(self, row: Row) -> None:
        self.first = self.first or row
        self.latest |= row

    def __str__(self) -> str:
        row = self.latest
        parts = [
            f"{label} {format_return(row[name])}"
            for label, name in (("return", metrics.TRAIN_RETURN), ("eval", metrics.EVAL_RETURN))
            if name in row
        ]
        steps, seconds = (row[name] - self.first[name] for name in (self.axis, metrics.TIME_TOTAL))
        left = max(0, self.budget - row[self.axis]) / (steps / seconds if steps else row[self.pace])
        minutes, seconds = divmod(math.ceil(left), 60)
        clock = f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
        return "  ".join([*parts, f"{row[self.pace]:,.0f} {self.axis}/s", f"{clock} left"])


@contextmanager
def training_progress(budget: int, offline: bool = False) -> Iterator[Callable[[Row], None]]:
    """Yield the function to call with each row of metrics."""
    on_terminal = stderr.is_interactive
    columns = (BarColumn(None), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=stderr, transient=True, auto_refresh=False, redirect_stdout=False)
    task = bar.add_task("", total=budget)
    status = _Status(budget, offline)
    line_at = bar_at = 0.0

    def show(row: Row) -> None:
        nonlocal line_at, bar_at
        status.take(row)
        now, step = time.monotonic(), row[status.axis]
        if now >= line_at or step >= budget:
            line_at = now + LINE_SECONDS
            place = f"{status.axis.removesuffix('s')} {step:,} of {budget:,}"
            log.info("%s  %s", place, str(status), extra={SHOWN: on_terminal})
        if on_terminal and now >= bar_at:
            bar_at = now + BAR_SECONDS
            bar.start()
            bar.update(task, completed=step, description=str(status), refresh=True)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
