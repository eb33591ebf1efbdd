"""Stream a dataset's episodes into a storage, and make a replay buffer of one."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict

from rlrun.data.buffer import ReplayBuffer
from rlrun.data.samplers import Sampler
from rlrun.data.storage import MemmapStorage, bytes_per_row
from rlrun.datasets.episodes import Dataset, Episode, leaves
from rlrun.datasets.opening import open_dataset
from rlrun.errors import UsageError


def transitions(episode: Episode, observations: Any, actions: Any) -> TensorDict:
    """An episode's rows under the usual keys, with these nested observations and actions. They share its memory."""
    count = episode.transitions
    last = np.arange(count) == count - 1
    columns: dict[Any, NDArray[Any]] = {
        ("next", "reward"): episode.rewards[:count].astype(np.float32),
        ("next", "terminated"): last & episode.terminated,
        ("next", "truncated"): last & (not episode.terminated),
    }
    for path, column in leaves(observations, ("observation",)):
        columns[path], columns["next", *path] = column[:count], column[1 : count + 1]
    columns |= {path: column[:count] for path, column in leaves(actions, ("action",))}
    for path, column in leaves(episode.infos, ("infos",)):
        if column.ndim and len(column) >= count:
            columns[tuple("/".join(path).split("/"))] = column[:count]
    numeric = {key: torch.from_numpy(column) for key, column in columns.items() if column.dtype.kind in "biuf"}
    return TensorDict(numeric, [count])


def dataset_buffer(
    dataset: Dataset | str | Path,
    sampler: Sampler | None = None,
    *,
    batch_size: int = 256,
    seed: int = 0,
    storage_dir: Path | str | None = None,
) -> ReplayBuffer:
    """Every transition as it was recorded, in a memory-mapped file. Rows also have "episode", and any "infos"."""
    dataset = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    storage = MemmapStorage(dataset.steps, storage_dir)
    buffer = ReplayBuffer(storage, sampler, batch_size=batch_size, seed=seed)
    for number, episode in enumerate(dataset.read(range(dataset.episodes))):
        if episode.transitions:
            rows = transitions(episode, episode.observations, episode.actions)
            buffer.extend(rows.set("episode", torch.full(rows.batch_size, number)))
            storage.unload_after(len(rows) * bytes_per_row(rows))
    if not len(buffer):
        raise UsageError(f"{dataset.id} has no step whose successor is known.")
    return buffer
