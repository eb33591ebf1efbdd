import inspect
from typing import Any

import typer

from rlrun.cli.check_options import CheckOptions
from rlrun.startup import importing


def command(**options: Any) -> None:
    """Train a suite of cases on a release, and say whether it learns worse or runs slower than the release before.

    Example: rlrun release-check --tag v0.4 --partition gpu
    """
    with importing():
        from rlrun.cli.checking import release_check

    raise typer.Exit(release_check(CheckOptions(**options)))


command.__signature__ = inspect.signature(CheckOptions)  # type: ignore[attr-defined]  # Typer reads the options here
