"""Turn SIGTERM, SIGUSR2 and Ctrl-C into a stop at a moment when the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT)


class Stopped(BaseException):
    """Unwinds to the loop. Like KeyboardInterrupt, it passes through `except Exception`."""


class StopRequest:
    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self.at_once = True  # until there is something to save

    def poll(self) -> None:
        if self.signal is not None:
            raise Stopped

    def _handle(self, number: int, _: FrameType | None) -> None:
        first, self.signal = self.signal is None, signal.Signals(number)
        if self.at_once and first:
            raise Stopped
        if number == signal.SIGINT and not first:
            raise KeyboardInterrupt  # a second Ctrl-C gives up what came after the last checkpoint


@contextmanager
def catching_signals() -> Iterator[StopRequest]:
    request = StopRequest()
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, request._handle) for number in SIGNALS if in_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
