"""Mirror a run's local files to wandb, TensorBoard or CSV.

The local files are the record. A logger catches up from them when it opens, so a resumed run has no gap and no repeat.
"""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlrun.config.logger import LoggerSettings
from rlrun.errors import require_extra
from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.loggers.interface import Logger
from rlrun.runs.metrics import Row

__all__ = ["Logger", "check_logger", "open_logger"]

log = logging.getLogger(__name__)

_CLASSES = {"wandb": "WandbLogger", "tensorboard": "TensorBoardLogger", "csv": "CsvLogger"}  # imported when chosen


def check_logger(settings: LoggerSettings) -> None:
    """Refuse a logger whose package is missing, before any run starts."""
    if settings.name == "tensorboard":
        require_extra("tensorboard", "logger=tensorboard")


def open_logger(folder: RunFolder) -> Logger:
    """The logger that `run.json` names. Call it once `metrics.jsonl` is cut back to the checkpoint."""
    return _Guarded(folder)


class _Guarded(Logger):
    """Gives up on a logger that fails, with one warning, instead of failing the run."""

    def __init__(self, folder: RunFolder) -> None:
        self._name = folder.manifest().config["logger"]["name"]
        self._inner = Logger()
        with self._guard():
            if self._name in _CLASSES:
                self._inner = pkgutil.resolve_name(f"{__name__}.{self._name}_logger:{_CLASSES[self._name]}")(folder)

    def row(self, row: Row) -> None:
        with self._guard():
            self._inner.row(row)

    def video(self, path: Path, frames: int) -> None:
        with self._guard():
            self._inner.video(path, frames)

    def close(self, result: Result | None) -> None:
        with self._guard():
            self._inner.close(result)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._inner = Logger()
            log.warning("The %s logger stopped: %s. The run goes on; metrics.jsonl has every row.", self._name, error)
            log.debug("The logger's traceback:", exc_info=True)
