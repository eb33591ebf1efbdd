import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import argument, option
from rlrun.errors import RlrunError, UsageError

MAX_TRIAL_MINUTES = 1440


def command(
    arguments: Annotated[list[str] | None, argument("[-- ARGUMENT...]", "Arguments for the script.")] = None,
    script: Annotated[Path | None, option("--script", "FILE", "The training script. Default: the likeliest.")] = None,
    python: Annotated[
        str | None, option("--python", "PYTHON", "The project's Python. Default: the active one, or ./.venv.")
    ] = None,
    no_trial: Annotated[bool, option("--no-trial", None, "Do not run the script: only read it.")] = False,
    minutes: Annotated[float, option("--trial-minutes", "N", "The longest that a trial run may take. Default: 3.")] = 3,
    source: Annotated[
        str | None, option("--rlrun-source", "URL", "Where the workflow gets rlrun. Default: where this one is from.")
    ] = None,
    force: Annotated[bool, option("--force", None, "Replace the two files if they exist.")] = False,
) -> None:
    """Try a training script, and write a suite and a GitHub Actions workflow for this repository.

    Example: rlrun init --script scripts/train.py -- --env CartPole-v1
    """
    from rlrun.git import project_root
    from rlrun.report.init import choose_script, show_init
    from rlrun.report.jobs import job_progress
    from rlrun.scaffold.initializing import InitOptions, initialize

    if not 0 < minutes <= MAX_TRIAL_MINUTES:
        raise UsageError(f"--trial-minutes {minutes:g}: give a number above 0, and at most {MAX_TRIAL_MINUTES:,}.")
    if script is None and arguments and arguments[0].endswith(".py"):
        raise UsageError(f"To name the training script, write: rlrun init --script {shlex.quote(arguments[0])}")
    options = InitOptions(
        script=script,
        arguments=arguments or (),
        python=python,
        source=source,
        trial=not no_trial,
        minutes=minutes,
        force=force,
    )
    on_terminal = os.isatty(0) and os.isatty(2)
    root = project_root()
    result = initialize(root, options, choose_script, job_progress) if on_terminal else initialize(root, options)
    show_init(result)
    if result.failed:
        raise typer.Exit(RlrunError.exit_code)
