"""Rebuild stored jobs for `rlrun resume`: the same snapshot, and perhaps other resources or a larger budget."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Sequence
from pathlib import Path

from rlrun.config.compose import load_config, override_config
from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import Assignment
from rlrun.config.schema import RunConfig
from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.job import Job, split_overrides
from rlrun.launch.jobs.resources import on_device
from rlrun.launch.jobs.state import JOB_FILE, update_state
from rlrun.launch.snapshot.freeze import restore, take_snapshot
from rlrun.runs.folder import RunFolder


def stored_jobs(folders: Sequence[Path], overrides: Sequence[str], force: bool) -> list[Job]:
    """Nothing is changed unless every job can be rebuilt, apart from those whose job.json is damaged.

    Such a job goes on as a run that was started by hand does, or is left out if it is none of rlrun's own runs.
    """
    for_launcher, for_run = split_overrides(overrides)
    launchers: dict[str, LauncherSettings] = {}
    readable = {folder: Job.find(folder) is not None for folder in folders}
    adoptable = [folder for folder in folders if not readable[folder] and _can_go_on(folder)]
    jobs = adopted_jobs(adoptable, overrides, force) if adoptable else []
    is_whole = functools.cache(restore)
    for job in (Job.load(folder) for folder in folders if readable[folder]):
        if not is_whole(job.snapshot):
            raise UsageError(
                f"The snapshot that {job.folder} ran in is gone or damaged ({job.snapshot.path}). "
                "`rlrun resume --here` continues with today's code."
            )
        if repr(job.launcher) not in launchers:
            launchers[repr(job.launcher)] = _relaunched(job, for_launcher)
        command = _command(job, for_run, force)
        jobs.append(_moved(dataclasses.replace(job, command=command, launcher=launchers[repr(job.launcher)]), for_run))
    if not jobs:
        refuse_unreadable(folders)
    return jobs


def _moved(job: Job, overrides: Sequence[str]) -> Job:
    """`job`, placed for the device that `overrides` name, if they name one."""
    named = [str(it.value()) for it in map(Assignment.parse, overrides) if it.key == "device"]
    if not named or named[-1] == "auto":
        return job
    if named[-1] != "cpu" and job.launcher.name == "slurm" and not job.launcher.asks_for_gpus:
        raise UsageError(f"device={named[-1]}, but {job.folder} asks Slurm for no GPU. Add launcher.gpus=1.")
    launcher, device = on_device(job.launcher, named[-1])
    return dataclasses.replace(job, launcher=launcher, device=device)


def refuse_unreadable(folders: Sequence[Path]) -> None:
    """Name the jobs that `stored_jobs` has to leave out."""
    if unreadable := [folder for folder in folders if not Job.find(folder)]:
        raise NoAnswerError(
            f"{unreadable[0] / JOB_FILE} is damaged, so {len(unreadable)} of the runs could not be resumed. "
            "Repeat the command that started them."
        )


def _can_go_on(folder: Path) -> bool:
    with contextlib.suppress(UsageError):
        return bool(RunFolder(folder).manifest())
    return False


def adopted_jobs(folders: Sequence[Path], overrides: Sequence[str], force: bool) -> list[Job]:
    """Jobs that continue runs which were started by hand, in a snapshot of today's code."""
    for_launcher, for_run = split_overrides(overrides)
    launcher = load_config(for_launcher).launcher
    snapshot = take_snapshot(Path.cwd(), limit_mb=launcher.snapshot_mb)
    commands = {folder: _resume_command(sys.executable, folder, for_run, force) for folder in folders}
    return [
        Job(name=folder.name, folder=folder, command=command, snapshot=snapshot, launcher=launcher, resumable=True)
        for folder, command in commands.items()
    ]


def reopen(job: Job) -> None:
    """Let a finished job run again."""
    update_state(job.folder, lambda old: old.but(state="lost", cause="") if old and old.state == "finished" else None)


def _relaunched(job: Job, overrides: Sequence[str]) -> LauncherSettings:
    if not overrides:
        return job.launcher
    groups = [override for override in overrides if override.startswith("launcher=")]
    config = load_config(groups, job.snapshot.config_dirs)
    if not groups or groups[-1] == f"launcher={job.launcher.name}":
        config = dataclasses.replace(config, launcher=job.launcher)
    return override_config(config, [override for override in overrides if override not in groups]).launcher


def _command(job: Job, overrides: Sequence[str], force: bool) -> list[str]:
    python, *arguments = job.command
    if arguments[:3] not in (["-m", "rlrun", "train"], ["-m", "rlrun", "resume"]):
        if overrides:
            raise UsageError(f"{job.folder} is no training run, so {overrides[0]} means nothing to it.")
        return [*job.command]
    if not _can_go_on(job.folder):
        return [*job.command, *overrides]
    if not overrides and not force and arguments[2] == "train":
        return [*job.command]
    return _resume_command(python, job.folder, overrides, force)


def _resume_command(python: str, folder: Path, overrides: Sequence[str], force: bool) -> list[str]:
    override_config(RunConfig.from_dict(RunFolder(folder).manifest().config), overrides)  # refuses a typo now
    return [python, "-m", "rlrun", "resume", "--here", *["--force"] * force, str(folder), *overrides]
