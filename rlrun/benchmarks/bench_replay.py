import itertools
from collections.abc import Callable

import pytest
import torch

from rlrun.benchmarks.conftest import Kept, Timed
from rlrun.benchmarks.workloads import ADDED_ROWS, BUFFER_ROWS, SAMPLED_ROWS, transitions
from rlrun.data import samplers
from rlrun.data.buffer import ReplayBuffer
from rlrun.data.storage import ListStorage, MemmapStorage, Storage, TensorStorage

_LISTED = 20  # a list is so much slower that it gets this many times fewer rows
STORAGES: dict[str, Callable[[torch.device], Storage]] = {
    "tensor": lambda device: TensorStorage(BUFFER_ROWS, device),
    "memmap": lambda _: MemmapStorage(BUFFER_ROWS),
    "list": lambda _: ListStorage(BUFFER_ROWS // _LISTED),
}
SAMPLERS: dict[str, Callable[[], samplers.Sampler]] = {
    "uniform": samplers.UniformSampler,
    "without_replacement": samplers.WithoutReplacementSampler,
    "prioritized": samplers.PrioritizedSampler,
    "slices": lambda: samplers.SliceSampler(8),
}
pytestmark = [pytest.mark.parametrize("storage", STORAGES), pytest.mark.parametrize("sampler", SAMPLERS)]


def filled(storage: str, sampler: str, device: torch.device) -> ReplayBuffer:
    batch_size = 16 if storage == "list" else SAMPLED_ROWS
    buffer = ReplayBuffer(STORAGES[storage](device), SAMPLERS[sampler](), batch_size=batch_size)
    buffer.extend(transitions(buffer.storage.capacity))
    return buffer


def bench_sample(timed: Timed, kept: Kept, device: torch.device, storage: str, sampler: str) -> None:
    timed(kept(lambda: filled(storage, sampler, device)).sample)


def bench_iterate(timed: Timed, kept: Kept, device: torch.device, storage: str, sampler: str) -> None:
    """Ten batches."""
    buffer = kept(lambda: filled(storage, sampler, device))
    timed(lambda: list(itertools.islice(buffer, 10)))


def bench_populate(timed: Timed, kept: Kept, device: torch.device, storage: str, sampler: str) -> None:
    buffer, rows = kept(lambda: filled(storage, sampler, device)), transitions(ADDED_ROWS)
    rows = rows[: ADDED_ROWS // _LISTED] if storage == "list" else rows
    timed(lambda: buffer.extend(rows))
