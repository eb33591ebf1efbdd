"""Carry out the runs of several seeds in one process. Each ends exactly as it would have alone."""

import contextlib
import contextvars
import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import torch

from rlrun.runs.folder import Result
from rlrun.training.device import tuned_process
from rlrun.training.loop import Span
from rlrun.training.rng import OwnGlobals
from rlrun.training.run import TrainingRun
from rlrun.training.seeds.lockstep import Lockstep, Seed, obstacle

log = logging.getLogger(__name__)


class Member:
    """One seed's run, which takes turns with the others at all but training."""

    def __init__(
        self,
        run: TrainingRun,
        on_end: Callable[[Result | Exception], None],
        turn: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        """`turn` is entered around all that the run does alone, `on_end` included."""
        self.run, self._on_end, self._turn = run, on_end, turn
        self.span: Span | None = None  # what it waits for; None before its start and after its end
        self.generators = OwnGlobals()
        self._spans, self._context = run.spans(), contextvars.copy_context()

    @contextlib.contextmanager
    def _own_turn(self) -> Iterator[None]:
        if self.span:
            torch.set_num_threads(int(self.run.config.threads))
        with self._turn(), self.generators:
            yield

    def advance(self, error: Exception | None = None) -> None:
        """Go on to its next span, or to its end. `error` is what its last span raised."""
        with self._own_turn():
            self.span = None
            try:
                self.span = (
                    self._context.run(self._spans.throw, error) if error else self._context.run(next, self._spans)
                )
            except StopIteration as finished:
                self._on_end(finished.value)
            except Exception as failure:
                self._on_end(failure)

    def finish_alone(self) -> None:
        while span := self.span:
            try:
                with self._own_turn():
                    self._context.run(span.train)
            except Exception as error:
                self.advance(error)
            else:
                self.advance()

    def tell(self, message: str) -> None:
        with self._turn():
            self._context.run(log.info, "%s", message)

    def abandon(self) -> None:
        """Leave it at its last checkpoint."""
        self._context.run(self._spans.close)


def train_together(members: Sequence[Member]) -> None:
    """An error that belongs to no single run is raised, and leaves those that have not ended unfinished."""
    with tuned_process(), contextlib.ExitStack() as stack:
        ready: list[Member] = []
        for member in members:
            stack.callback(member.abandon)
            member.run.started, member.run.seeds = time.perf_counter(), len(members)
            member.advance()
            if member.span and (
                reason := obstacle(member.run.config, member.span.loop.trainer, (ready or [member])[0].run.config)
            ):
                member.tell(f"This seed shares its process, but trains singly: {reason}.")
                member.finish_alone()
                gc.collect()  # its replay buffer, before the next seed makes one
            elif member.span:
                ready.append(member)
        if len(ready) == 1:
            ready[0].finish_alone()
            return
        for member in ready:
            member.tell(f"It is one of {len(ready)} seeds that train together.")
        while ready := [member for member in ready if member.span]:
            _train_until_one_ends(ready)


def _train_until_one_ends(members: Sequence[Member]) -> None:
    torch.set_num_threads(int(members[0].run.config.threads))
    seeds = [Seed(member.span.loop.trainer, member.generators) for member in members if member.span]
    with contextlib.closing(Lockstep(seeds, members[0].run.config)) as lockstep:
        while len(spans := [member.span for member in members if member.span]) == len(members):
            began, errors = time.perf_counter(), lockstep.step()
            while not (errors or any(map(Span.is_over, spans))):
                errors = lockstep.step()
            share = (time.perf_counter() - began) / len(members)
            for place, (member, span) in enumerate(zip(members, spans, strict=True)):
                span.count(share, len(members))
                if place in errors or span.is_over():
                    member.advance(errors.get(place))
