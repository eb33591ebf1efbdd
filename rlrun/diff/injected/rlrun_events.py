"""Write the events of a recording, which `recording.py` in rlrun's `diff` package reads.

It runs in the script's own Python, which may be 3.9 and has no rlrun. Each environment and each optimiser makes a
*stream* of *events*.
"""

from __future__ import annotations

import functools
import itertools
import json
import multiprocessing
import os
import struct
import time
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # NumPy 1.x and 2.x spell its type differently
Stream = tuple[int, int, int, int]  # see `Stream` in `recording.py`

WEIGHTS, OBSERVATION, ACTION, REWARD, GRADIENT, OPTIMISER_STEP = range(6)
_SAMPLES, _PART_SKETCH = 32, 8

_FOLDER = Path(os.environ["RLRUN_DIFF"])
SETTINGS = json.loads((_FOLDER / "settings.json").read_text())
_numbers = itertools.count()
_followed_bytes: dict[Stream, int] = {}


def _flat(value: Any) -> Array:
    """Without its shape and type, which a refactoring may change. Adding 0 turns -0.0 into 0.0."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple)):
        return np.concatenate([np.zeros(0), *map(_flat, value)])
    if isinstance(value, str):
        value = list(value.encode())
    if hasattr(value, "detach"):
        value = (value.to_dense() if value.is_sparse else value).detach().cpu().double().numpy()
    array = np.asarray(value)
    return np.add(array.ravel(), 0.0, dtype=np.float64) if array.dtype.kind in "biuf" else np.zeros(0)


def _parts(value: Any, stage: int) -> list[Array]:
    """The tensors of an optimiser or the entries of a Dict, whose order and names a refactoring may change."""
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) for part in _parts(value[key], stage)]
    is_several = stage in (WEIGHTS, GRADIENT, OPTIMISER_STEP) and isinstance(value, list)
    return [part for part in map(_flat, value if is_several else [value]) if len(part)]


def _digest(parts: list[Array]) -> int:
    return sum(map(zlib.crc32, parts)) % 2**32


@functools.lru_cache(maxsize=16)
def _signs(size: int) -> Array:
    return np.random.RandomState(0).randint(2, size=size).astype(np.int8) * 2 - 1


def _summary(values: Array) -> Array:
    """Of many values: some of them, and a count sketch, which keeps the distance between two arrays."""
    if len(values) <= 2 * _SAMPLES:
        return values
    starts = np.arange(_SAMPLES) * len(values) // _SAMPLES
    return np.concatenate([values[starts], np.add.reduceat(values * _signs(len(values)), starts)])


@functools.lru_cache(maxsize=16)
def _layout(sizes: tuple[int, ...]) -> tuple[Array, Array]:
    """A sign for each value, and for each part the edges of its sketch's buckets."""
    signs, offsets = _signs(max(sizes)), np.cumsum([0, *sizes[:-1]])
    edges = offsets[:, None] + np.outer(sizes, range(_PART_SKETCH + 1)) // _PART_SKETCH
    return np.concatenate([signs[:size] for size in sizes]), edges


def _table(parts: list[Array], values: Array) -> Array:
    """A row for each of several parts: its size, its norm and a count sketch."""
    if len(parts) < 2:
        return np.zeros((0, 2 + _PART_SKETCH))
    signs, edges = _layout(sizes := tuple(map(len, parts)))
    sums = np.add.reduceat(values * signs, edges[:, :-1].ravel()).reshape(len(parts), -1)
    return np.column_stack(
        [sizes, np.sqrt(np.add.reduceat(np.square(values), edges[:, 0])), sums * (np.diff(edges) > 0)]
    )


@functools.cache
def _files(process: int) -> tuple[int, ...]:
    """Unbuffered, since workers get killed."""
    name, flags = uuid.uuid4().hex, os.O_WRONLY | os.O_CREAT | os.O_APPEND
    return tuple(os.open(_FOLDER / f"{name}.{kind}", flags, 0o666) for kind in ("values", "events"))


def record(stream: Stream, stage: int, value: Any, steps: int = 0, loss: float = 0.0) -> tuple[Array, Array]:
    """Returns all values, and the table of their parts."""
    parts, (values_file, events_file) = _parts(value, stage), _files(os.getpid())
    values: Array = np.concatenate([np.zeros(0), *parts])
    with np.errstate(all="ignore"):
        table, norm = _table(parts, values), np.sqrt(np.square(values).sum())
        summary = np.append(_summary(values), table).astype("<f8").tobytes()
    os.write(values_file, summary)
    start = (os.lseek(values_file, 0, os.SEEK_CUR) - len(summary)) // 8
    event = time.time(), *stream, stage, steps, zlib.crc32(values), _digest(parts), len(table), len(values), start
    os.write(events_file, struct.pack("<d9I2Q2d", *event, norm, loss))
    return values, table


def open_stream(owner: Any, stage: int, value: Any, seed: Any = None) -> None:
    process = zlib.crc32(multiprocessing.current_process().name.encode())
    number, start = next(_numbers), _digest([*_parts(value, stage), _flat(seed)])
    first = owner._rlrun_stream[3] if vars(owner).get("_rlrun_id") == id(owner) else number  # unless it is a copy
    owner._rlrun_stream, owner._rlrun_id = (start, process, number, first), id(owner)
    record(owner._rlrun_stream, stage, value)


def forced(stream: Stream, values: Array) -> Array | None:
    """Keep these values for another run, or return those that another run has kept in their place."""
    name = "-".join(map(str, stream))
    if SETTINGS["keep_in"]:
        with Path(SETTINGS["keep_in"], name).open("ab") as file:
            np.save(file, values)
    if not SETTINGS["follow"]:
        return None
    try:
        with Path(SETTINGS["follow"], SETTINGS["partners"].get(name, name)).open("rb") as file:
            file.seek(_followed_bytes.get(stream, 0))
            kept = np.load(file)
            _followed_bytes[stream] = file.tell()
    except (OSError, EOFError, ValueError):  # the other run has no such stream, or ended here
        return None
    return kept.astype(values.dtype)
