"""Copy the package's log lines to a run's `run.log`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rlrun.runs.redaction import redact

_current: ContextVar[Path | None] = ContextVar("run.log", default=None)  # of the run whose turn it is


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the run, and not with a traceback for every line."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    logger = logging.getLogger("rlrun")
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(lambda _: _current.get() == path)
    logger.addHandler(handler)
    token = _current.set(path)
    try:
        yield
    finally:
        _current.reset(token)
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()
