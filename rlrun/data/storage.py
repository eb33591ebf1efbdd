"""Where a replay buffer keeps its rows: in tensors, in a memory-mapped file, or in a list."""

import mmap
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from tensordict import NestedKey, TensorDict, TensorDictBase
from torch import Tensor

from rlrun.errors import UsageError
from rlrun.host import CPU, upload, writable
from rlrun.runs.memory import memory_limit

Purpose = Literal["replay buffer", "dataset"]
_GROUPS = {"replay buffer": "algo", "dataset": "dataset"}  # where its settings are
_UNLOAD_BYTES = 2**23


def _entries(rows: TensorDictBase) -> dict[NestedKey, Any]:
    return dict(rows.items(include_nested=True, leaves_only=True))


def bytes_per_row(rows: TensorDictBase) -> int:
    return sum(column[0].nbytes for column in _entries(rows).values())


def require_room(size: float, room: float, place: str, purpose: Purpose = "replay buffer") -> None:
    if size > room:
        smaller = "Make it smaller (algo.buffer_size), or keep" if purpose == "replay buffer" else "Keep"
        raise UsageError(
            f"The {purpose} needs {size / 1e9:,.1f} GB, and {place} has {room / 1e9:,.1f} GB. "
            f"{smaller} it on disk ({_GROUPS[purpose]}.storage=memmap; in Python, MemmapStorage)."
        )


class Storage(ABC):
    """Holds the last `capacity` rows. The n-th row ever written is at index n % capacity."""

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise UsageError(f"A storage's capacity should be at least 1, not {capacity}.")
        self.capacity = capacity
        self.written = 0
        self.reserved_bytes = 0

    def __len__(self) -> int:
        return min(self.written, self.capacity)

    def extend(self, rows: Any) -> None:
        """Append along the first axis of `rows`."""
        count = len(rows)
        while count > (room := self.capacity - self.written % self.capacity):  # slicing is slow, so only to wrap
            self.put(self.capacity - room, rows[:room])
            rows, count, self.written = rows[room:], count - room, self.written + room
        if count:
            self.put(self.capacity - room, rows)
            self.written += count

    def feeder(self, source: TensorDictBase) -> Callable[[], None]:
        """A function that appends what `source`, a TensorDict that its owner refills, holds by then."""
        return lambda: self.extend(source.to(CPU))

    @abstractmethod
    def reserve(self, example: TensorDictBase) -> None:
        """Get ready for rows like these, or refuse if they cannot fit. Until it is written, row 0 is the example's."""

    @abstractmethod
    def put(self, start: int, rows: Any) -> None:
        """Copy `rows` to the indices from `start` on."""

    @abstractmethod
    def __getitem__(self, index: Tensor) -> Any:
        """The rows at `index`, in its shape."""

    @abstractmethod
    def column(self, key: NestedKey, index: Tensor) -> Tensor:
        """One entry of the rows at `index`."""


class TensorStorage(Storage):
    """One tensor for each entry. On a CPU, memory is taken from the system only as rows are written."""

    def __init__(self, capacity: int, device: torch.device | str = CPU, *, purpose: Purpose = "replay buffer") -> None:
        super().__init__(capacity)
        self.device, self.purpose = torch.device(device), purpose
        self.columns: dict[NestedKey, Tensor] = {}

    def reserve(self, example: TensorDictBase) -> None:
        self.reserved_bytes = bytes_per_row(example) * self.capacity
        self._check_room(self.reserved_bytes)
        for key, column in _entries(example).items():
            self.columns[key] = self._empty((self.capacity, *column.shape[1:]), column.dtype)
            self.columns[key][0] = column[0].detach()

    def _check_room(self, size: int) -> None:
        if self.device.type == "cuda":
            require_room(size, torch.cuda.mem_get_info(self.device)[0], "the GPU", self.purpose)
        else:
            require_room(size, memory_limit(), "this machine or job", self.purpose)

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def put(self, start: int, rows: TensorDictBase) -> None:
        if not isinstance(rows, TensorDictBase):
            raise UsageError(f"{type(self).__name__} holds TensorDicts. For other objects, use ListStorage.")
        if not self.columns:
            self.reserve(rows)
        incoming = _entries(rows)
        found, expected = ({key: tuple(c.shape[1:]) for key, c in each.items()} for each in (incoming, self.columns))
        if found != expected:
            raise UsageError(f"These rows have the entries {found}, and the stored ones have {expected}.")
        for key, column in incoming.items():
            self.columns[key][start : start + len(column)] = column.detach()

    def feeder(self, source: TensorDictBase) -> Callable[[], None]:
        pairs = [(writable(self.columns[key]), writable(column)) for key, column in _entries(source).items()]
        count, capacity, device = len(source), self.capacity, self.device

        def feed() -> None:
            start = self.written % capacity
            room = capacity - start
            for stored, incoming in pairs:
                rows = upload(incoming, device)
                if count <= room:
                    stored[start : start + count] = rows
                else:
                    stored[start:], stored[: count - room] = rows[:room], rows[room:]
            self.written += count

        return feed

    def __getitem__(self, index: Tensor) -> TensorDict:
        index = index.to(self.device)
        return TensorDict({key: self.column(key, index) for key in self.columns}, index.shape, self.device)

    def column(self, key: NestedKey, index: Tensor) -> Tensor:
        column = self.columns[key]
        if index.ndim == 1:
            return column.index_select(0, index)
        return column.index_select(0, index.flatten()).view(*index.shape, *column.shape[1:])


