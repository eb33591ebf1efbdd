"""A preallocated store of rows that overwrites its oldest."""

import torch
from tensordict import TensorDict

from rlrun.data.host import upload, writable


class Ring:
    """Holds the last `capacity` rows that were in `source`, a TensorDict on the CPU that its owner refills.

    On a CPU, memory is taken from the system only as rows are written.
    """

    def __init__(self, source: TensorDict, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.written = 0  # rows ever appended
        self._device = device
        self._count = source.numel()
        incoming = source.view(-1)
        self.rows: TensorDict = incoming.apply(
            lambda column: torch.empty(capacity, *column.shape[1:], dtype=column.dtype, device=device),
            batch_size=[capacity],
            device=device,
        )
        self.rows[: self._count] = incoming  # a dry run of an update reads these
        self._columns = [(writable(self.rows[key]), column.numpy()) for key, column in incoming.items(True, True)]

    @property
    def size(self) -> int:
        return min(self.written, self.capacity)

    def append(self) -> None:
        """Copy in what `source` holds now."""
        start, count = self.written % self.capacity, self._count
        room = self.capacity - start
        for stored, incoming in self._columns:
            rows = upload(incoming, self._device)
            if count <= room:
                stored[start : start + count] = rows
            else:
                stored[start:], stored[: count - room] = rows[:room], rows[room:]
        self.written += count
