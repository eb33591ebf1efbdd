"""Open the dataset that a name stands for, after making or downloading it if need be."""

import difflib
import logging
from pathlib import Path

from rlrun.config.dataset import BUILT_IN, is_file_name, minari_folder, minari_root
from rlrun.datasets import builtin
from rlrun.datasets.d4rl_format import D4RLDataset
from rlrun.datasets.episodes import Dataset
from rlrun.datasets.minari_format import MinariDataset, download_dataset, sole_writer
from rlrun.errors import UsageError, install_line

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
    if folder.exists():
        return
    if dataset_id.startswith(BUILT_IN) and dataset_id not in builtin.DATASETS:
        raise UsageError(
            f"There is no built-in dataset {dataset_id}. There are {', '.join(builtin.DATASETS)}. For another "
            "environment, set dataset.id to a Minari id or a D4RL file, or make one with `rlrun dataset collect`."
        )
    with sole_writer(dataset_id):
        if folder.exists():  # another process was first
            return
        if dataset_id in builtin.DATASETS:
            log.info("Making the dataset %s in %s", dataset_id, folder)
            builtin.make_builtin(dataset_id)
        else:
            _download(dataset_id)


def _download(dataset_id: str) -> None:
    log.info("%s is not on this machine. Asking Minari to download it.", dataset_id)
    try:
        download_dataset(dataset_id)
    except Exception as error:  # each of its remotes has errors of its own
        root = minari_root()
        local = [path.parent.parent.relative_to(root).as_posix() for path in root.glob("**/data/metadata.json")]
        hint = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(dataset_id, local, 1, 0.8))
        if isinstance(error, ImportError):
            hint += f" It needs the 'offline' extra: {install_line('offline')}"
        cause = f"{type(error).__name__}: {(str(error).splitlines() or [''])[0][:200]}"
        raise UsageError(
            f"{dataset_id} is not in {root}, and Minari could not download it ({cause}).{hint}\n"
            "A download needs the network. With none here, download it elsewhere and copy its folder."
        ) from error
