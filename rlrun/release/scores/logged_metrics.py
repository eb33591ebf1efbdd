"""Every scalar that a run logged, in the few numbers that a record keeps of each. Nothing here can fail a run."""

import contextlib
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO, TypedDict

import numpy as np
from numpy.typing import NDArray

from rlrun.errors import UsageError
from rlrun.release.scores.find import find_files
from rlrun.release.scores.formats import SCALARS, format_of
from rlrun.release.scores.logs.series import COUNTER_NAMES, RUN_NAMES, STEP_NAMES, NoScoreError, Scalar, words
from rlrun.release.scores.logs.text import printed_scalars, text_scalars
from rlrun.release.scores.scoring import Scoring

MAX_METRICS = 1000
MAX_FILES = 1000
MAX_LOG_BYTES = 64 * 2**20
MAX_NAME_LENGTH = 200

# Other JSON and NPZ files tend to hold settings and weights, so they are read only if they hold the score.
_LOG = re.compile(r".*\.(jsonl|ndjson|csv|tsv)|.*tfevents.*|progress\.(json|txt)")
_CLOCK = re.compile(
    r"\b(time(?! (limit|out|step))|times|timers?|timings?|timestamp|(run|wall|date) ?time|wall ?clock|elapsed|duration"
    r"|date|eta|s?[fsu]ps|secs?|seconds|per second|ms|minutes|hours|throughput|latency|(per|it|steps|frames) s"
    r"|perf|cpu|gpu|ram|rss|pid)\b|^t$|(^| )(wall|clock)$|^wall s$|(^|(train|training|charts) )speed$"
)
_AXES = {*STEP_NAMES, *COUNTER_NAMES, *RUN_NAMES}


class Logged(TypedDict):
    """These fields of a `Trial`."""

    metrics: dict[str, list[float]]
    not_finite: list[str]


def is_clock(name: str) -> bool:
    """Whether a metric measures the machine, and not the computation."""
    return _CLOCK.search(words(name)) is not None


def part_means(values: Sequence[float], parts: int) -> list[float]:
    """The mean of each equal part of `values`, to five digits. A value that straddles two parts counts in both."""
    means = np.repeat(np.clip(values, -1e150, 1e150), parts).reshape(parts, -1).mean(1)
    return [float(f"{mean:.5g}") for mean in means]


def read_metrics(logs: Iterable[Iterator[Scalar]]) -> Logged:
    """Of several logs with one name, the first counts. A damaged log is left out."""
    found: dict[str, NDArray[np.float64]] = {}
    for log in logs:
        with contextlib.suppress(NoScoreError, UsageError, OSError):
            found = _columns(log) | found
    names = sorted(name for name in found if name.lower() not in _AXES and not is_clock(name))[:MAX_METRICS]
    # The more metrics, the less is kept of each.
    parts, first = (8, 0) if len(names) <= 50 else (4, 0) if len(names) <= 200 else (4, -1)
    finite = {name: found[name][np.isfinite(found[name])].tolist() for name in names}
    return {
        "metrics": {name: part_means(values, parts)[first:] for name, values in finite.items() if values},
        "not_finite": [name for name in names if not np.isfinite(found[name][-1])],
    }


def _columns(log: Iterator[Scalar]) -> dict[str, NDArray[np.float64]]:
    columns: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    for name, value in log:
        columns[name].append(value if abs(value) < 1e308 else np.nan)
    return {name[:MAX_NAME_LENGTH].encode(errors="replace").decode(): np.array(it) for name, it in columns.items()}


def command_logs(scoring: Scoring, folders: Sequence[Path], output: Callable[[], TextIO]) -> Iterator[Iterator[Scalar]]:
    """The log that holds the score, and then the others in `folders`. `output` opens what the command printed."""
    if scoring.file is None:
        with output() as file:
            text = file.read(MAX_LOG_BYTES + 1)
        yield printed_scalars(text if len(text) <= MAX_LOG_BYTES else "")
    own = find_files(scoring.file, folders) if scoring.file else []
    others = (path.resolve() for folder in folders for path in sorted(folder.rglob("*")) if _is_log(path, folder))
    paths = [path for path in dict.fromkeys([*own, *others]) if path.is_file()]
    for path in (path for path in paths[:MAX_FILES] if path.stat().st_size <= MAX_LOG_BYTES):
        yield _file_scalars(path, scoring if path in own else Scoring())


def _file_scalars(path: Path, scoring: Scoring) -> Iterator[Scalar]:
    yield from text_scalars(path) if scoring.pattern else SCALARS[scoring.format or format_of(path)](path)


def _is_log(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") or part == "wandb" for part in path.relative_to(folder).parts)
    return not (hidden or path.is_symlink()) and _LOG.fullmatch(path.name) is not None
