"""The process that holds the wandb client; `wandb_process` starts it. No other module imports wandb.

A row's wandb step is its place in `metrics.jsonl`. The server says which step it expects next, and sending starts
there. That one rule makes a resume, a retry and a repeated `rlrun sync` free of gaps and of repeats.
"""

import contextlib
import dataclasses
import json
import os
import queue
import re
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn, cast

import wandb

from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.locks import LockedError, exclusive
from rlrun.runs.loggers.logged_run import LoggedRun, describe_run, read_logged_run
from rlrun.runs.loggers.wandb_process import REPLY_DESCRIPTOR, Reply
from rlrun.runs.metrics import Row
from rlrun.runs.redaction import redact

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0
_ORPHAN_SECONDS = 5
# `finish` returns normally after the client has given up on an upload. Only its log tells.
_REFUSAL = re.compile(
    r"(?:filestream: fatal error|file transfer: upload: failed)(?:.*?(: [45]\d\d [\w ]*?)(?= url|:))?"
)

# The client would otherwise describe this helper process, store its arguments and the git remote's address with any
# password in it, and probe a cloud's metadata service.
_SETTINGS: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "save_code": False,
    "disable_code": True,
    "disable_git": True,
    "sagemaker_disable": True,
    "symlink": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "init_timeout": 10.0,
    "finish_timeout": 120.0,
    "finish_timeout_raises": True,
    "stop_fn": lambda: None,  # the web page's stop button has no say over a run
}


class _Mirror:
    """One open wandb run."""

    def __init__(self, path: Path, logged: LoggedRun, scratch: Path | None) -> None:
        """Online, the client's files go to `scratch`. Without it, they are the folder's one offline run."""
        if scratch is None:
            for earlier in (path / "wandb").glob("offline-run-*"):
                shutil.rmtree(earlier)
        os.environ["WANDB_DATA_DIR"] = str(scratch or path / "wandb")  # where tables wait for their upload
        self._path = path
        self._run = wandb.init(
            **logged.identity(),
            dir=scratch or path,
            mode="online" if scratch else "offline",
            resume="allow" if scratch else None,
            reinit="create_new",
            settings=wandb.Settings(**_SETTINGS, git_commit=logged.commit),
        )
        self.address = redact(self._run.url or "")
        self._run.define_metric(logged.axis, hidden=True)
        self._run.define_metric("*", step_metric=logged.axis)
        # The client itself drops a step that the server has, should the summary be behind the history.
        self._first = self.next = int(self._run.summary.get("_step", -1)) + 1

    def add(self, rows: list[Row]) -> None:
        """Log the rows from step `self.next` on. The last stays open, for a video to join it."""
        for row in rows:
            self._run.log(row, step=self.next)
            self.next += 1

    def finish(self, logged: LoggedRun) -> Reply:
        self.add(logged.rows[self.next :])
        media: dict[str, Any] = {}
        for video in (self._path / name for name in logged.videos):
            if video.is_file():
                media[f"video/{video.stem}"] = wandb.Video(str(video), format=cast(Any, video.suffix[1:]))
        for name, rows in logged.tables.items():
            media[name] = wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])
        last_is_open = self.next > self._first and self._run.step == self.next - 1
        if media and (last_is_open or self.next == 0):
            self._run.log(media, step=max(self.next - 1, 0))
        else:  # the last row is on the server, and a new one would repeat its x
            self._run.summary.update(media)
        self._run.summary.update(dict(logged.summary))
        if logged.status == "unfinished":
            self._run.mark_preempting()
        client_log = Path(self._run.settings.log_internal)
        self._run.finish(exit_code=int(logged.status != "finished"))
        if refusal := _REFUSAL.search(client_log.read_text(errors="replace")):
            return Reply("failed", f"the server refused an upload{refusal[1] or ''}")
        return Reply("sent", self.address, self.next - self._first)


