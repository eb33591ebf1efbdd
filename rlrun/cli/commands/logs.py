from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A run's folder.", show_default=False)],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
) -> None:
    """Print a run's output, over all of its attempts.

    Example: rlrun logs -f runs/my-sweep/seed=0
    """
    import sys

    from rlrun.launch.monitor.logs import read_logs

    for text in read_logs(folder, follow):
        sys.stdout.write(text)
        sys.stdout.flush()
