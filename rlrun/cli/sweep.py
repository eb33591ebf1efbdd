"""`rlrun train` where it launches jobs: with -m, or on Slurm."""

import contextlib
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import STATE_FILE
from rlrun.launch.launcher import describe_jobs, run_jobs, submit_jobs
from rlrun.launch.local.submit import Interrupted
from rlrun.launch.monitor.listing import list_runs, raise_unless_finished
from rlrun.launch.sweep import sweep_jobs
from rlrun.report.console import stdout
from rlrun.report.jobs import job_progress, show_runs

logger = logging.getLogger(__name__)


def run_sweep(overrides: list[str], config_dirs: list[Path], *, multirun: bool, dry_run: bool) -> None:
    root, jobs = sweep_jobs(overrides, config_dirs, multirun)
    if dry_run:
        stdout.print("\n".join([*(f"# {job.name}" for job in jobs), describe_jobs(jobs)]))
    else:
        launch(jobs, root)


def launch(jobs: Sequence[Job], root: Path) -> None:
    """Run the local jobs and submit the others, show the closing table, and raise if any ended badly."""
    on_slurm = any(job.launcher.name == "slurm" for job in jobs)
    interrupted = False
    with job_progress() as progress:
        try:
            if on_slurm:
                with submit_jobs(jobs, progress=progress) as submission:
                    submission.wait_for_local()
            else:
                run_jobs(jobs, progress=progress)
        except Interrupted:
            interrupted = True
    runs = list_runs([job.folder for job in jobs if (job.folder / STATE_FILE).exists()])
    with contextlib.suppress(OSError):  # the terminal may have gone, which is what interrupted it
        show_runs(runs, root)
    place = shlex.quote(str(root))
    if interrupted:
        raise NoAnswerError(f"Interrupted. To carry on: rlrun resume {place}")
    if on_slurm:
        logger.info("The jobs need this shell no more. To follow them: rlrun status --wait %s", place)
    raise_unless_finished([run.status for run in runs if not run.status.live])
