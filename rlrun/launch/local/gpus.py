"""Find this machine's GPUs without torch, and share them out."""

import functools
import os
import subprocess
from collections.abc import Mapping


@functools.cache
def _installed() -> list[list[str]]:
    """The index, UUID and model of each GPU."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.split(", ", 2) for line in listing.splitlines() if line.count(", ") >= 2]


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    if given is None:
        return [uuid for _, uuid, _ in _installed()]  # CUDA and nvidia-smi may number them differently
    return [name for name in map(str.strip, given.split(",")) if name and not name.startswith(("-", "NoDevFiles"))]


def gpu_model(gpu: str) -> str | None:
    return next((model for index, uuid, model in _installed() if gpu in (index, uuid)), None)


def pick_gpus(load: Mapping[str, int], wanted: int, runs_per_gpu: int | None) -> list[str] | None:
    """The least used of the GPUs in `load` (runs on each), or None if they are full."""
    picked = sorted(load, key=load.__getitem__)[:wanted]
    return None if runs_per_gpu and any(load[gpu] >= runs_per_gpu for gpu in picked) else picked
