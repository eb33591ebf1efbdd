"""Read and write Minari's datasets. One that is being written is hidden until it is whole."""

import dataclasses
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import NAMESPACE_METADATA_FILENAME

from rlrun.config.dataset import OWN_KEY, ROOT_VARIABLE, minari_folder
from rlrun.datasets.episodes import Dataset, Episode
from rlrun.digest import digest
from rlrun.envs.simulator import Native
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.files import write_text
from rlrun.runs.locks import exclusive

FORMAT = 1  # of what rlrun adds to the metadata
_EPISODES_PER_OPENING = 256  # HDF5's caches grow for as long as a file is open


class MinariDataset(Dataset):
    def __init__(self, dataset_id: str) -> None:
        self.id, self.path = dataset_id, minari_folder(dataset_id)
        try:
            self._storage = minari.MinariDataset(self.path / "data").storage
            metadata = self._storage.metadata
            self.episodes, self.steps = int(metadata["total_episodes"]), int(metadata["total_steps"])
        except Exception as error:  # Minari checks with assertions, and may create the environment
            raise UsageError(f"Cannot open {dataset_id} in {self.path}: {type(error).__name__}: {error}") from error
        self.observation_space, self.action_space = self._storage.observation_space, self._storage.action_space
        self.source = metadata.get(OWN_KEY)

    def _read(self, indices: Sequence[int], infos: bool) -> Iterator[Episode]:
        for start in range(0, len(indices), _EPISODES_PER_OPENING):
            chosen = indices[start : start + _EPISODES_PER_OPENING]
            seeds = [each.get("seed") for each in self._storage.get_episode_metadata(chosen)]
            for stored, seed in zip(self._storage.get_episodes(chosen), seeds, strict=True):
                yield Episode(
                    observations=stored["observations"],
                    actions=stored["actions"],
                    rewards=np.asarray(stored["rewards"]).reshape(-1),
                    terminated=bool(np.any(stored["terminations"][-1:])),
                    seed=seed,
                    infos=stored["infos"] or {} if infos else {},
                )


def _scratch(dataset_id: str) -> Path:
    """Minari lists no folder whose name begins with a dot."""
    return minari_folder(dataset_id).parents[dataset_id.count("/")] / f".rlrun-{digest(dataset_id.encode())}"


@contextmanager
def sole_writer(dataset_id: str) -> Iterator[None]:
    """Wait for any other process that makes this dataset, and clear up after one that was killed."""
    scratch, target = _scratch(dataset_id), minari_folder(dataset_id)
    lock = ExitStack()
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        lock.enter_context(exclusive(scratch.with_suffix(".lock")))
    except OSError as error:
        raise UsageError(
            f"Cannot write to {scratch.parent}: {error.strerror}. Set {ROOT_VARIABLE} to another folder."
        ) from None

    def clear() -> None:
        if (scratch / "old").exists() and not target.exists():
            (scratch / "old").rename(target)
        shutil.rmtree(scratch, ignore_errors=True)

    try:
        clear()
        yield
    finally:
        clear()
        lock.close()


def write_dataset(
    dataset_id: str, native: Native, episodes: Iterable[Episode], description: str, source: dict[str, Any]
) -> None:
    """Write under `sole_writer`. It replaces a dataset of that id, but only once the new one is whole."""
    scratch, target = _scratch(dataset_id), minari_folder(dataset_id)
    try:
        (fresh := scratch / "new").mkdir(parents=True)
        spaces, spec = (native.observation_space, native.action_space), _portable(native.spec)
        storage = MinariStorage.new(fresh / "data", *spaces, spec, jpeg_encoding=False)  # JPEG changes observations
        own = {"format": FORMAT, **source}
        storage.update_metadata(
            {"dataset_id": dataset_id, "minari_version": minari.__version__, "description": description, OWN_KEY: own}
        )
        for number, episode in enumerate(episodes):
            _append(storage, number, episode)
        storage.update_metadata({"dataset_size": float(storage.get_size())})
        _publish(dataset_id, fresh)
    except OSError as error:
        raise RlrunError(f"Cannot write {dataset_id} in {target.parent}: {error.strerror or error}.") from error


def download_dataset(dataset_id: str) -> None:
    """Call it under `sole_writer`. Minari downloads in place, so it is pointed at a hidden folder meanwhile."""
    hidden = _scratch(dataset_id) / "new"
    with mock.patch.dict(os.environ, {ROOT_VARIABLE: str(hidden)}), redirect_stdout(sys.stderr):
        minari.download_dataset(dataset_id)
    _publish(dataset_id, hidden / dataset_id)


def _publish(dataset_id: str, whole: Path) -> None:
    target = minari_folder(dataset_id)
    target.parent.mkdir(parents=True, exist_ok=True)
    for namespace in target.parents[: dataset_id.count("/")]:
        if not (namespace / NAMESPACE_METADATA_FILENAME).exists():
            write_text(namespace / NAMESPACE_METADATA_FILENAME, "{}")
    if target.exists():
        target.rename(_scratch(dataset_id) / "old")
    whole.rename(target)


def _portable(spec: EnvSpec | None) -> EnvSpec | None:
    """`spec` in a form that JSON can hold, if it has one."""
    if spec is not None and callable(made_by := spec.entry_point):
        name = getattr(made_by, "__qualname__", "")
        importable = getattr(sys.modules.get(made_by.__module__), name, None) is made_by
        spec = dataclasses.replace(spec, entry_point=f"{made_by.__module__}:{name}") if importable else None
    try:
        return spec if spec is not None and spec.to_json() else None
    except (TypeError, ValueError):
        return None


def _append(storage: MinariStorage, number: int, episode: Episode) -> None:
    ended = [False] * (len(episode) - 1) + [True]
    stored = EpisodeBuffer(
        seed=episode.seed,
        observations=episode.observations,
        actions=episode.actions,
        rewards=episode.rewards.tolist(),
        terminations=[last and episode.terminated for last in ended],
        truncations=[last and not episode.terminated for last in ended],
        infos={},
    )
    storage.update_episodes([stored])
    if episode.infos:  # Minari reads compressed arrays, but writes none, and rendered frames shrink fifty times
        with h5py.File(storage.data_path / "main_data.hdf5", "a") as file:
            for name, column in episode.infos.items():
                chunk = (1, *column.shape[1:])
                file.create_dataset(f"episode_{number}/infos/{name}", data=column, chunks=chunk, compression="gzip")
