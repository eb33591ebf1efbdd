from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import argument


def command(
    folder: Annotated[Path, argument("RUN_DIR", "A run's folder.")],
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
