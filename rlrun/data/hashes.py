"""Turn chosen entries of a TensorDict into codes: rows of bytes that are equal if, and only if, the keys count as one.

A code depends on nothing but the key and the hash's settings, so it is the same in every process.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import NestedKey, TensorDictBase, unravel_key

from rlrun.errors import UsageError

Codes = NDArray[np.uint8]  # [rows, bytes]


class Hash(ABC):
    @abstractmethod
    def code(self, column: NDArray[Any]) -> Codes:
        """Of one entry, [rows, values]."""


def _bytes(column: NDArray[Any]) -> Codes:
    return np.ascontiguousarray(column).view(np.uint8)


@dataclass(frozen=True)
class ExactHash(Hash):
    """The values' own bytes. 0.0 and -0.0 are one key, and so are all NaNs."""

    def code(self, column: NDArray[Any]) -> Codes:
        if column.dtype.kind == "f":
            column = column + column.dtype.type(0)
            column[np.isnan(column)] = np.nan
        return _bytes(column)


@dataclass(frozen=True)
class BitsHash(Hash):
    """One bit for each value, set if it is not zero."""

    def code(self, column: NDArray[Any]) -> Codes:
        return np.packbits(column != 0, axis=1)


@dataclass(frozen=True)
class ProjectionHash(Hash):
    """Floats are projected on random lines, each cut into cells of `width`. Other entries are kept exact.

    Two states at a small distance d get different codes with a chance of about 0.8 * `projections` * d / `width`.
    """

    width: float = 0.1
    projections: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.width < np.inf and self.projections > 0):
            raise UsageError("A ProjectionHash's width and projections should each be above 0.")

    def code(self, column: NDArray[Any]) -> Codes:
        if column.dtype.kind != "f":
            return _bytes(column)
        if not np.isfinite(column).all():
            raise UsageError("A ProjectionHash cannot place a key that holds NaN or infinity.")
        lines, offsets = _lines(self.seed, column.shape[1], self.projections)
        return _bytes(np.floor(column.astype(np.float64) @ lines / self.width + offsets) + 0.0)


@functools.lru_cache(maxsize=32)
def _lines(seed: int, size: int, count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    rng = np.random.RandomState(seed)  # the one generator whose numbers NumPy promises never to change
    return rng.standard_normal((size, count)), rng.uniform(size=count)


HASHES: dict[str, type[Hash]] = {cls.__name__: cls for cls in (ExactHash, BitsHash, ProjectionHash)}


class Coder:
    """Codes the entries `keys`. The first ones that it is told to `learn` fix their shapes and dtypes."""

    def __init__(self, keys: Sequence[NestedKey] | str, hash: Hash) -> None:
        self.keys = [unravel_key(key) for key in ([keys] if isinstance(keys, str) else keys)]
        if not self.keys:
            raise UsageError("Name at least one entry to hash.")
        self.hash = hash
        self.layout: list[str] | None = None

    def __call__(self, rows: TensorDictBase, learn: bool = False) -> Codes:
        if not isinstance(rows, TensorDictBase):
            raise UsageError(f"A key should be a TensorDict, not a {type(rows).__name__}.")
        count, codes, layout = rows.batch_size.numel(), [], []
        for key in self.keys:
            if not isinstance(entry := rows.get(key, None), torch.Tensor):
                raise UsageError(f"There is no tensor under {key!r}. There are {list(rows.keys(True, True))}.")
            shape = entry.shape[rows.ndim :]
            # Bits are the same whatever holds them.
            layout.append(f"{key}: {list(shape)}" + f" {entry.dtype}" * (not isinstance(self.hash, BitsHash)))
            entry = entry.detach().cpu().reshape(count, shape.numel())
            entry = torch.view_as_real(entry).flatten(1) if entry.is_complex() else entry
            codes.append(self.hash.code((entry.float() if entry.dtype == torch.bfloat16 else entry).numpy()))
        if self.layout not in (None, layout):
            raise UsageError(f"These keys are {layout}, and the stored ones are {self.layout}. Check the batch size.")
        self.layout = layout if learn else self.layout
        return codes[0] if len(codes) == 1 else np.concatenate(codes, 1)


def as_bytes(codes: Codes) -> list[bytes]:
    return np.ascontiguousarray(codes).view(f"V{codes.shape[1]}").ravel().tolist()
