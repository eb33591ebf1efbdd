"""The formats of logs, and which of them a file has."""

from collections.abc import Callable
from pathlib import Path

from rlrun.release.scores.logs.csv_logs import read_csv
from rlrun.release.scores.logs.events import read_events
from rlrun.release.scores.logs.json_logs import read_json
from rlrun.release.scores.logs.npz import read_npz
from rlrun.release.scores.logs.series import NoScoreError, Series
from rlrun.release.scores.scoring import Scoring

FORMATS: dict[str, Callable[[Path, Scoring], Series]] = {
    "jsonl": read_json,
    "csv": read_csv,
    "tensorboard": read_events,
    "npz": read_npz,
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
