"""`rlrun sync`: bring wandb up to date with the runs in a folder."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.report.console import stdout

log = logging.getLogger(__name__)


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder, or any folder above runs.")],
    every_logger: Annotated[bool, typer.Option("--all", help="Also upload runs made with another logger.")] = False,
) -> None:
    """Upload runs to wandb. It sends only what the server lacks, so it can be repeated, also while they train.

    Example: rlrun sync runs
    """
    from rlrun.runs.loggers.logged_run import logger_name
    from rlrun.runs.loggers.publish import find_uploads
    from rlrun.runs.loggers.wandb_process import UNHURRIED_SECONDS, send

    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name a run's folder, or one above it, such as runs.")
    found = list(find_uploads(folder))
    if not found:
        raise UsageError(f"There is no run in {folder}.")
    counts: Counter[str] = Counter()
    chosen = []
    for path in found:
        try:
            chosen += [path] if every_logger or logger_name(path) == "wandb" else []
        except UsageError as error:
            stdout.print(f"{path}: failed: {error}")
            counts["failed"] += 1
    if others := len(found) - len(chosen) - counts["failed"]:
        log.info("Left out %d of %d runs, made with another logger. --all uploads them too.", others, len(found))

    for reply, path in zip(send(chosen, "online", UNHURRIED_SECONDS) if chosen else [], chosen, strict=False):
        if reply.status == "no_login":
            raise UsageError("You are not logged in to wandb. Run `wandb login`, or set WANDB_API_KEY.")
        if reply.status == "unreachable":
            raise NoAnswerError(f"wandb did not take {path}: {reply.detail}.\nNothing is lost. Run this again later.")
        news = f"{reply.rows:,} new rows, " if reply.status == "sent" else f"{reply.status}: "
        stdout.print(f"{path}: {news}{reply.detail}")
        counts[reply.status] += 1
    if missed := len(found) - others - counts["sent"] - counts["busy"] - counts["deleted"]:
        raise RlrunError(f"{missed} of {len(found) - others} runs were not uploaded.")
