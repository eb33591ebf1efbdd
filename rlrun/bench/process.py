"""One commit's benchmarks in a process of their own. If one of them kills it, it is started again for the next."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from rlrun.errors import UsageError
from rlrun.runs.redaction import redact

TIMEOUT_SECONDS = 900  # for one turn, which may have to compile
_CLOSE_SECONDS = 10


@dataclass(frozen=True)
class Side:
    """Where one commit's benchmarks are, and how to import its code."""

    name: str
    commit: str | None
    folder: Path
    targets: tuple[Path, ...]  # those that it has
    variables: Mapping[str, str] = field(default_factory=dict)


class StartError(UsageError):
    """pytest did not get as far as listing the benchmarks."""


class Process:
    def __init__(self, side: Side, timeout: float = TIMEOUT_SECONDS) -> None:
        self.side, self._timeout = side, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._listing: dict[str, Any] | None = None
        if side.targets:
            self._start()

    def _start(self) -> None:
        (their_input, asking), (answers, their_output) = os.pipe(), os.pipe()
        self._stack = contextlib.ExitStack()
        self._log = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._asking = self._stack.enter_context(os.fdopen(asking, "wb", buffering=0))
        self._answers = self._stack.enter_context(os.fdopen(answers, "rb"))
        server = Path(__file__).with_name("server.py")
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", server, str(their_input), str(their_output), *self.side.targets],
                cwd=self.side.folder,
                env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
                | dict(self.side.variables),
                pass_fds=(their_input, their_output),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
        finally:
            os.close(their_input)
            os.close(their_output)
        self._listing = None

    def listing(self) -> tuple[list[str], dict[str, str]]:
        """The benchmarks' names, and the cause for each file that cannot be imported."""
        if not self.side.targets:
            return [], {}
        if self._listing is None:
            if "error" in (answer := self.answer()):
                raise StartError(f"The benchmarks of {self.side.name} cannot start: {answer['error']}")
            self._listing = answer
        return self._listing["names"], self._listing["broken"]

    def ask(self, name: str) -> None:
        if self._process is None:
            self._start()
        self.listing()
        with contextlib.suppress(OSError):  # `answer` finds out why
            self._asking.write(json.dumps(name).encode() + b"\n")

    def answer(self) -> dict[str, Any]:
        """A turn's figures, {"error": cause}, or nothing if the benchmark skipped itself."""
        assert self._process is not None
        deadline = time.monotonic() + self._timeout
        while not select.select([self._answers], [], [], min(1, self._timeout))[0]:
            if time.monotonic() > deadline:
                self.close(patience=0)
                return {"error": f"no answer in {self._timeout:g} s"}
            if self._process.poll() is not None:  # a child of its own may hold the pipe open
                break
        else:
            if line := self._answers.readline():
                return redact(json.loads(line))
        code = self._process.wait()
        self._log.seek(0)
        said = [line for line in self._log.read().decode(errors="replace").splitlines() if line.strip()]
        self.close()
        if code < 0:
            return {"error": f"killed by {signal.Signals(-code).name}"}
        cause = f": {said[-1].removeprefix('E ').strip()}" if said and self._listing is None else ""
        return {"error": redact(f"exited with code {code}{cause}")}

    def close(self, patience: float = _CLOSE_SECONDS) -> None:
        if (process := self._process) is None:
            return
        self._process = None
        family = []
        with contextlib.suppress(psutil.Error):  # now, while those with a session of their own still have their parent
            family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        self._asking.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(patience)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any worker that it left
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            process.wait()
            self._stack.close()