class MemmapStorage(TensorStorage):
    """Tensors in files under `folder`, by default the temporary one. The files have no names, so none is left."""

    def __init__(self, capacity: int, folder: Path | str | None = None, *, purpose: Purpose = "replay buffer") -> None:
        super().__init__(capacity, purpose=purpose)
        self.folder = Path(folder or tempfile.gettempdir()).expanduser()
        self._maps: list[mmap.mmap] = []
        self._loaded = 0

    def unload_after(self, written_bytes: int) -> None:
        """Count bytes just written, and now and then leave all pages to the files, so that filling takes no memory."""
        self._loaded += written_bytes
        if self._loaded >= _UNLOAD_BYTES:
            self._loaded = 0
            for memory in self._maps:
                memory.madvise(mmap.MADV_DONTNEED)

    def _check_room(self, size: int) -> None:
        key = f"{_GROUPS[self.purpose]}.storage_dir"
        if not self.folder.is_dir():
            raise UsageError(f"The folder for the {self.purpose}, {self.folder}, does not exist ({key}).")
        disk = os.statvfs(self.folder)
        if size > (free := disk.f_bavail * disk.f_frsize):
            raise UsageError(
                f"The {self.purpose} needs {size / 1e9:,.1f} GB, and {self.folder} has {free / 1e9:,.1f} GB free. "
                f"Make it smaller, or choose another folder ({key})."
            )

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        size = torch.Size(shape).numel() * dtype.itemsize
        if not size:
            return torch.empty(shape, dtype=dtype)
        try:
            with tempfile.TemporaryFile(dir=self.folder) as file:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # otherwise a disk that fills up later kills the process
                    os.posix_fallocate(file.fileno(), 0, size)
                memory = mmap.mmap(file.fileno(), size)
        except OSError as error:
            raise UsageError(f"Cannot keep the {self.purpose} in {self.folder}: {error.strerror}.") from None
        memory.madvise(mmap.MADV_RANDOM)
        self._maps.append(memory)
        return torch.frombuffer(memory, dtype=dtype).view(shape)


class ListStorage(Storage):
    """A Python object for each row: far slower, but rows may differ in shape, or be anything at all."""

    _OVERHEAD = 700  # bytes for each tensor in a row

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self._items: list[Any] = []

    def reserve(self, example: TensorDictBase) -> None:
        self.reserved_bytes = (bytes_per_row(example) + self._OVERHEAD * len(_entries(example))) * self.capacity
        require_room(self.reserved_bytes, memory_limit(), "this machine or job")
        self.put(0, example[:1].to(CPU))

    def put(self, start: int, rows: Sequence[Any]) -> None:
        if isinstance(rows, TensorDictBase | Tensor):  # one copy, of which each row is a view
            items: list[Any] = list(rows.clone().unbind(0))
        else:
            items = [row.clone() if isinstance(row, TensorDictBase | Tensor) else row for row in rows]
        self._items[start : start + len(items)] = items

    def __getitem__(self, index: Tensor) -> Any:
        """TensorDicts are stacked, lazily if they differ. Anything else comes as a flat list."""
        items = [self._items[position] for position in (index if index.ndim == 1 else index.flatten()).tolist()]
        if not all(isinstance(item, TensorDictBase) for item in items):
            return items
        stacked = TensorDict.maybe_dense_stack(items)
        return stacked if index.ndim == 1 else stacked.unflatten(0, index.shape)

    def column(self, key: NestedKey, index: Tensor) -> Tensor:
        values = torch.stack([self._items[position].get(key) for position in index.flatten().tolist()])
        return values.view(*index.shape, *values.shape[1:])
