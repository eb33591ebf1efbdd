"""What a job asks for: a launcher's settings, adjusted to the kind of job."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.config.checking import check
from rlrun.config.launcher import LauncherSettings, names_gpus
from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.runs.folder import RunFolder

_DRIVER_REQUEUES = 200  # it only waits, for as many time limits as its jobs take
_OF_A_PARTITION = ("partition", "constraint", "prefer", "qos", "reservation", "nodelist", "exclusive")  # sbatch options


def run_resources(config: Mapping[str, Any], launcher: LauncherSettings, cores: int) -> LauncherSettings:
    """`launcher`, with room for a training run's threads and workers. Its `config` may be another release's."""
    cpus = max(launcher.cpus, 1 if config["threads"] == "auto" else config["threads"])
    workers, device = config["env"]["workers"], config["device"]
    if config["train"]["asynchronous"]:  # otherwise the run waits while they step
        workers = max(1, workers) + 1
    cpus = max(cpus, min(workers, cores) if launcher.name == "local" else workers)
    needed = 1 + int(device.partition(":")[2] or 0) if device.startswith("cuda") else 0
    if launcher.name == "slurm" and launcher.gpus < needed and not launcher.names_gpus:
        raise UsageError(
            f"device={device} needs {needed} GPU(s) in its Slurm job, and launcher.gpus={launcher.gpus}. "
            "Slurm numbers a job's GPUs from 0, so device=cuda with launcher.gpus=1 is enough."
        )
    return dataclasses.replace(launcher, cpus=cpus)


def own_resources(config: RunConfig, cores: int) -> LauncherSettings:
    """`run_resources` for a run that brings its own launcher."""
    if config.launcher.name == "local" and config.threads != "auto" and config.threads > cores:
        raise UsageError(f"threads={config.threads} is more than the {cores} that this machine has cores for.")
    return run_resources(config.to_dict(), config.launcher, cores)


def on_device(launcher: LauncherSettings, device: str | None) -> tuple[LauncherSettings, str]:
    """The launcher and the `Job.device` of a run that will train on `device`. That is None or "auto" if not known."""
    if device == "cpu":
        leaves_gpus = launcher.name == "slurm" and launcher.cpu_partition
        return without_gpus(launcher) if leaves_gpus else launcher, device
    if device == "cuda" and not launcher.asks_for_gpus:
        return launcher, "cuda:0"
    return launcher, device if device and device != "auto" else ""


def settled_device(folder: Path) -> str | None:
    """The device that the run in `folder` has begun on, which `auto` goes back to."""
    with contextlib.suppress(UsageError, KeyError):
        return str(RunFolder(folder).manifest().config["device"]).replace("cuda:0", "cuda")
    return None


def with_resources(
    launcher: LauncherSettings, resources: Mapping[str, str], timeout_min: float | None = None
) -> LauncherSettings:
    """For a suite's case or setup: `launcher`, changed as its `resources` say."""
    launcher = check(LauncherSettings, {**vars(launcher), **resources}, "resources.") if resources else launcher
    return dataclasses.replace(launcher, timeout_min=timeout_min or launcher.timeout_min)


def without_gpus(launcher: LauncherSettings) -> LauncherSettings:
    """On `cpu_partition`, if there is one, the job also leaves behind what was chosen for the GPU nodes."""
    sbatch = {key: it for key, it in launcher.sbatch_options.items() if not ("gpu" in key or names_gpus(key, it))}
    if not launcher.cpu_partition:
        return dataclasses.replace(launcher, gpus=0, sbatch=sbatch)
    sbatch |= dict.fromkeys(_OF_A_PARTITION, False)
    return dataclasses.replace(
        launcher, gpus=0, partition=launcher.cpu_partition, constraint=None, qos=None, sbatch=sbatch
    )


def driver_resources(launcher: LauncherSettings) -> LauncherSettings:
    """For a job that only submits others and waits for them."""
    return dataclasses.replace(without_gpus(launcher), cpus=1, max_requeues=_DRIVER_REQUEUES)
