"""The formats of logs, and which of them a file has."""

from collections.abc import Callable, Iterator
from pathlib import Path

from rlrun.release.scores.logs.csv_logs import csv_scalars, read_csv
from rlrun.release.scores.logs.events import event_scalars, read_events
from rlrun.release.scores.logs.json_logs import json_scalars, read_json
from rlrun.release.scores.logs.npz import npz_scalars, read_npz
from rlrun.release.scores.logs.series import NoScoreError, Scalar, Series
from rlrun.release.scores.scoring import Scoring

FORMATS: dict[str, Callable[[Path, Scoring], Series]] = {
    "jsonl": read_json,
    "csv": read_csv,
    "tensorboard": read_events,
    "npz": read_npz,
}
SCALARS: dict[str, Callable[[Path], Iterator[Scalar]]] = {  # every number in a file, in the order of writing
    "jsonl": json_scalars,
    "csv": csv_scalars,
    "tensorboard": event_scalars,
    "npz": npz_scalars,
}
_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv", ".npz": "npz"}


def format_of(path: Path) -> str:
    if path.is_dir() or "tfevents" in path.name:
        return "tensorboard"
    if path.name == "progress.txt":  # Spinning Up's table
        return "csv"
    if path.suffix.lower() not in _BY_SUFFIX:
        raise NoScoreError(
            f"Cannot tell the format of {path.name}. Set score.format to one of {', '.join(FORMATS)}, "
            "or give a score.pattern."
        )
    return _BY_SUFFIX[path.suffix.lower()]
