"""Lay jobs out as arrays that respect the site's limits and the user's caps.

An element is one Slurm job. It holds whole chains of jobs and runs `width` of them at a time, which gives packing (a
width above 1), a cap on queued jobs (fewer elements, with more chains each) and serial running (one chain).
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rlrun.config.launcher import LauncherSettings
from rlrun.errors import UsageError
from rlrun.launch.jobs.group import chains, processes
from rlrun.launch.jobs.job import Job


@dataclass(frozen=True)
class Array:
    launcher: LauncherSettings  # for one job
    elements: list[list[Job]]
    width: int
    throttle: int = 0  # elements that may run at once
    after: int | None = None  # the array that must end first

    @property
    def minutes(self) -> int:
        return math.ceil(self.launcher.timeout_min or 60)

    @property
    def warning_seconds(self) -> int:
        """How long before the time limit the jobs are told to save."""
        return math.ceil(min(self.launcher.grace_seconds, self.minutes * 60 / 4))

    @property
    def gpu_hours(self) -> float:
        """If every job used its whole time limit once."""
        rounds = sum(
            max(math.ceil(len(processes(jobs)) / self.width), *(len(processes(chain)) for chain in chains(jobs)))
            for jobs in self.elements
        )
        return rounds * self.launcher.gpus * self.minutes / 60


def plan(jobs: Sequence[Job], array_limit: int, serial: bool = False) -> list[Array]:
    groups: dict[str, list[list[Job]]] = {}
    for chain in chains(jobs, serial):
        groups.setdefault(repr(_largest(chain)), []).append(chain)
    max_queued = _lowest(job.launcher.max_queued for job in jobs)
    if max_queued and max_queued < len(groups):
        raise UsageError(f"These runs ask for {len(groups)} sets of resources: launcher.max_queued must allow as many.")
    widths = [min(_largest(group[0]).runs_per_gpu or 1, len(group)) for group in groups.values()]
    wanted = [math.ceil(len(group) / width) for group, width in zip(groups.values(), widths, strict=True)]
    arrays = []
    for group, width, count in zip(groups.values(), widths, _apportion(max_queued, wanted), strict=True):
        elements: list[list[Job]] = [[] for _ in range(count)]
        for index, chain in enumerate(group):
            elements[index // width % count] += chain
        arrays += [
            Array(_largest(group[0]), elements[i : i + array_limit], width) for i in range(0, count, array_limit)
        ]
    return _throttled(arrays, _lowest(job.launcher.max_parallel for job in jobs))


def _apportion(total: int | None, wanted: Sequence[int]) -> list[int]:
    """Split at most `total` in proportion to `wanted`, giving each at least 1."""
    if total is None or total >= sum(wanted):
        return list(wanted)
    given = [1] * len(wanted)
    for _ in range(total - len(wanted)):
        given[min(range(len(wanted)), key=lambda index: given[index] / wanted[index])] += 1
    return given


def _throttled(arrays: list[Array], max_parallel: int | None) -> list[Array]:
    """Slurm caps each array by itself, so they share the cap. Where they outnumber it, some wait for others."""
    lanes = min(len(arrays), max_parallel or len(arrays))
    throttles = _apportion(max_parallel, [len(array.elements) for array in arrays[:lanes]])
    return [
        dataclasses.replace(array, throttle=throttles[index % lanes], after=index - lanes if index >= lanes else None)
        for index, array in enumerate(arrays)
    ]


def _lowest(caps: Iterable[int | None]) -> int | None:
    return min(filter(None, caps), default=None)


def _largest(jobs: Sequence[Job]) -> LauncherSettings:
    """Resources that are enough for any one of `jobs`."""
    names = ("cpus", "gpus", "mem_gb", "timeout_min")
    most = {name: max((getattr(job.launcher, name) for job in jobs), key=lambda n: n or 0) for name in names}
    return dataclasses.replace(max((job.launcher for job in jobs), key=lambda it: it.asks_for_gpus), **most)
