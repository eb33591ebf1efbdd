"""Rebuild stored jobs for `rlrun resume`: the same snapshot, and perhaps other resources or a larger budget."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from rlrun.config.compose import load_config, override_config
from rlrun.config.launcher import LauncherSettings
from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.launch.job import Job, is_launcher_override
from rlrun.launch.snapshot import MANIFEST, take_snapshot
from rlrun.launch.state import update_state
from rlrun.runs.folder import RunFolder


def stored_jobs(folders: Sequence[Path], overrides: Sequence[str], force: bool) -> list[Job]:
    """Nothing is changed unless every job can be rebuilt."""
    for_launcher = [override for override in overrides if is_launcher_override(override)]
    for_run = [override for override in overrides if not is_launcher_override(override)]
    launchers: dict[str, LauncherSettings] = {}
    jobs = []
    for job in map(Job.load, folders):
        if not (job.snapshot.path / MANIFEST).exists():
            raise UsageError(
                f"The snapshot that {job.folder} ran in is gone ({job.snapshot.path}). "
                "`rlrun resume --here` continues with today's code."
            )
        if repr(job.launcher) not in launchers:
            launchers[repr(job.launcher)] = _relaunched(job, for_launcher)
        command = _command(job, for_run, force)
        jobs.append(dataclasses.replace(job, command=command, launcher=launchers[repr(job.launcher)]))
    return jobs


def adopted_jobs(folders: Sequence[Path], overrides: Sequence[str], force: bool) -> list[Job]:
    """Jobs that continue runs which were started by hand, in a snapshot of today's code."""
    launcher = load_config(list(filter(is_launcher_override, overrides))).launcher
    for_run = [override for override in overrides if not is_launcher_override(override)]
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
    if not RunFolder(job.folder).manifest_file.exists():
        return [*job.command, *overrides]
    if not overrides and not force and arguments[2] == "train":
        return [*job.command]
    return _resume_command(python, job.folder, overrides, force)


def _resume_command(python: str, folder: Path, overrides: Sequence[str], force: bool) -> list[str]:
    override_config(RunConfig.from_dict(RunFolder(folder).manifest().config), overrides)  # refuses a typo now
    return [python, "-m", "rlrun", "resume", "--here", *["--force"] * force, str(folder), *overrides]
