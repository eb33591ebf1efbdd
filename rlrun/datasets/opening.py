"""Open the dataset that a name stands for, after making or downloading it if need be."""

import contextlib
import logging
import shutil
import sys
from pathlib import Path

import minari

from rlrun.config.dataset import BUILT_IN, is_file_name, minari_folder, minari_root
from rlrun.datasets import builtin
from rlrun.datasets.d4rl_format import D4RLDataset
from rlrun.datasets.episodes import Dataset
from rlrun.datasets.minari_format import MinariDataset, sole_writer
from rlrun.errors import UsageError, install_line, unknown

log = logging.getLogger(__name__)


def open_dataset(name: str | Path) -> Dataset:
    """`name` is a Minari id, or the path of an HDF5 file in D4RL's layout."""
    dataset: Dataset
    if is_file_name(name := str(name)):
        dataset = D4RLDataset(Path(name).expanduser())
    else:
        _obtain(name)
        dataset = MinariDataset(name)
    if not (dataset.episodes and dataset.steps):
        raise UsageError(f"{name} is empty: it has no episodes.")
    return dataset


def _obtain(dataset_id: str) -> None:
    folder = minari_folder(dataset_id)
    unfinished = folder.with_name(f".{folder.name}.downloading")  # Minari downloads in place
    if folder.exists() and not unfinished.exists():
        return
    if dataset_id.startswith(BUILT_IN) and dataset_id not in builtin.RECIPES:
        raise UsageError(
            f"There is no built-in dataset {dataset_id}. There are {', '.join(builtin.RECIPES)}. For another "
            "environment, set dataset.id to a Minari id or a D4RL file, or make one with `rlrun dataset collect`."
        )
    with sole_writer(dataset_id):
        if unfinished.exists():
            shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():  # another process was first
            return
        if dataset_id in builtin.RECIPES:
            log.info("Making the dataset %s in %s", dataset_id, folder)
            builtin.make_builtin(dataset_id)
        else:
            _download(dataset_id, folder, unfinished)


def _download(dataset_id: str, folder: Path, unfinished: Path) -> None:
    log.info("%s is not on this machine. Asking Minari to download it.", dataset_id)
    made = [parent for parent in folder.parents if not parent.exists()]
    folder.parent.mkdir(parents=True, exist_ok=True)
    unfinished.touch()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            minari.download_dataset(dataset_id)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if not isinstance(error, Exception):
            raise
        local = minari.list_local_datasets()
        nearest = str(unknown("id", dataset_id, local)).partition(". ")[2]
        hint = f" {nearest}" if nearest.startswith("Did") else ""
        if isinstance(error, ImportError):
            hint += f" It needs the 'offline' extra: {install_line('offline')}"
        cause = f"{type(error).__name__}: {(str(error).splitlines() or [''])[0][:200]}"
        raise UsageError(
            f"{dataset_id} is not in {minari_root()}, and Minari could not download it ({cause}).{hint}\n"
            "A download needs the network. With none here, download it elsewhere and copy its folder."
        ) from error
    finally:
        unfinished.unlink()
        for parent in made:
            with contextlib.suppress(OSError):
                parent.rmdir()
