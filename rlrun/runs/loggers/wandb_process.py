"""Start the process that holds the wandb client, hand it folders, and stop waiting for it in time.

The client lives in a process of its own so that its import, threads, signal handlers, random draws, prints and hangs
never reach a training run. The two exchange one JSON object a line; `wandb_client` is the other end.
"""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from rlrun.runs.redaction import redact

Mode = Literal["auto", "online", "offline", "disabled"]

SERVER_SECONDS = 12.0  # the longest that anything but `rlrun sync` waits for the server
UNHURRIED_SECONDS = 600.0  # only ends a hang
# These would attach the client to somebody else's service, sweep or run.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_RESUME", "WANDB_RESUME_FROM", "WANDB_FORK_FROM")


@dataclass(frozen=True)
class Reply:
    """How sending one folder ended. `detail` is the run's address, or the cause of a failure."""

    outcome: Literal["sent", "busy", "no_login", "unreachable", "failed"]
    detail: str = ""
    rows: int = 0  # those that the server did not have


def settled_mode(configured: Mode) -> Mode:
    """The mode as far as it is known without importing wandb. For `auto`, only the client can tell."""
    if configured != "auto":
        return configured
    if (given := os.environ.get("WANDB_MODE")) in ("offline", "dryrun", "disabled"):
        return "disabled" if given == "disabled" else "offline"
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return "auto"
    config = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb")
    logins = (Path(os.environ.get("NETRC") or "~/.netrc"), Path("~/_netrc"), config / "settings")
    return "auto" if any(os.path.exists(path.expanduser()) for path in logins) else "offline"  # noqa: PTH110


def _environment(mode: Mode, scratch: str) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    if mode != "auto":
        variables["WANDB_MODE"] = mode
    if mode == "offline":  # an offline run's logs stay in the run's folder
        variables = {name: redact(value) if name.startswith("WANDB_") else value for name, value in variables.items()}
        variables.pop("WANDB_API_KEY", None)
    return variables | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),  # noqa: PTH100
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_CACHE_DIR": scratch,
        "OPENBLAS_NUM_THREADS": "1",
    }


class WandbProcess:
    def __init__(self, mode: Mode) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="rlrun-wandb-", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlrun.runs.loggers.wandb_client", mode, self._scratch.name],
            env=_environment(mode, self._scratch.name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Ctrl-C and SIGTERM to the run's process group are for the run to handle
        )
        self._ready = False

    def died(self) -> bool:
        return self._process.poll() not in (None, 0)

    def send(self, **message: Any) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # `reply` tells why
            self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def reply(self, seconds: float) -> Reply:
        """The answer to the last request. The client's import, which needs no server, is not counted in `seconds`."""
        self._ready = self._ready or bool(self._line(UNHURRIED_SECONDS))
        line = self._line(seconds)
        if line is None:
            return Reply("unreachable", f"no answer within {seconds:g} s")
        return Reply(**json.loads(line)) if line else Reply("failed", "the wandb client's process ended")

    def _line(self, seconds: float) -> bytes | None:
        assert self._process.stdout is not None
        poller = select.poll()
        poller.register(self._process.stdout, select.POLLIN)
        return self._process.stdout.readline() if poller.poll(seconds * 1000) else None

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
        self._scratch.cleanup()
