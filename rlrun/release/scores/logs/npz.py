"""NumPy's NPZ files, such as Stable-Baselines3's `evaluations.npz`."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.errors import unknown
from rlrun.release.scores.logs.series import NoScoreError, Scalar, Series, to_step
from rlrun.release.scores.scoring import MAX_VALUES, Scoring

_UNREADABLE = (ValueError, TypeError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_npz(path: Path, scoring: Scoring) -> Series:
    series = Series(path.name)
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if scoring.key not in names:
                raise NoScoreError(f"{path.name}: {unknown('array', scoring.key, names)}")
            values = np.atleast_1d(_array(archive, scoring.key, path)).astype(float, order="C")
            step, run = series.choose_columns(scoring, names, path.name)
            steps, runs = (_array(archive, name, path).reshape(-1) if name else None for name in (step, run))
    except _UNREADABLE as error:
        raise NoScoreError(f"{path.name} is not an NPZ file of numbers: {str(error).rstrip('.')}.") from None
    if steps is not None and len(steps) != len(values):
        if series.counts_steps:
            raise NoScoreError(f"{path.name} has {len(values)} rows of {scoring.key}, and {len(steps)} of {step}.")
        steps = None
    labelled = runs is not None and len(runs) == len(values)
    # A row holds the episodes of one evaluation.
    for row, mean in enumerate(values.reshape(len(values), -1).mean(1) if values.size else ()):
        at = None if steps is None else to_step(steps[row], path.name)
        series.add(at, mean, runs[row] if runs is not None and labelled else None)
    return series


def npz_scalars(path: Path) -> Iterator[Scalar]:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for name in (name.removesuffix(".npy") for name in archive.namelist()):
            with contextlib.suppress(NoScoreError, *_UNREADABLE):
                values = np.atleast_1d(_array(archive, name, path)).astype(float)
                yield from ((name, mean) for mean in (values.reshape(len(values), -1).mean(1) if values.size else ()))


def _array(archive: zipfile.ZipFile, name: str, path: Path) -> NDArray[Any]:
    member = archive.getinfo(f"{name}.npy")
    if member.file_size <= 8 * MAX_VALUES + 1024:  # unpacked, with its header
        with archive.open(member) as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        if array.size <= MAX_VALUES:
            return array
    raise NoScoreError(f"{path.name}: {name} has over {MAX_VALUES:,} numbers, which is the limit.")
