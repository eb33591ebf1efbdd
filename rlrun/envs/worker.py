"""The program of a worker process: build a simulator, and call its methods as the parent asks.

Each answer is ("value", result), ("refusal", message) or ("error", traceback).
"""

import contextlib
import ctypes
import hashlib
import mmap
import pickle
import random
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rlrun.envs.simulator import Simulator, allocate
from rlrun.errors import UsageError
from rlrun.startup import importing

# Slurm and terminals signal every process of a job. The parent needs its workers to finish the rollout, and save.
IGNORED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)
_PR_SET_PDEATHSIG = 1


def _generators() -> str:
    return hashlib.sha256(pickle.dumps((random.getstate(), np.random.get_state()))).hexdigest()[:16]


class _Server:
    simulator: Simulator

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._seeded: str | None = None  # the global generators, just after seeding

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "build":
            pickled_build, count, (python, numpy) = arguments
            random.setstate(python)  # a constructor draws what it would have in the parent
            np.random.set_state(numpy)
            with importing():  # Brax and VMAS bring torch
                build = pickle.loads(pickled_build)
            self.simulator = build(count)
            return self.simulator.description
        if method == "share":
            count, rows = arguments
            whole = allocate(self.simulator.description, count, lambda size: mmap.mmap(self._memory, size))
            self.simulator.use_arrays(whole.rows(rows))
            return None
        if method == "reset" and not self._seeded:  # for environments that draw from the global generators
            random.seed(seed := arguments[1][0])
            np.random.seed(seed)
            self._seeded = _generators()
        if method == "attributes" and (now := _generators()) != self._seeded:
            return [each | {"use of a global generator": now} for each in self.simulator.attributes()]
        return getattr(self.simulator, method)(*arguments)


def serve(channel: int, memory: int) -> None:
    for number in IGNORED_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, IGNORED_SIGNALS)
    if sys.platform == "linux":  # a worker that hangs would never see its pipe close
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    server, method = _Server(memory), None
    with Connection(channel) as parent, contextlib.suppress(EOFError, ConnectionError):
        while method != "close":
            method, arguments = parent.recv()
            try:
                answer = ("value", server.answer(method, arguments))
            except UsageError as error:
                answer = ("refusal", str(error))
            except Exception:
                answer = ("error", traceback.format_exc())
            parent.send(answer)
