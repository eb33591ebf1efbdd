"""Find the score in what a command wrote. Whatever is doubtful is an error, never a guess."""

import io
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from rlrun.errors import UsageError, require_extra
from rlrun.release.scores.formats import FORMATS, format_of
from rlrun.release.scores.logs.events import read_events
from rlrun.release.scores.logs.monitor import is_monitor, read_monitors
from rlrun.release.scores.logs.one_run import rows_of_one_run
from rlrun.release.scores.logs.series import NoScoreError, Series, several_matches, some_of
from rlrun.release.scores.logs.text import read_text, search
from rlrun.release.scores.scoring import Scoring
from rlrun.release.scores.steps import unlogged_steps
from rlrun.runs.metrics import MAX_CURVE_POINTS

MAX_FILE_BYTES = 500_000_000


@dataclass(frozen=True)
class Reading:
    score: float
    final_step: float | None  # None: the source has no steps
    curve: list[tuple[float, float]]  # thinned past `MAX_CURVE_POINTS`; without steps, the values are counted from 1
    unlogged: float = 0  # how far the run may have trained past `final_step` without logging


def read_score(scoring: Scoring, folders: Sequence[Path], output: Callable[[], str | TextIO]) -> Reading:
    """`folders` are searched in order for the file. `output` gives what the command printed, or opens it.

    Its caller holds the run to `expected_step`, knowing how long other seeds' episodes are.
    """
    source = "the output" if scoring.file is None else scoring.file
    try:
        series = _read_output(output(), scoring) if scoring.file is None else _read_file(scoring, folders)
    except UsageError as error:
        raise NoScoreError(str(error)) from None
    except OSError as error:
        raise NoScoreError(f"Cannot read {source}: {error.strerror}.") from None
    if not series.values:
        raise NoScoreError(f"There is no value for {scoring.pattern or scoring.key!r} in {source}.")
    if series.ends_blank and scoring.expected_step is None:  # pandas and many JSON writers store NaN as nothing
        raise NoScoreError(
            f"{series.source}: {scoring.key} has a value in each of its first {len(series.values)} rows and in none "
            "after, as if it became NaN. If that is as it should be, set score.expected_step."
        )
    kept = rows_of_one_run(series, scoring.last)
    steps, values = np.frombuffer(series.steps)[kept], np.frombuffer(series.values)[kept]
    last = values[-scoring.last :].tolist()
    if not math.isfinite(sum(last)):
        raise NoScoreError(f"The score in {source} is {'NaN' if math.isnan(sum(last)) else 'infinite'}.")
    if not series.counts_steps or math.isnan(steps[-1]):
        if scoring.expected_step:
            raise NoScoreError(f"expected_step is set, but {source} has no steps. Name them with score.step.")
        return Reading(statistics.fmean(last), None, _curve(np.arange(1, len(values) + 1), values))
    # Each environment is in an episode of its own when the run ends.
    final_step, unlogged = float(steps[-1]), series.envs * unlogged_steps(map(float, steps[~np.isnan(steps)]))
    return Reading(statistics.fmean(last), final_step, _curve(steps, values), unlogged)


def _curve(steps: NDArray[Any], values: NDArray[np.float64]) -> list[tuple[float, float]]:
    rows = np.argsort(steps, kind="stable")
    rows = rows[(np.isfinite(steps) & np.isfinite(values))[rows]]
    if len(rows) > MAX_CURVE_POINTS:
        rows = rows[np.linspace(0, len(rows) - 1, MAX_CURVE_POINTS).round().astype(int)]
    return list(zip(steps[rows].tolist(), values[rows].tolist(), strict=True))


def find_files(glob: str, folders: Sequence[Path]) -> list[Path]:
    """The matches in the first folder that has any. A link, such as `latest`, does not count twice."""
    for folder in folders:
        found = {path.resolve() for path in folder.glob(glob) if path.is_file() or path.is_dir()}
        # A link that leads outside is the same file for every seed and both releases.
        if inside := sorted(path for path in found if any(path.is_relative_to(root.resolve()) for root in folders)):
            return inside
    return []


def require_reader(scoring: Scoring) -> None:
    """Refuse a case before it runs if its format needs a package that is missing."""
    if scoring.format == "tensorboard" or "tfevents" in (scoring.file or ""):
        require_extra("tensorboard", "Reading TensorBoard events")


def _read_output(output: str | TextIO, scoring: Scoring) -> Series:
    with io.StringIO(output) if isinstance(output, str) else output as file:
        return search(file, scoring, "the output")


def _read_file(scoring: Scoring, folders: Sequence[Path]) -> Series:
    if not (matches := find_files(scoring.file or "", folders)):
        written = [str(path.relative_to(root)) for root in folders for path in root.rglob("*") if path.is_file()]
        hint = " That is the default file: say where the score is with the case's `score`." * (scoring == Scoring())
        raise NoScoreError(f"No file matches {scoring.file!r}. The command wrote {some_of(written) or 'none'}.{hint}")
    read = read_text if scoring.pattern else FORMATS[scoring.format or format_of(matches[0])]
    if read is read_events:  # one run may write several event files into its folder
        matches = sorted({path if path.is_dir() else path.parent for path in matches})
    if len(matches) > 1 and read is FORMATS["csv"] and all(map(is_monitor, matches)):
        return read_monitors(matches, scoring)
    if len(matches) > 1:
        raise several_matches(scoring, [f"{path.parent.name}/{path.name}" for path in matches])
    if matches[0].stat().st_size > MAX_FILE_BYTES:
        raise NoScoreError(f"{matches[0].name} is over {MAX_FILE_BYTES:,} bytes, the limit for a file of scores.")
    return read(matches[0], scoring)