def _follow(folder: RunFolder, scratch: Path | None, inbox: queue.Queue[Any]) -> Reply:
    """Mirror a run while it trains, until the message that says how it ended."""
    mirror, end, offset = None, None, 0
    while mirror is None:
        try:
            mirror = _Mirror(folder.path, describe_run(folder, None), scratch)
        except wandb.errors.CommError as error:
            if not inbox.empty() or end is not None or not _is_outage(error):
                raise
            end = _next(inbox, _RETRY_SECONDS)
    _tell(address=mirror.address)
    seen = 0
    while end is None and (end := _next(inbox, _POLL_SECONDS)) is None:
        with folder.metrics_file.open("rb") as file:
            file.seek(offset)
            *lines, _unfinished = file.read().split(b"\n")
        mirror.add([json.loads(line) for line in lines[mirror.next - seen :]])
        offset += sum(len(line) + 1 for line in lines)
        seen += len(lines)
    return mirror.finish(describe_run(folder, end["result"] and Result(**end["result"])))


def _next(inbox: queue.Queue[Any], seconds: float) -> Any:
    try:
        return inbox.get(timeout=seconds)
    except queue.Empty:
        return None


def _logged_in() -> bool:
    return wandb.setup().settings.mode == "online" and wandb.login(prompt=False, verify=False)


def _answer(request: dict[str, Any], scratch: Path | None, inbox: queue.Queue[Any]) -> Reply:
    path, follow = Path(request["path"]), request.get("follow", False)
    try:
        if scratch and not _logged_in():
            return Reply("no_login")
        (path / "wandb").mkdir(exist_ok=True)
        # Two clients on one run would write over each other's rows. A killed run's client takes a moment to leave.
        patience = None if follow else 0 if RunFolder(path).in_use() else 2 * _ORPHAN_SECONDS
        with exclusive(path / "wandb" / ("online.lock" if scratch else "offline.lock"), patience):
            if follow:
                return _follow(RunFolder(path), scratch, inbox)
            logged = read_logged_run(path)
            return _Mirror(path, logged, scratch).finish(logged)
    except LockedError:
        return Reply("busy", "another process is uploading it")
    except Exception as error:
        cause = redact(str(error).strip().partition("\n")[0].rstrip(".")) or type(error).__name__
        if "previously created and deleted" in cause:
            return Reply("deleted", "it was deleted on wandb, which never takes a run's id again")
        return Reply("unreachable" if _is_outage(error) else "failed", cause)


def _is_outage(error: Exception) -> bool:
    """Whether every other run would meet it too. The client also times out retrying after a conflict over one run."""
    if not isinstance(error, wandb.errors.CommError):
        return isinstance(error, TimeoutError)
    if status := re.search(r"(?:HTTP|error) (\d{3})\b", str(error)):
        return status[1] in ("401", "408", "429") or status[1].startswith("5")
    return isinstance(error, wandb.errors.AuthenticationError) or bool(re.search(r"(?i)timed? ?out", str(error)))


def _tell(**message: Any) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(int(os.environ[REPLY_DESCRIPTOR]), json.dumps(message).encode() + b"\n")


def _leave(scratch: Path) -> NoReturn:
    """Exit without the client's exit hooks, which would wait for the server. Its service follows by itself."""
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _listen(inbox: queue.Queue[Any], scratch: Path) -> None:
    for line in sys.stdin:
        inbox.put(json.loads(line))
    inbox.put({"result": None})  # the parent was killed: send what can be sent in a moment
    time.sleep(_ORPHAN_SECONDS)
    _leave(scratch)


def main(mode: str, scratch: Path) -> None:
    inbox: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(inbox, scratch), daemon=True).start()
    _tell(ready=True)
    while "path" in (request := inbox.get()):
        reply = _answer(request, None if mode == "offline" else scratch, inbox)
        _tell(reply=dataclasses.asdict(reply))
        if reply.status == "no_login":
            break
    _leave(scratch)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
