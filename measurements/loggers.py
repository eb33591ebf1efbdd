"""What each logger costs a run, and what a wandb server that is down costs it.

    python -m measurements.loggers

The rows are made up, so that only the logger is timed. wandb is the real client, and its server is on 127.0.0.1.
"""

import contextlib
import os
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.support.scripted_run import Attempt, new_run, wait_for
from tests.support.wandb_server import WandbServer

ROWS = 1000
OUTAGES = ("down at the start", "silent from the start", "dies midway", "silent midway")


@contextlib.contextmanager
def helpers_peak():
    """Yields a list whose last item is the most memory that child processes have held at once, in MB."""
    peaks, done = [0.0], threading.Event()

    def watch():
        while not done.wait(0.1):
            with contextlib.suppress(psutil.Error):
                held = sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
                peaks.append(max(peaks[-1], held / 1e6))

    threading.Thread(target=watch).start()
    try:
        yield peaks
    finally:
        done.set()


def measure(folder, logger, situation):
    server = WandbServer()
    os.environ.update(server.environ)
    outage = server.answering.clear if "silent" in situation else server.stop
    run = new_run(folder, logger, mode="offline" if situation == "offline" else "auto")
    if situation.endswith("start"):
        outage()
    with helpers_peak() as peaks:
        began = time.perf_counter()
        attempt = Attempt(run)
        opened = time.perf_counter()
        attempt.train(ROWS)
        each = (time.perf_counter() - opened) / ROWS
        if situation == "online" or situation.endswith("midway"):
            wait_for(lambda: any(len(stored.lines) >= ROWS - 1 for stored in list(server.runs.values())))
        if situation.endswith("midway"):
            outage()
        closing = time.perf_counter()
        attempt.finish()
        closed = time.perf_counter() - closing
    server.stop()
    costs = f"{opened - began:.2f} s | {each * 1e6:.0f} µs | {closed:.1f} s | {peaks[-1]:.0f} MB"
    print(f"| {logger} | {situation} | {costs} |")


if __name__ == "__main__":
    print("| Logger | Server | Opening | A row | Closing | Other processes |\n|---|---|--:|--:|--:|--:|")
    situations = [("none", ""), ("csv", ""), ("tensorboard", "")]
    situations += [("wandb", situation) for situation in ("offline", "online", *OUTAGES)]
    for logger, situation in situations:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), logger, situation)
