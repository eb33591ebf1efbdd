"""Make the training jobs of a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.compose import load_config
from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.launch.jobs.group import batching, processes
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.resources import on_device, own_resources, settled_device
from rlrun.launch.local.submit import runs_at_once
from rlrun.launch.preflight import Checked, preflight
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.launch.sweep import grouped_job, with_absolute_dataset
from rlrun.runs.provenance import usable_cores
from rlrun.tuning.checks import valid_points
from rlrun.tuning.space import Point, Space


@dataclass(frozen=True)
class JobMaker:
    space: Space
    snapshot: Snapshot
    device: str | None  # where every trial trains, if they agree
    batching_pays: bool

    def config(self, point: Point) -> RunConfig:
        return load_config(self.space.overrides(point), self.snapshot.config_dirs)

    def jobs(self, point: Point, folder: Path, seeds: Sequence[int], *, video: bool = False) -> list[Job]:
        """One for each seed, under `folder`. Without `video` they are filmed only if the command line says so."""
        config = self.config(point)
        asked = own_resources(config, usable_cores())
        run = with_absolute_dataset(self.space.overrides(point), config)
        if not video and not any(each.key.startswith("video.") for each in self.space.fixed):
            run.append("video.enabled=false")
        jobs = []
        for name in (f"seed={seed}" for seed in seeds):
            begun_on = settled_device(folder / name) if config.device == "auto" else None
            launcher, device = on_device(batching(asked) if self.batching_pays else asked, begun_on or self.device)
            own = [*run, name]
            jobs.append(
                grouped_job(f"{folder.name} {name}", folder / name, folder, own, self.snapshot, launcher, device)
            )
        return jobs


def config_problem(space: Space, point: Point, config_dirs: Sequence[Path]) -> str | None:
    """What can be found without torch."""
    try:
        own_resources(load_config(space.overrides(point), config_dirs), usable_cores())
    except UsageError as error:
        return str(error)
    return None


def checked_maker(space: Space, snapshot: Snapshot) -> JobMaker:
    """Check the space in the snapshot's code. That is done once, since a check of each trial would import torch."""
    passed: list[Checked] = []

    def problems_of(points: Sequence[Point]) -> list[str | None]:
        runs = [space.overrides(point) for point in points]
        for place, point in enumerate(points):
            if not config_problem(space, point, snapshot.config_dirs):
                runs[place] = with_absolute_dataset(runs[place], load_config(runs[place], snapshot.config_dirs))
        answers = preflight(snapshot, runs)
        passed.extend(answer for answer in answers if not answer.error)
        return [answer.error for answer in answers]

    valid_points(space, problems_of)
    envs = sorted({answer.config["env"]["id"] for answer in passed if answer.config})
    if len(envs) > 1:
        raise UsageError(
            f"Trials would run in {' and '.join(envs)}, whose scores cannot be compared. Name one with env=NAME."
        )
    devices, pays = {answer.device for answer in passed}, [answer.batching_pays for answer in passed]
    device = devices.pop() if len(devices) == 1 else None
    # On a CPU a batch costs nothing but idle cores. On a GPU the largest settings might not fit.
    return JobMaker(space, snapshot, device, any(pays) if device == "cpu" else bool(device) and all(pays))


def trials_at_once(jobs: Sequence[Job], wanted: int) -> int:
    """`wanted`, or fewer if there is no room for that many trials with these jobs."""
    launcher, each = jobs[0].launcher, len(processes(jobs))
    if launcher.name == "local":
        return min(wanted, -(-runs_at_once(jobs) // each))  # the pool queues what does not fit
    # Slurm's limits hold for one submission, and each trial is one.
    limits = filter(None, (launcher.max_parallel, launcher.max_queued))
    return min([wanted, *(max(1, limit // each) for limit in limits)])
