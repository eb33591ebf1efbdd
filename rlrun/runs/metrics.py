"""The metric names that every algorithm shares, and the `metrics.jsonl` file that holds them."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from rlrun.runs.files import DamagedError

Row = dict[str, float]

FRAMES = "frames"
UPDATES = "updates"
AXES = (FRAMES, UPDATES)
TRAIN_RETURN = "train/return"
TRAIN_LENGTH = "train/length"
TRAIN_EPISODES = "train/episodes"
TRAIN_SUCCESS = "train/success_rate"
EVAL_SUCCESS = "eval/success_rate"
EVAL_RETURN = "eval/return"
EVAL_RETURN_STD = "eval/return_std"
EVAL_LENGTH = "eval/length"
TIME_TRAIN = "time/train"
TIME_TOTAL = "time/total"
TIME_FPS = "time/fps"
TIME_UPS = "time/updates_per_second"  # offline, where no frames are taken
TIME_PREFIX = "time/"

MAX_CURVE_POINTS = 100_000
MAX_ROW_BYTES = 16_000_000


def without_time(row: Row) -> Row:
    """The part of a row that two identical runs agree on."""
    return {name: value for name, value in row.items() if not name.startswith(TIME_PREFIX)}


def position(row: Row) -> float:
    """Where a row is in its run's budget."""
    return row.get(FRAMES) or row.get(UPDATES, 0)


def evaluations(path: Path, most: int = MAX_CURVE_POINTS) -> list[tuple[float, float]]:
    """Each evaluation's position and return. Of more than `most`, an evenly spaced part with both ends."""
    curve: list[tuple[float, float]] = []
    stride, last = 1, None
    for count, row in enumerate(row for row in iter_rows(path) if EVAL_RETURN in row):
        if len(curve) == most:
            curve, stride = curve[::2], 2 * stride
        last = (position(row), row[EVAL_RETURN])
        if count % stride == 0:
            curve.append(last)
    return curve if last is None or curve[-1] is last else [*curve, last]


def iter_rows(path: Path) -> Iterator[Row]:
    """Every whole row, one at a time. A last line that is still being written, or was cut off, is left out."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while (line := file.readline(MAX_ROW_BYTES)).endswith(b"\n"):
            yield json.loads(line)
        if len(line) == MAX_ROW_BYTES:
            raise ValueError(f"A line of {path.name} has over {MAX_ROW_BYTES:,} bytes.")


def read_rows(path: Path) -> list[Row]:
    try:
        return list(iter_rows(path))
    except ValueError as error:
        raise DamagedError(f"{path} is damaged: {error}.") from None


def last_row(path: Path) -> Row | None:
    """The last whole row, read from the file's end."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 16_384))
            return json.loads(file.read().split(b"\n")[-2])
    except (OSError, IndexError, ValueError):
        return None


class MetricsWriter:
    """Appends rows after the file's first `size` bytes, dropping what a stopped run wrote after its checkpoint."""

    def __init__(self, path: Path, size: int = 0) -> None:
        self._file = path.open("ab")
        self._file.truncate(size)
        self.size = size

    def append(self, row: Row) -> None:
        self.size += self._file.write(json.dumps(row, allow_nan=False).encode() + b"\n")
        self._file.flush()

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
