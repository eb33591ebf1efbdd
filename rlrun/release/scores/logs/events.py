"""TensorBoard's event files, a record at a time."""

import contextlib
import importlib.util
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlrun.errors import unknown
from rlrun.release.scores.logs.series import NoScoreError, Scalar, Series, several_matches, to_number
from rlrun.release.scores.scoring import NO_STEP, Scoring

MAX_RECORD_BYTES = 16_000_000  # a larger one holds a video or a graph, and is skipped


def read_events(folder: Path, scoring: Scoring) -> Series:
    _require_tensorboard()
    paths = sorted(path for path in folder.rglob("*tfevents*") if path.is_file())  # the names start with the time
    series, runs = Series("the TensorBoard events"), set()
    for path in paths:
        for step, item in _summary_values(path, scoring.key):
            if item.tag == scoring.key:
                series.add(None if scoring.step == NO_STEP else step, _scalar(item, path))
                runs.add(path.parent)
    if len(runs) > 1:
        raise several_matches(scoring, [str(run.relative_to(folder.parent)) for run in runs])
    if not runs and (tags := {item.tag for path in paths for _, item in _summary_values(path)}):
        raise NoScoreError(f"{folder.name}: {unknown('tag', scoring.key, tags)}")
    return series


def event_scalars(path: Path) -> Iterator[Scalar]:
    _require_tensorboard()
    for _, item in _summary_values(path):
        with contextlib.suppress(NoScoreError):  # text, an image or a histogram
            yield item.tag, _scalar(item, path)


def _require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise NoScoreError("Reading TensorBoard events needs a package. Install it with `pip install tensorboard`.")


def _scalar(item: Any, path: Path) -> float:
    if item.HasField("simple_value"):
        return float(item.simple_value)
    from tensorboard.util.tensor_util import make_ndarray

    try:
        return to_number(make_ndarray(item.tensor).item(), path.name)
    except (TypeError, ValueError, struct.error):
        raise NoScoreError(f"{path.name} holds no readable scalar for {item.tag!r}.") from None


def _summary_values(path: Path, containing: str = "") -> Iterator[tuple[int, Any]]:
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    wanted = containing.encode()
    try:
        for event in (Event.FromString(record) for record in _records(path) if wanted in record):
            yield from ((event.step, item) for item in event.summary.value)
    except DecodeError:
        raise NoScoreError(f"{path.name} is damaged, or is no file of TensorBoard events.") from None


def _records(path: Path) -> Iterator[bytes]:
    """Each record is a length (8 bytes), a checksum (4), the event, and another checksum (4)."""
    left = path.stat().st_size
    with path.open("rb") as file:
        while left:
            length = int.from_bytes(file.read(12)[:8], "little")
            if (left := left - length - 16) < 0:
                raise NoScoreError(f"{path.name} was cut off. Close the SummaryWriter before the script ends.")
            if length > MAX_RECORD_BYTES:
                file.seek(length + 4, os.SEEK_CUR)
            else:
                yield file.read(length + 4)[:-4]
