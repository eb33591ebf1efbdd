"""Training jobs that share one process: the seeds of a setting. Each keeps its own folder, log, state and exit code."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.jobs.job import Job

EXIT_FILE = ".job.exit"  # a seed's own exit code, which the shared process writes as soon as that seed has ended
_AUTO_SEEDS = 8  # in one process. More would gain little on a CPU, and leave cores idle


def batching(launcher: LauncherSettings) -> LauncherSettings:
    """For seeds that gain by sharing a process."""
    return replace(launcher, batch_seeds=_AUTO_SEEDS) if launcher.batch_seeds == "auto" else launcher


def group_size(job: Job) -> int:
    """The most jobs in its process."""
    seeds = job.launcher.batch_seeds
    return seeds if job.group and job.trains and isinstance(seeds, int) else 1


def _key(job: Job) -> str:
    return job.group if group_size(job) > 1 else ""


def mates(job: Job, waiting: Iterable[Job]) -> list[Job]:
    """The jobs for the process that `job` starts in. It is the first of its group among those `waiting`."""
    return (
        list(itertools.islice((it for it in waiting if _key(it) == _key(job)), group_size(job))) if _key(job) else [job]
    )


def processes(jobs: Sequence[Job]) -> list[list[Job]]:
    found: dict[object, list[Job]] = {}
    counts: Counter[str] = Counter()
    for job in jobs:
        key = _key(job)
        found.setdefault((key, counts[key] // group_size(job)), []).append(job)
        counts[key] += 1
    return list(found.values())


def chains(jobs: Sequence[Job], serial: bool = False) -> list[list[Job]]:
    """What each slot runs, in order. With `serial` all jobs are one chain."""
    found: dict[object, list[Job]] = {}
    for process in processes(jobs):
        found.setdefault(serial or process[0].chain or process[0].folder, []).extend(process)
    return list(found.values())


def group_command(jobs: Sequence[Job]) -> list[str]:
    """Each job's `python -m rlrun train ARGUMENTS` becomes one argument of `train-seeds`."""
    return [*jobs[0].command[:3], "train-seeds", *(json.dumps([str(job.folder), *job.command[4:]]) for job in jobs)]


def own_exit_code(folder: Path) -> int | None:
    """None if the process ended before this seed did."""
    try:
        return int((folder / EXIT_FILE).read_text())
    except (OSError, ValueError):
        return None
