"""The wandb logger. The training loop hands it nothing: the client reads the run's files.

Online, it follows `metrics.jsonl` while the run goes on. Offline nobody is watching, so it starts once the run has
ended, and takes neither memory nor a core from the training.
"""

import dataclasses
import functools
import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar

from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.loggers.interface import Logger
from rlrun.runs.loggers.wandb_process import (
    ENDED,
    SERVER_SECONDS,
    UNHURRIED_SECONDS,
    Mode,
    Reply,
    WandbProcess,
    settled_mode,
)
from rlrun.runs.metrics import Row

log = logging.getLogger(__name__)

_INTERRUPTED_SECONDS = 5.0  # somebody is waiting for the exit, and the next attempt sends what is left
_shared: ContextVar[Callable[[], WandbProcess] | None] = ContextVar("offline client", default=None)


@contextmanager
def sharing_offline_client() -> Iterator[None]:
    """The runs in this block write their offline copies through one client, and so pay for its import once."""
    with ExitStack() as stack:
        stack.callback(
            _shared.reset, _shared.set(functools.cache(lambda: stack.enter_context(closing(WandbProcess("offline")))))
        )
        yield


class WandbLogger(Logger):
    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.path.absolute()
        self._mode = settled_mode(folder.manifest().config["logger"]["mode"])
        self._live = self._start(self._mode) if self._mode in ("auto", "online") else None
        self._announced = False

    def row(self, row: Row) -> None:
        if self._live and not self._announced and (address := self._live.address()):
            self._announced = True
            log.info("wandb: %s", address)

    def close(self, result: Result | None) -> None:
        sync = f"rlrun sync {shlex.quote(str(self._path))}"
        reply = None
        if self._live:
            seconds = SERVER_SECONDS if result else _INTERRUPTED_SECONDS
            if (reply := _finish(self._live, result, seconds)) == ENDED:  # Slurm signals every process of a job
                reply = _finish(self._start(self._mode), result, seconds)
            if reply.status == "sent":
                log.log(logging.INFO if result else logging.DEBUG, "wandb: %s", reply.detail)
                return
            if reply.status == "deleted":
                log.warning("wandb lacks this run: %s.", reply.detail)
                return
            if reply.status != "no_login":
                log.warning("wandb may lack part of this run (%s). Upload it later with: %s", reply.detail, sync)
                return
        if self._mode == "online":
            log.warning("logger.mode=online, but you are not logged in. Run `wandb login`, then: %s", sync)
        if result and self._mode != "disabled":
            reply = self._write_offline(result)
            if reply.status == "sent":
                log.info("wandb is offline. Upload this run with: %s", sync)
            else:
                log.warning("wandb's offline copy was not written (%s). This still works: %s", reply.detail, sync)

    def _write_offline(self, result: Result) -> Reply:
        if shared := _shared.get():
            shared().send(path=str(self._path), follow=True)
            shared().send(result=dataclasses.asdict(result))
            if (reply := shared().reply(UNHURRIED_SECONDS)) != ENDED:
                return reply
        return _finish(self._start("offline"), result, UNHURRIED_SECONDS)

    def _start(self, mode: Mode) -> WandbProcess:
        process = WandbProcess(mode)
        process.send(path=str(self._path), follow=True)
        return process


def _finish(process: WandbProcess, result: Result | None, seconds: float) -> Reply:
    with closing(process):
        process.send(result=result and dataclasses.asdict(result))
        return process.reply(seconds)
