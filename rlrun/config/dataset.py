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
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets").absolute()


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


def recorded_env(dataset_id: str) -> dict[str, Any] | None:
    """The keys of `env` that a dataset on this machine was recorded with. None if it does not say."""
    try:
        metadata = json.loads((minari_folder(dataset_id) / "data/metadata.json").read_bytes())
        if OWN_KEY in metadata:
            return dict(metadata[OWN_KEY]["env"])
        return _from_spec(json.loads(metadata["env_spec"]))
    except (UsageError, OSError, ValueError, KeyError, TypeError):  # opening the dataset says what is wrong with it
        return None


def _from_spec(spec: dict[str, Any]) -> dict[str, Any]:
    module = str(spec["entry_point"]).partition(":")[0]
    needs_import = module.partition(".")[0] not in ("gymnasium", "ale_py", "__main__")
    wrappers = spec.get("additional_wrappers") or ()
    return {
        "id": f"{module}:{spec['id']}" if needs_import else spec["id"],
        "kwargs": {name: value for name, value in (spec.get("kwargs") or {}).items() if name != "render_mode"},
        "max_episode_steps": spec.get("max_episode_steps"),
        "transforms": [{"wrapper": each["entry_point"], **(each["kwargs"] or {})} for each in wrappers],
    }
