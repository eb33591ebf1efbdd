"""Settle `device` and `threads` on the machine where a run starts, and set the process up for it."""

import ctypes
import logging
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rlrun.config.schema import RunConfig
from rlrun.errors import RlrunError, UsageError
from rlrun.host import CPU
from rlrun.runs.provenance import usable_cores
from rlrun.training.agent import Agent

log = logging.getLogger(__name__)

# One core takes 2 ms over this much. A whole step of SAC on an H100 takes 1.4 ms, by LeanRL's published figure.
_WORK_FOR_A_GPU = 2e7
_WORK_PER_THREAD = 2e8  # below this, waking a thread costs what it gains
_USES_PER_IMAGE_WEIGHT = 6  # convolutions use theirs many times over
_MAX_THREADS = 8


def choose_device(name: str) -> torch.device:
    """`auto` is a GPU if there is one that works, whatever it is wanted for."""
    if name == "cpu" or (name == "auto" and gpu_problem()):
        return CPU
    index = int(name.partition(":")[2] or 0)
    if problem := gpu_problem(index):
        if _holds_gpus() and not index:
            raise _node_fault(problem)
        raise UsageError(f"device={name}: {problem}. Use device=cpu or device=auto.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def settle_device(config: RunConfig, agent: Agent, seeds: int = 1) -> torch.device:
    """The device of a run, one of `seeds` in its process. Under `auto`, it says why it leaves a GPU unused."""
    if config.device != "auto":
        return choose_device(config.device)
    if repays_gpu(config, agent, seeds):
        return wanted_gpu()
    if _is_gpu_offered():
        log.info("Training on the CPU, which is faster for so small a network. device=cuda uses the GPU.")
    return CPU


def wanted_gpu() -> torch.device:
    """For work that `auto` puts on a GPU. The CPU stands in for a broken one only outside a job."""
    if problem := gpu_problem():
        if _holds_gpus():
            raise _node_fault(problem)
        if _is_gpu_offered():
            log.warning("Training on the CPU, which is slower: %s.", problem)
    return choose_device("auto")


def _is_gpu_offered() -> bool:
    return bool(torch.cuda.device_count() or os.environ.get("CUDA_VISIBLE_DEVICES"))


def repays_gpu(config: RunConfig, agent: Agent, seeds: int = 1) -> bool:
    """Judged from the config alone, like `compile`."""
    if agent.algorithm.plans:
        return False
    return agent.algorithm.task.observations.has_pixels or work_per_update(agent) * seeds >= _WORK_FOR_A_GPU


def work_per_update(agent: Agent) -> int:
    """Weights times batch rows. Agents that share their weights each bring their own rows."""
    settings, team = agent.algorithm.settings, agent.algorithm.task.team
    sharing = len(team) if team and getattr(settings, "share_parameters", False) else 1
    return sum(weight.numel() for weight in agent.parameters()) * settings.batch_size * sharing


def gpu_problem(index: int = 0) -> str | None:
    """Why torch cannot compute on that GPU. `torch.cuda.is_available()` gives no cause, and runs no kernel."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built for the CPU only"
    if index and index >= (count := torch.cuda.device_count()):
        return f"torch sees {count or 'no'} GPU(s) here"
    try:
        torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        if "out of memory" in str(error):  # it works, and the launcher has its own answer to a full one
            raise
        return re.split(r"\n|\. ", str(error).strip())[0].rstrip(".")
    return None


def _holds_gpus() -> bool:
    """Whether a launcher gave this process a GPU that its torch should be able to use."""
    given = os.environ.keys() & {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "RLRUN_JOB_GPUS"}
    return bool(given) and os.environ.get("CUDA_VISIBLE_DEVICES") != "" and torch.backends.cuda.is_built()


def _node_fault(problem: str) -> RlrunError:
    return RlrunError(f"The job's GPU cannot be used on {platform.node()}: {problem}.")


def choose_threads(config: RunConfig, agent: Agent) -> int:
    if config.threads != "auto":
        return config.threads
    work = work_per_update(agent)
    share = os.environ.get("OMP_NUM_THREADS", "")
    allowed = min(usable_cores(), _MAX_THREADS, int(share) if share.isdecimal() else _MAX_THREADS)
    if agent.algorithm.task.observations.has_pixels:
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
