"""Start the process that holds the wandb client, hand it folders, and stop waiting for it in time.

The client lives in a process of its own so that its import, threads, signal handlers, random draws, prints and hangs
never reach a training run. The two exchange one JSON object a line; `wandb_client` is the other end.
"""

import contextlib
import io
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from rlrun.runs.redaction import redact

Mode = Literal["auto", "online", "offline", "disabled"]

REPLY_DESCRIPTOR = "RLRUN_REPLY_DESCRIPTOR"  # a pipe apart from stdout, where wandb may print
SERVER_SECONDS = 12.0  # the longest that anything but `rlrun sync` waits for the server
UNHURRIED_SECONDS = 600.0  # only ends a hang
# These would attach the client to somebody else's service, sweep or run.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_RESUME", "WANDB_RESUME_FROM", "WANDB_FORK_FROM")


@dataclass(frozen=True)
class Reply:
    """How sending one folder ended. `detail` is the run's address, or the cause of a failure."""

    status: Literal["sent", "busy", "deleted", "no_login", "unreachable", "failed"]
    detail: str = ""
    rows: int = 0  # those that the server did not have


ENDED = Reply("failed", "the wandb client's process ended")


def settled_mode(configured: Mode) -> Mode:
    """The mode as far as it is known without importing wandb. For `auto`, only the client can tell."""
    if configured != "auto":
        return configured
    if (given := os.environ.get("WANDB_MODE")) in ("offline", "dryrun", "disabled"):
        return "disabled" if given == "disabled" else "offline"
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return "auto"
    config = os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb"
    logins = (os.environ.get("NETRC") or "~/.netrc", "~/_netrc", f"{config}/settings")
    # Unlike pathlib, these do not raise where a container has no home, or another user's.
    return "auto" if any(os.path.exists(os.path.expanduser(path)) for path in logins) else "offline"  # noqa: PTH110, PTH111


def _environment(mode: Mode, scratch: str) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    if mode != "auto":
        variables["WANDB_MODE"] = mode
    if mode == "offline":  # an offline run's logs stay in the run's folder
        variables |= {name: redact(variables[name]) for name in ["WANDB_BASE_URL"] if name in variables}
    return variables | {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_CACHE_DIR": scratch,
        "OPENBLAS_NUM_THREADS": "1",
    }


class WandbProcess:
    def __init__(self, mode: Mode) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="rlrun-wandb-", ignore_cleanup_errors=True)
        ours, theirs = os.pipe()
        self._replies = io.FileIO(ours)  # unbuffered, so that `poll` sees all that is unread
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.runs.loggers.wandb_client", mode, self._scratch.name],
            env=_environment(mode, self._scratch.name) | {REPLY_DESCRIPTOR: str(theirs)},
            pass_fds=[theirs],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Ctrl-C and SIGTERM to the run's process group are for the run to handle
        )
        os.close(theirs)
        self._ready = False
        self._address: str | None = None
        self._reply: Reply | None = None

    def send(self, **message: Any) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # `reply` tells why
            self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def address(self) -> str | None:
        """The web page of the run that is being followed, once the server has taken it. Never waits."""
        while not self._reply and self._receive(0):
            pass
        return self._address

    def reply(self, seconds: float) -> Reply:
        """The answer to the last request. The client's import, which needs no server, is not counted in `seconds`."""
        if not (self._ready or self._reply):
            self._receive(UNHURRIED_SECONDS)
        deadline = time.monotonic() + seconds
        while not self._reply and self._receive(max(0, deadline - time.monotonic())):
            pass
        reply, self._reply = self._reply, None
        return reply or Reply("unreachable", f"no answer within {seconds:g} s")

    def _receive(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        if not poller.poll(seconds * 1000):
            return False
        line = self._replies.readline()
        match json.loads(line) if line else None:
            case {"ready": True}:
                self._ready = True
            case {"address": address}:
                self._address = address
            case {"reply": reply}:
                self._reply = Reply(**reply)
            case _:
                self._reply = ENDED
        return True

    def close(self) -> None:
        """End the process and wandb's service, which has a session of its own. A reply comes after the last write."""
        children = []
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error):
                children = psutil.Process(self._process.pid).children(recursive=True)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        with self._process:
            self._process.kill()
        self._replies.close()
        self._scratch.cleanup()


def send(folders: Iterable[Path], mode: Mode, seconds: float) -> Iterator[Reply]:
    """A reply for each folder, waiting `seconds` for it. It stops after one that all the rest would get too."""
    with contextlib.closing(WandbProcess(mode)) as process:
        for folder in folders:
            process.send(path=str(folder.absolute()))
            yield (reply := process.reply(seconds))
            if reply.status in ("no_login", "unreachable") or reply == ENDED:
                return
