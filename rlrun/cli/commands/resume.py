from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import Overrides, Partition, argument, with_partition
from rlrun.errors import NoAnswerError, RlrunError, UsageError


def command(
    folder: Annotated[Path, argument("DIR", "A run or a sweep.")],
    overrides: Overrides = None,
    partition: Partition = None,
    force: Annotated[bool, typer.Option("--force", help="Go on although code or settings have changed.")] = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run in this process with today's code, not as a job in its snapshot.")
    ] = False,
) -> None:
    """Continue a run, or every unfinished run under a folder, from its last checkpoint.

    Example: rlrun resume runs/my-sweep launcher.mem_gb=16
    """
    from rlrun.cli.sweep import launch
    from rlrun.launch.jobs.job import split_overrides
    from rlrun.launch.jobs.state import JOB_FILE
    from rlrun.launch.monitor.listing import find_runs, list_runs, require_runs
    from rlrun.launch.relaunch import adopted_jobs, refuse_unreadable, reopen, stored_jobs
    from rlrun.report.console import stdout

    overrides = with_partition(overrides, partition)
    names_launcher, changes_runs = map(bool, split_overrides(overrides))
    if here and names_launcher:
        raise UsageError("--here runs in this process, so it takes no launcher settings.")
    folders = require_runs(folder)
    if len(folders) == 1 and (here or not (names_launcher or (folders[0] / JOB_FILE).exists())):
        return _resume_here(folders, overrides, force)
    statuses = [run.status for run in list_runs(folders) if changes_runs or run.status.state != "finished"]
    if changes_runs and (live := [status for status in statuses if status.live]):
        raise UsageError(f"{live[0].folder} is {live[0].state}, so its settings cannot change. Cancel it first.")
    were_jobs = [status.folder for status in statuses if status.batch and not here]
    by_hand = [status.folder for status in statuses if (here or not status.batch) and not status.live]
    jobs = stored_jobs(were_jobs, overrides, force)
    if by_hand and (jobs or names_launcher):
        jobs += adopted_jobs(by_hand, overrides, force)
    if jobs:
        for job in jobs if changes_runs else []:
            reopen(job)
        launch(jobs, folder)
        statuses = [run.status for run in list_runs(find_runs(folder))]
        return refuse_unreadable([it.folder for it in statuses if it.batch and not it.live and it.state != "finished"])
    if by_hand:
        return _resume_here(by_hand, overrides, force)
    return stdout.print(f"Nothing to resume: every run under {folder} has finished or is running.")


def _resume_here(folders: Sequence[Path], overrides: list[str], force: bool) -> None:
    """One run's failure does not stop the next, but Ctrl-C does."""
    from rlrun.cli.single_run import resume_here
    from rlrun.report.console import show_error
    from rlrun.runs.folder import RunFolder

    errors = []
    for folder in folders:
        try:
            resume_here(RunFolder(folder), overrides, force)
        except RlrunError as error:
            if len(folders) == 1 or isinstance(error, NoAnswerError):
                raise
            show_error(error)
            errors.append(error)
    if errors:
        raise type(errors[0])(f"{len(errors)} of {len(folders)} runs could not be finished.")
