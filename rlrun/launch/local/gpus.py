"""Find this machine's GPUs without torch, and share them out."""

import functools
import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rlrun.launch.jobs.job import Job

DEFAULT_RUNS_PER_GPU = 4  # each has a CUDA context of its own, and they take turns on the GPU


class Placement(NamedTuple):
    visible: Sequence[str] | None  # for CUDA_VISIBLE_DEVICES; None leaves that as it is
    used: Sequence[str]


NO_GPU = Placement([], [])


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


def place(job: Job, load: Mapping[str, int], broken: Collection[str]) -> Placement | None:
    """The least used GPUs for a job, or None while they are full. `load` has the runs on each visible one."""
    if job.device.startswith("cuda:"):  # it counts them itself, so it must see them all
        placement = Placement(visible=None, used=list(load)[int(job.device.removeprefix("cuda:")) :][:1])
    elif job.device == "cpu" or not job.launcher.gpus:
        return NO_GPU
    else:
        picked = sorted(load.keys() - set(broken), key=lambda gpu: (load[gpu], list(load).index(gpu)))
        placement = Placement(picked[: job.launcher.gpus] or None, picked[: job.launcher.gpus])
    return None if any(load[gpu] >= runs_per_gpu(job) for gpu in placement.used) else placement


def runs_per_gpu(job: Job) -> int:
    return job.launcher.runs_per_gpu or DEFAULT_RUNS_PER_GPU
