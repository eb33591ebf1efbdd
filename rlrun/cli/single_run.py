"""Carry out one run in this process, with its progress and its closing lines."""

import dataclasses
import time
from collections.abc import Sequence

from rlrun.config.schema import RunConfig
from rlrun.errors import NoAnswerError
from rlrun.report.progress import training_progress
from rlrun.report.run import show_result
from rlrun.runs.continuity import stored_config
from rlrun.runs.folder import RunFolder
from rlrun.startup import importing
from rlrun.training.resume.signals import Stopped, catching_signals


def train_here(config: RunConfig, *, force: bool = False, accept_finished: bool = False) -> None:
    started = time.perf_counter()
    try:
        with catching_signals() as stop, training_progress(config.budget, config.offline) as show_row:
            stop.at_once = False  # an exception inside torch's import can crash the interpreter
            with importing():
                from rlrun.training.run import TrainingRun

            stop.at_once = True
            stop.poll()
            run = TrainingRun(config, force, accept_finished, stop, show_row, started)
            result = run.execute()
    except Stopped:
        raise NoAnswerError("Stopped while starting up. Nothing is lost: run the same command again.") from None
    show_result(run.folder, result)


def resume_here(folder: RunFolder, overrides: Sequence[str] = (), force: bool = False) -> None:
    config = stored_config(folder, overrides)
    train_here(dataclasses.replace(config, run_dir=str(folder.path)), force=force, accept_finished=True)
