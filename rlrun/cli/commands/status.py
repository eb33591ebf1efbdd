from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument


def command(
    folder: Annotated[Path | None, argument("[DIR]", "A run or a sweep. Default: all runs.")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the end. Exit 1 if a run failed, 3 if one did not finish.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the state of runs, here or on Slurm.

    Example: rlrun status --wait runs/my-sweep
    """
    from rlrun.launch.monitor.listing import find_runs, list_runs, raise_unless_finished
    from rlrun.launch.monitor.status import wait_for
    from rlrun.report.console import show_json, stdout
    from rlrun.report.jobs import job_progress, runs_as_json, show_runs
    from rlrun.runs.folder import runs_home

    root = folder or runs_home()
    runs = list_runs(find_runs(root)) if folder or root.exists() else []
    while wait and any(run.status.live for run in runs):
        with job_progress() as progress:
            waited = wait_for(
                [run.status for run in runs], progress, lambda folders: [run.status for run in list_runs(folders)]
            )
        # A detached release check adds jobs as it goes.
        runs = list_runs(find_runs(root))
        if {run.status.folder for run in runs if run.status.live} <= {job.folder for job in waited if job.live}:
            break
    if as_json:
        show_json(runs_as_json(runs))
    elif runs:
        show_runs(runs, root)
    else:
        stdout.print(f"There are no runs under {root}.")
    if wait:
        raise_unless_finished([run.status for run in runs])
