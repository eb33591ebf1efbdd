"""Settle `device` and `threads` on the machine where a run starts, and set the process up for it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.runs.provenance import usable_cores
from rlrun.training.agent import Agent

_WORK_PER_THREAD = 2e8  # weights x batch rows; below this, waking a thread costs what it gains
_USES_PER_IMAGE_WEIGHT = 6  # convolutions use theirs many times over
_MAX_THREADS = 8


def choose_device(name: str) -> torch.device:
    count = 0 if name == "cpu" else torch.cuda.device_count() if torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if device.type == "cuda":
        if (device.index or 0) >= count:
            raise UsageError(f"device={name}: torch sees {count or 'no'} GPU(s) here. Use device=cpu or device=auto.")
        torch.cuda.set_device(device.index or 0)
    return device


def choose_threads(config: RunConfig, agent: Agent) -> int:
    if config.threads != "auto":
        return config.threads
    work = sum(parameter.numel() for parameter in agent.parameters()) * agent.algorithm.settings.batch_size
    share = os.environ.get("OMP_NUM_THREADS", "")
    allowed = min(usable_cores(), _MAX_THREADS, int(share) if share.isdecimal() else _MAX_THREADS)
    if agent.algorithm.task.observations.is_image:
        work *= _USES_PER_IMAGE_WEIGHT
    if config.train.asynchronous:  # the workers run at the same time
        allowed -= max(1, config.env.workers)
    return max(1, min(allowed, int(work / _WORK_PER_THREAD))) if agent.device.type == "cpu" else 1


@contextmanager
def tuned_process() -> Iterator[None]:
    """One thread until `threads` is settled, no denormals, and an allocator that keeps what it has freed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's moments of a dead unit decay into the range where arithmetic is slow
    if platform.libc_ver()[0] == "glibc":
        # By default, large activations go back to the kernel after each update, and fault in again at the next.
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 64 * 2**20)
        mallopt(mmap_threshold, 16 * 2**20)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
