"""What a job asks for: a launcher's settings, adjusted to the kind of job."""

import dataclasses
import re
from collections.abc import Mapping

from rlrun.config.checking import check
from rlrun.config.launcher import LauncherSettings
from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError

_DRIVER_REQUEUES = 200  # it only waits, for as many time limits as its jobs take


def run_resources(config: RunConfig, cores: int) -> LauncherSettings:
    """For a run of a sweep: its launcher's settings, with room for its threads and workers."""
    launcher = config.launcher
    cpus = max(launcher.cpus, 1 if config.threads == "auto" else config.threads)
    # Workers step while the run waits for them, unless it is asynchronous.
    workers = max(1, config.env.workers) + 1 if config.train.asynchronous else config.env.workers
    cpus = max(cpus, min(workers, cores) if launcher.name == "local" else workers)
    if launcher.name == "local" and config.threads != "auto" and config.threads > cores:
        raise UsageError(f"threads={config.threads} is more than the {cores} that this machine has cores for.")
    # A run that names its GPU must see them all.
    names_gpu = launcher.name == "local" and config.device.startswith("cuda:")
    return dataclasses.replace(launcher, cpus=cpus, gpus=0 if names_gpu else launcher.gpus)


def with_resources(
    launcher: LauncherSettings, resources: Mapping[str, str], timeout_min: float | None = None
) -> LauncherSettings:
    """For a suite's case or setup: only what its `resources` say, whatever the threads and workers of its runs."""
    launcher = check(LauncherSettings, {**vars(launcher), **resources}, "resources.") if resources else launcher
    return dataclasses.replace(launcher, timeout_min=timeout_min or launcher.timeout_min)


def driver_resources(launcher: LauncherSettings) -> LauncherSettings:
    """For a job that only submits others and waits for them."""
    return dataclasses.replace(
        launcher,
        partition=launcher.cpu_partition or launcher.partition,
        gpus=0,
        cpus=1,
        max_requeues=_DRIVER_REQUEUES,
        sbatch={option: value for option, value in launcher.sbatch.items() if not re.search("gres|gpu", option)},
    )
