"""The two streams: results go to stdout; logs, progress and errors go to stderr."""

import json
import logging
import sys
import traceback
from typing import Any

from rich.console import Console

from rlrun.errors import NoAnswerError, RlrunError

# Markup, emoji codes and highlighting are off so that users' text stays text.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

SHOWN = "shown"  # `extra={SHOWN: True}` keeps a log line off stderr, where a progress bar already says it


class _StderrHandler(logging.Handler):
    """Writes through the console, so that a line never tears a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, SHOWN, False):
            return
        if record.levelno >= logging.WARNING:
            stderr.print(f"{record.levelname.lower()}: {self.format(record)}", style="yellow")
        else:
            stderr.print(self.format(record))


def start_logging(level: int) -> None:
    logger = logging.getLogger("rlrun")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(level)
    logger.propagate = False


def show_json(value: Any) -> None:
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def show_error(error: RlrunError, with_traceback: bool = False) -> None:
    if with_traceback:
        traceback.print_exception(error)
    if isinstance(error, NoAnswerError):
        stderr.print(str(error), style="yellow")
    else:
        stderr.print(f"error: {error}", style="red")
