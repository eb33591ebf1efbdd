"""Spread a batch of environments over worker processes, which write their rows of one block of shared memory."""

import contextlib
import logging
import mmap
import multiprocessing
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from rlrun.envs.simulator import Simulator, allocate
from rlrun.envs.worker import IGNORED_SIGNALS
from rlrun.errors import RlrunError, UsageError

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 3
_START_SECONDS = 600
# The worker imports what this process would: the same rlrun, and the user's modules.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[3:]; from rlrun.envs.worker import serve; serve(*map(int, sys.argv[1:3]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Worker:
    def __init__(self, rows: range, memory: int) -> None:
        self.rows = rows
        self.busy = False
        self._name = f"The worker of environment{f's {rows[0]} to' * (len(rows) > 1)} {rows[-1]}"
        self._pipe, theirs = multiprocessing.Pipe()
        self._poller = select.poll()
        self._poller.register(self._pipe, select.POLLIN)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, IGNORED_SIGNALS)  # the worker inherits this
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), str(memory), *map(str, sys.path)],
                pass_fds=(theirs.fileno(), memory),
                stdin=subprocess.DEVNULL,
                stdout=2,  # stdout is for results
                env=os.environ | _ONE_THREAD,
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def ask(self, method: str, *arguments: Any) -> None:
        self.busy = True
        with contextlib.suppress(OSError):  # `answer` finds out why
            self._pipe.send((method, arguments))

    def answer(self, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while not self._poller.poll(min(seconds, 1) * 1000):
            if self.process.poll() is not None:  # a child of its own may hold the pipe open
                raise self._death()
            if time.monotonic() > deadline:
                raise RlrunError(f"{self._name} hangs: no answer in {seconds:g} s (env.worker_timeout_seconds).")
        try:
            kind, value = self._pipe.recv()
        except (EOFError, OSError):
            raise self._death() from None
        self.busy = False
        if kind == "refusal":
            raise UsageError(value)
        if kind == "error":
            log.error("%s raised an exception.\n%s", self._name, value.rstrip())
            raise RlrunError(f"{self._name} raised {value.rstrip().splitlines()[-1]}")
        return value

    def _death(self) -> RlrunError:
        code = self._end()
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return RlrunError(f"{self._name} {cause}.")

    def _end(self) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_CLOSE_SECONDS)
        self.process.kill()
        return self.process.wait()

    def close(self) -> None:
        if self.busy:
            self.process.kill()
        else:
            self.ask("close")
        self._end()
        self._pipe.close()


class Workers(Simulator):
    """`build(count)` runs in each worker. Any failure there is raised here, with its cause."""

    def __init__(self, build: Callable[[int], Simulator], count: int, workers: int, timeout: float) -> None:
        self._timeout = timeout
        self._sent = False
        self.workers: list[_Worker] = []
        pickled_build = cloudpickle.dumps(build)  # an environment may be defined in a notebook
        with contextlib.ExitStack() as stack, _shared_file() as file:
            for number in range(workers):
                rows = range(count * number // workers, count * (number + 1) // workers)
                self.workers.append(worker := _Worker(rows, file.fileno()))
                stack.callback(worker.close)
                worker.ask("build", pickled_build, len(rows), (random.getstate(), np.random.get_state()))
            self.description, *_ = [worker.answer(max(timeout, _START_SECONDS)) for worker in self.workers]

            def memory(size: int) -> mmap.mmap:
                file.truncate(size)
                return mmap.mmap(file.fileno(), size)

            self.arrays = allocate(self.description, count, memory)
            for worker in self.workers:
                worker.ask("share", count, slice(worker.rows.start, worker.rows.stop))
                worker.answer(timeout)
            self._closer = stack.pop_all()

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        asked = []
        for worker in self.workers:
            if own := [position for position, index in enumerate(indices) if index in worker.rows]:
                worker.ask("reset", [indices[at] - worker.rows.start for at in own], [seeds[at] for at in own])
                asked.append(worker)
        for worker in asked:
            worker.answer(self._timeout)

    def send(self) -> None:
        for worker in self.workers:
            worker.ask("step")
        self._sent = True

    def step(self) -> list[int]:
        if not self._sent:
            self.send()
        self._sent = False
        return [worker.rows[index] for worker in self.workers for index in worker.answer(self._timeout)]

    def render(self, index: int) -> NDArray[Any]:
        worker = next(worker for worker in self.workers if index in worker.rows)
        worker.ask("render", index - worker.rows.start)
        return worker.answer(self._timeout)

    def doubts(self) -> list[str]:
        self.workers[0].ask("doubts")  # the others would say the same
        return self.workers[0].answer(self._timeout)

    def attributes(self) -> list[dict[str, str]]:
        return self._from_each("attributes")

    def save(self) -> list[bytes]:
        return self._from_each("save")

    def _from_each(self, method: str) -> list[Any]:
        for worker in self.workers:
            worker.ask(method)
        return [each for worker in self.workers for each in worker.answer(self._timeout)]

    def close(self) -> None:
        self._closer.close()


def _shared_file() -> Any:
    """A file without a name, so that not even `kill -9` leaves it behind."""
    return os.fdopen(os.memfd_create("rlrun"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
