"""A store whose keys are TensorDicts."""

import dataclasses
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensordict import NestedKey, TensorDict, TensorDictBase, is_leaf_nontensor
from torch import Tensor

from rlrun.data.code_table import CodeTable, Rows, has_repeats
from rlrun.data.hashes import HASHES, Coder, ExactHash, Hash
from rlrun.errors import UsageError
from rlrun.runs.files import replacing

FORMAT = 1
_BARE = ""  # the column of values that are plain tensors
_REQUIRED: Any = object()

Columns = dict[NestedKey, Tensor]


def _columns(values: Any) -> Columns | None:
    """The tensors that `values` consists of, or None if it holds anything else."""
    if isinstance(values, Tensor):
        return {_BARE: values}
    if not isinstance(values, TensorDict):
        return None
    leaves: dict[NestedKey, Any] = dict(values.items(True, True, is_leaf=is_leaf_nontensor))
    return leaves if leaves and all(isinstance(leaf, Tensor) for leaf in leaves.values()) else None


class TensorDictMap:
    """The entries `keys` of a TensorDict, with any batch shape, are hashed to rows of one storage.

    The first values that are set decide what that is. A TensorDict or a tensor with the keys' batch shape is kept in
    tensors. A list, with an object for each key in row-major order, is kept as a list, and may hold anything. If a key
    is repeated in a batch, its last value wins.
    """

    def __init__(self, keys: Sequence[NestedKey] | str, hash: Hash | None = None, *, default: Any = _REQUIRED) -> None:
        """`default` is the one value that `get` gives for a missing key. Without it, that raises KeyError."""
        self._coder, self._table = Coder(keys, hash or ExactHash()), CodeTable()
        self._default = default
        self._tensors: Columns = {}
        self._objects: list[Any] = []

    def __len__(self) -> int:
        return len(self._table)

    def contains(self, keys: TensorDictBase) -> Tensor:
        """A bool for each key, in their batch shape."""
        return torch.from_numpy(self._table.find(self._coder(keys)) >= 0).view(keys.batch_size)

    def __contains__(self, keys: TensorDictBase) -> bool:
        return bool(self.contains(keys).all())

    def set(self, keys: TensorDictBase, values: Any) -> None:
        """If it refuses the keys or the values, nothing has changed."""
        codes, shape = self._coder(keys), keys.batch_size
        columns = None if self._objects else _columns(values)
        incoming = self._checked(columns, values, shape) if columns or self._tensors else _listed(values, shape)
        if not len(codes):
            return
        if not len(self):
            self._coder(keys, learn=True)
        rows = self._table.add(codes)
        if isinstance(incoming, list):
            self._objects += [None] * (len(self) - len(self._objects))
            for row, value in zip(rows.tolist(), incoming, strict=True):
                self._objects[row] = value
        else:
            self._put(rows, incoming)

    __setitem__ = set

    def _checked(self, columns: Columns | None, values: Any, shape: torch.Size) -> Columns:
        if columns is None:
            raise UsageError(f"This map holds tensors, so it cannot take this {type(values).__name__}.")
        if any(column.shape[: len(shape)] != shape for column in columns.values()):
            raise UsageError(f"The keys have the batch shape {list(shape)}, and the values do not.")
        flat = {key: it.detach().reshape(shape.numel(), *it.shape[len(shape) :]) for key, it in columns.items()}
        found, stored = (
            {key: (list(it.shape[1:]), it.dtype) for key, it in each.items()} for each in (flat, self._tensors)
        )
        if stored and found != stored:
            raise UsageError(f"These values are {found}, and the stored ones are {stored}.")
        return flat

    def _put(self, rows: Rows, columns: Columns) -> None:
        last = None
        if has_repeats(rows):  # torch does not say which of several writes to one row wins
            distinct, from_end = np.unique(rows[::-1], return_index=True)
            rows, last = distinct, torch.from_numpy(len(rows) - 1 - from_end)
        for key, column in columns.items():
            stored = self._tensors.get(key, column[:0])
            if len(stored) < len(self):
                self._tensors[key] = stored.new_empty(2 * len(self), *stored.shape[1:])
                self._tensors[key][: len(stored)] = stored
            column = (column if last is None else column[last]).to(stored.device)
            self._tensors[key].index_copy_(0, torch.from_numpy(rows).to(stored.device), column)

    def get(self, keys: TensorDictBase, default: Any = _REQUIRED) -> Any:
        """Tensors come in the keys' batch shape, and objects as a flat list, or alone for a key without a batch."""
        rows, shape = self._table.find(self._coder(keys)), keys.batch_size
        default, missing = self._default if default is _REQUIRED else default, rows < 0
        if missing.any() and default is _REQUIRED:
            place = [int(at) for at in np.unravel_index(missing.argmax(), shape)]
            raise KeyError(f"{missing.sum()} of {len(rows)} keys are missing, the first at {place}.")
        columns = self._tensors or ({} if self._objects else self._like(default))
        if not columns:
            objects = [default if row < 0 else self._objects[row] for row in rows.tolist()]
            return objects if shape else objects[0]
        index, found = torch.from_numpy(np.maximum(rows, 0)), {}
        for key, column in columns.items():
            taken = column.index_select(0, index.to(column.device))
            if missing.any():
                taken[torch.from_numpy(missing)] = _default_of(default, key, column)
            found[key] = taken.view((*shape, *column.shape[1:]))
        return found[_BARE] if _BARE in found else TensorDict(found, shape)

    def __getitem__(self, keys: TensorDictBase) -> Any:
        return self.get(keys)

    @staticmethod
    def _like(default: Any) -> Columns:
        default = torch.tensor(default) if isinstance(default, float) else default
        return {key: column[None] for key, column in (_columns(default) or {}).items()}

    def save(self, path: Path | str) -> None:
        hash, default = self._coder.hash, self._default
        if HASHES.get(type(hash).__name__) is not type(hash):
            raise UsageError(f"Only a map with one of {', '.join(HASHES)} can be saved.")
        nested = isinstance(default, TensorDict) and _columns(default)
        content = {
            "format": FORMAT,
            "keys": self._coder.keys,
            "hash": (type(hash).__name__, dataclasses.asdict(hash)),  # type: ignore[call-overload]
            "layout": self._coder.layout,
            "codes": torch.from_numpy(self._table.codes().copy()),
            "tensors": {key: column[: len(self)].clone() for key, column in self._tensors.items()},
            "objects": self._objects,
        }
        if default is not _REQUIRED:
            content |= {"default_columns": nested} if nested else {"default": default}
        with replacing(Path(path)) as partial:
            torch.save(content, partial)

    @classmethod
    def load(cls, path: Path | str, *, allow_pickle: bool = False) -> "TensorDictMap":
        """Objects other than tensors, numbers, text and their containers need `allow_pickle`, which can run code."""
        try:
            content = torch.load(path, map_location="cpu", weights_only=not allow_pickle)
            version = int(content["format"])
        except pickle.UnpicklingError:
            raise UsageError(f"{path} is damaged, or holds objects that need allow_pickle=True.") from None
        except (OSError, RuntimeError, EOFError, KeyError, TypeError, IndexError) as error:
            raise UsageError(f"Cannot read a map from {path}: {error}") from None
        if version > FORMAT:
            raise UsageError(f"{path} has format {version}, and this rlrun reads up to {FORMAT}. Upgrade.")
        name, settings = content["hash"]
        default = content.get("default", _REQUIRED)
        default = TensorDict(content["default_columns"]) if "default_columns" in content else default
        loaded = cls(content["keys"], HASHES[name](**settings), default=default)
        loaded._coder.layout, loaded._tensors, loaded._objects = (
            content[it] for it in ("layout", "tensors", "objects")
        )
        loaded._table.add(content["codes"].numpy())
        return loaded


def _listed(values: Any, shape: torch.Size) -> list[Any]:
    if isinstance(values, TensorDictBase | Tensor) and values.shape[: len(shape)] == shape:
        rows = values.unbind(0) if len(shape) == 1 else [values[at] for at in np.ndindex(*shape)] if shape else [values]
        return [row.clone() for row in rows]
    if not shape:
        return [values]
    if not isinstance(values, list | tuple) or len(values) != shape.numel():
        raise UsageError(f"Give a TensorDict or tensor of the batch shape {list(shape)}, or a list of {shape.numel()}.")
    return list(values)


def _default_of(default: Any, key: NestedKey, column: Tensor) -> Tensor:
    try:
        value = default.get(key) if isinstance(default, TensorDictBase) else default
        cast = (given := torch.as_tensor(value, device=column.device)).to(column.dtype)
        if not (column.is_floating_point() or column.is_complex() or (cast == given).all()):
            raise ValueError
        return cast.expand(column.shape[1:])
    except (TypeError, RuntimeError, ValueError):
        raise UsageError(
            f"The default does not fit the stored {key or 'values'}: {list(column.shape[1:])} of {column.dtype}."
        ) from None
