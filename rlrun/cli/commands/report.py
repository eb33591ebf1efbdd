"""`rlrun report`: a static site of all recorded releases."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from rlrun.errors import UsageError
from rlrun.report.console import stdout


def command(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to write the site to.", show_default="runs/report")
    ] = None,
) -> None:
    """Write a site with every release's verdicts, curves, videos and history. It needs no server and no network.

    Example: rlrun report --out site
    """
    from rlrun.git import project_root
    from rlrun.release.record.store import Store
    from rlrun.report.site.pages import write_site
    from rlrun.report.site.project import project_at
    from rlrun.runs.folder import runs_home

    root = project_root()
    records = (store := Store(root / "releases")).history()
    for tag, problem in store.damaged.items():
        logging.getLogger(__name__).warning("%s is left out. %s", tag, problem)
    if not records:
        raise UsageError(f"{store.folder} has no record. Make the first with: rlrun release-check --tag v0.1")
    stdout.print(str(write_site(records, out or runs_home() / "report", runs_home(), project_at(root))))
