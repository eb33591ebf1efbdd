"""Carry out the jobs of several seeds in this process. Each gets the output and the exit code that it would alone."""

import argparse
import contextlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.errors import NoAnswerError, RlrunError
from rlrun.launch.jobs.group import EXIT_FILE
from rlrun.launch.jobs.state import LOG_FILE
from rlrun.report.console import show_error
from rlrun.report.progress import training_progress
from rlrun.report.run import show_result
from rlrun.runs.files import write_text
from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.loggers.wandb_logger import sharing_offline_client
from rlrun.startup import importing
from rlrun.training.resume.signals import Stopped, StopRequest, catching_signals

if TYPE_CHECKING:
    from rlrun.training.together import Member

_STREAMS = (1, 2)


class _Seed:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._log = stack.enter_context((folder / LOG_FILE).open("ab"))

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Send all output to this job's log, that of libraries and workers included."""
        before = [os.dup(stream) for stream in _STREAMS]
        try:
            for stream in _STREAMS:
                os.dup2(self._log.fileno(), stream)
            yield
        finally:
            sys.stdout.flush()
            for stream, own in zip(_STREAMS, before, strict=True):
                os.dup2(own, stream)
                os.close(own)

    def end(self, outcome: Result | Exception) -> None:
        code = 0
        if isinstance(outcome, Result):
            show_result(RunFolder(self._folder), outcome)
        elif isinstance(outcome, RlrunError):
            show_error(outcome)
            code = outcome.exit_code
        else:
            traceback.print_exception(outcome)
            code = 1
        write_text(self._folder / EXIT_FILE, str(code))

    def member(self, arguments: Sequence[str], stop: StopRequest) -> "Member":
        from rlrun.training.run import TrainingRun
        from rlrun.training.setup.config import complete_config
        from rlrun.training.together import Member

        parser = argparse.ArgumentParser()
        parser.add_argument("--resume", action="store_true")
        parser.add_argument("--force", action="store_true")
        parser.add_argument("--config-dir", type=Path, action="append", default=[])
        given, overrides = parser.parse_known_args(arguments)
        config = complete_config(overrides, given.config_dir)
        show_row = self._stack.enter_context(training_progress(config.budget, config.offline))
        return Member(TrainingRun(config, given.force, given.resume, stop, show_row), self.end, self.turn)


def train_group(jobs: Sequence[Sequence[str]]) -> None:
    try:
        with catching_signals() as stop, contextlib.ExitStack() as stack, sharing_offline_client():
            stop.at_once = False  # an exception inside torch's import can crash the interpreter
            with importing():
                from rlrun.training.together import train_together

            members = [_Seed(Path(folder), stack).member(arguments, stop) for folder, *arguments in jobs]
            stop.poll()
            train_together(members)
    except Stopped:
        raise NoAnswerError("Stopped while starting up. Nothing is lost: run the same command again.") from None
