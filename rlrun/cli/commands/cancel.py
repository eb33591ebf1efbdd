from pathlib import Path
from typing import Annotated

from rlrun.cli.options import argument


def command(
    folder: Annotated[Path, argument("DIR", "A run or a sweep.")],
) -> None:
    """Stop the pending and running runs under a folder. Each saves a checkpoint first.

    Example: rlrun cancel runs/my-sweep
    """
    from rlrun.errors import NoAnswerError
    from rlrun.launch.monitor.cancel import cancel_runs
    from rlrun.launch.monitor.listing import list_runs, require_runs
    from rlrun.report.jobs import show_runs

    cancel_runs(require_runs(folder))
    cancel_runs(require_runs(folder))  # what a detached release check submitted meanwhile
    runs = list_runs(require_runs(folder))
    show_runs(runs, folder)
    if live := sum(run.status.live for run in runs):
        raise NoAnswerError(f"{live} runs could not be stopped from this machine.")
