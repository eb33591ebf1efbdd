"""Find the score in what a command wrote. Whatever is doubtful is an error, never a guess."""

import io
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from rlrun.errors import UsageError, require_extra
from rlrun.release.cases import Scoring
from rlrun.release.early_stops import is_short, unlogged_steps
from rlrun.release.score_formats import FORMATS, NoScoreError, Series, read_events, read_text, search, some_of

MAX_FILE_BYTES = 500_000_000


@dataclass(frozen=True)
class Reading:
    score: float
    final_step: float | None  # None: the source has no steps
    curve: list[tuple[float, float]]  # without steps, the values are counted from 1


def read_score(scoring: Scoring, folders: Sequence[Path], output: Callable[[], str | TextIO]) -> Reading:
    """`folders` are searched in order for the file. `output` gives what the command printed, or opens it."""
    source = "the output" if scoring.file is None else scoring.file
    try:
        series = _read_output(output(), scoring) if scoring.file is None else _read_file(scoring, folders)
    except UsageError as error:
        raise NoScoreError(str(error)) from None
    except OSError as error:
        raise NoScoreError(f"Cannot read {source}: {error.strerror}.") from None
    if not series:
        raise NoScoreError(f"There is no value for {scoring.pattern or scoring.key!r} in {source}.")
    last = [value for _, value in series[-scoring.last :]]
    if not math.isfinite(sum(last)):
        raise NoScoreError(f"The score in {source} is {'NaN' if math.isnan(sum(last)) else 'infinite'}.")
    final_step = series[-1][0]
    if scoring.expected_step and final_step is None:
        raise NoScoreError(f"expected_step is set, but {source} has no steps. Name them with score.step.")
    unlogged = unlogged_steps(step for step, _ in series if step is not None)
    if scoring.expected_step and final_step is not None and is_short(final_step, unlogged, scoring.expected_step):
        raise NoScoreError(f"It stopped at step {final_step:,.0f}, short of the expected {scoring.expected_step:,}.")
    points = series if final_step is not None else [(row, value) for row, (_, value) in enumerate(series, 1)]
    curve = [(step, value) for step, value in points if step is not None and math.isfinite(value)]
    return Reading(statistics.fmean(last), final_step, sorted(curve, key=lambda point: point[0]))


def find_files(glob: str, folders: Sequence[Path]) -> list[Path]:
    """The matches in the first folder that has any. A link, such as `latest`, does not count twice."""
    for folder in folders:
        found = {path.resolve() for path in folder.glob(glob) if path.exists()}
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
        return search(file.read(), scoring, "the output")


def _read_file(scoring: Scoring, folders: Sequence[Path]) -> Series:
    if not (matches := find_files(scoring.file or "", folders)):
        written = [str(path.relative_to(root)) for root in folders for path in root.rglob("*") if path.is_file()]
        raise NoScoreError(f"No file matches {scoring.file!r}. The command wrote {some_of(written) or 'none'}.")
    read = read_text if scoring.pattern else FORMATS[scoring.format or _format_of(matches[0])]
    if read is read_events:  # one run may write several event files into its folder
        matches = sorted({path if path.is_dir() else path.parent for path in matches})
    if len(matches) > 1:
        names = some_of([f"{path.parent.name}/{path.name}" for path in matches])
        raise NoScoreError(f"{scoring.file!r} should match one run, and matches {len(matches)}: {names}.")
    if matches[0].stat().st_size > MAX_FILE_BYTES:
        raise NoScoreError(f"{matches[0].name} is over {MAX_FILE_BYTES:,} bytes, the limit for a file of scores.")
    return read(matches[0], scoring)


def _format_of(path: Path) -> str:
    if path.is_dir() or "tfevents" in path.name:
        return "tensorboard"
    by_suffix = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv", ".npz": "npz"}
    if path.suffix.lower() not in by_suffix:
        raise NoScoreError(f"Cannot tell the format of {path.name}. Set score.format, or give a score.pattern.")
    return by_suffix[path.suffix.lower()]
