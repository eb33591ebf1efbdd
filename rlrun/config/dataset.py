"""Which dataset a run learns from, where it lies, and what it says of the environment that it was recorded in."""

import atexit
import functools
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Literal

from rlrun.config.checking import settings
from rlrun.errors import UsageError

OWN_KEY = "rlrun"  # in the metadata of a dataset that rlrun wrote
BUILT_IN = "rlrun/"  # the namespace of the datasets that are made on demand; an `env` name follows
ROOT_VARIABLE = "MINARI_DATASETS_PATH"
FILE_SUFFIXES = (".hdf5", ".h5", ".hdf")
_MINARI_ID = re.compile(r"([-\w]{2,}/([-\w]+/)*)?[-\w]+-v\d+")


@settings
class DatasetSettings:
    id: str | None = None
    hash: str | None = None
    storage: Literal["auto", "tensor", "memmap"] = "auto"
    storage_dir: str | None = None


def is_file_name(name: str) -> bool:
    return name.lower().endswith(FILE_SUFFIXES)


def minari_root() -> Path:
    return Path(os.environ.get(ROOT_VARIABLE) or Path.home() / ".minari/datasets").absolute()


def minari_folder(dataset_id: str) -> Path:
    if not _MINARI_ID.fullmatch(dataset_id):
        raise UsageError(f"{dataset_id!r} is not a Minari id. Write it as name-v0 or namespace/name-v0.")
    folder = minari_root() / dataset_id
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))  # noqa: PTH110
    usable = nearest == folder or (nearest.is_dir() and os.access(nearest, os.W_OK))
    return folder if usable or not dataset_id.startswith(BUILT_IN) else Path(_stand_in().name) / dataset_id


@functools.cache
def _stand_in() -> "tempfile.TemporaryDirectory[str]":
    """With a read-only home, each process makes the built-in datasets anew."""
    folder = tempfile.TemporaryDirectory(prefix="rlrun-datasets-")
    atexit.register(folder.cleanup)
    return folder


def recorded_env(dataset_id: str, to_replay: bool = False) -> dict[str, Any] | None:
    """The keys of `env` that a dataset on this machine was recorded with. None if it does not say.

    Minari may name a second environment to evaluate in, which is meant unless it is `to_replay` the episodes.
    """
    try:
        metadata = json.loads((minari_folder(dataset_id) / "data/metadata.json").read_bytes())
        if OWN_KEY in metadata:
            return dict(metadata[OWN_KEY]["env"])
        spec = json.loads((not to_replay and metadata.get("eval_env_spec")) or metadata["env_spec"])
        kwargs, wrappers = spec.get("kwargs") or {}, spec.get("additional_wrappers")
        if not (wrappers and kwargs.get("render_mode") == "rgb_array"):  # a wrapper may observe frames
            kwargs.pop("render_mode", None)
        limit = spec.get("max_episode_steps")
        found = {"id": str(spec["id"]), "max_episode_steps": limit and int(limit)}
        return found | {"spec": json.dumps(spec | {"kwargs": kwargs, "max_episode_steps": found["max_episode_steps"]})}
    except (UsageError, OSError, ValueError, KeyError, TypeError, AttributeError):
        return None  # opening the dataset says what is wrong with it


def same_env(one: str, other: str) -> bool:
    """Whether two ids are one, whatever module each imports first."""
    return one.rpartition(":")[2] == other.rpartition(":")[2]
