"""The one loop: step the trainer to its budget, and write rows, evaluations and checkpoints on the way."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rlrun.config.schema import RunConfig
from rlrun.errors import RlrunError
from rlrun.runs import metrics
from rlrun.runs.metrics import MetricsWriter, Row
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.inference.evaluation import CannotOpenError, evaluate
from rlrun.training.resume.checkpoints import POLICY, Checkpoints, State, write_state
from rlrun.training.resume.signals import StopRequest

log = logging.getLogger(__name__)


@dataclass
class Counters:
    """What the loop counts, beside the trainer's own state. Offline, its `frames` are updates.

    Checkpoints store these fields by name, under "tally".
    """

    row_frames: int = 0  # where the last row was written
    eval_frames: int = 0
    film_frames: int = 0  # where the last video was recorded
    score: float | None = None
    episodes: int = 0
    train_seconds: float = 0.0
    row_seconds: float = 0.0  # `train_seconds` at the last row
    total_seconds: float = 0.0  # of earlier processes, up to their checkpoint
    batched: int = 1  # the most seeds that trained together. Each counts an equal share of their time


@dataclass(frozen=True)
class Span:
    """The steps that a loop wants taken before it has anything else to do: at least one."""

    loop: "Loop"
    until: float  # a global step
    deadline: float  # by `time.perf_counter()`

    def is_over(self) -> bool:
        loop = self.loop
        return loop.trainer.global_step >= self.until or bool(loop.stop.signal) or time.perf_counter() >= self.deadline

    def count(self, seconds: float, batched: int = 1) -> None:
        counters = self.loop.counters
        counters.train_seconds, counters.batched = counters.train_seconds + seconds, max(counters.batched, batched)

    def train(self) -> None:
        began, step = time.perf_counter(), self.loop.trainer.step
        step()
        while not self.is_over():
            step()
        self.count(time.perf_counter() - began)


@dataclass
class Loop:
    config: RunConfig
    trainer: BaseTrainer
    counters: Counters
    writer: MetricsWriter
    checkpoints: Checkpoints
    stop: StopRequest
    on_row: Callable[[Row], None]
    started: float  # `time.perf_counter()` when this process began the run
    on_video_due: Callable[[], None] = lambda: None
    saved_failure: bool = field(default=False, init=False)  # an evaluation failed, and a checkpoint holds all training
    _alone: bool = field(default=False, init=False)  # the environment allows no second copy while it trains
    score_warning: str | None = field(default=None, init=False)  # about the final evaluation
    _warned_of_cut: bool = field(default=False, init=False)

    def spans(self) -> Iterator[Span]:
        """Have the caller train to the budget, and evaluate. Raises `Stopped` at a moment when `save` can be called."""
        trainer, budget = self.trainer, self.config.budget
        interval = self.config.checkpoint.every_seconds
        save_at = math.inf if interval is None else time.perf_counter() + interval
        if self.config.offline:
            trainer.close_env()
        self._show_doubts()
        while True:
            if trainer.global_step >= budget:
                self._end_training()
                self._report()
                return
            self._report()
            if trainer.global_step >= self._next_video():
                self.on_video_due()
                self.counters.film_frames = trainer.global_step
            self.stop.poll()
            if time.perf_counter() >= save_at and (trainer.global_step or trainer.learner.updates):
                self.save()
                save_at = time.perf_counter() + (interval or 0)

            yield Span(self, min(budget, self._next_row(), self._next_evaluation(), self._next_video()), save_at)

    def _end_training(self) -> None:
        """Put the weights on disk before anything else can fail, and free the simulator for the evaluation."""
        trainer, config = self.trainer, self.config
        trainer.learner.check(trainer.frames)
        if not all(weight.isfinite().all() for weight in trainer.agent.parameters()):
            raise RlrunError(f"The weights became NaN at gradient step {trainer.learner.updates}.")
        write_state(self.checkpoints.folder / POLICY, State(trainer.agent.state_dict(), {}))
        self._show_doubts()
        if config.checkpoint.every_seconds is not None:  # so that not even a crash of the process repeats training
            self._try_to_save()
        trainer.close_env()
        if trainer.learner.parts and not trainer.learner.updates:
            log.warning(
                "No update was made in %s frames, so the score is an untrained policy's. "
                "Raise train.frames, or lower algo.warmup_frames.", f"{trainer.frames:,}"
            )  # fmt: skip

    def _try_to_save(self) -> bool:
        try:
            self.save()
        except OSError as error:
            log.warning("No checkpoint was saved: %s.", error.strerror)
            return False
        return True

    def _show_doubts(self) -> None:
        for doubt in () if self.trainer.env.closed else self.trainer.env.simulator.doubts():
            log.warning("%s", doubt)

    def _evaluate(self) -> Row:
        """Empty if the environment allows no copy beside the one that trains."""
        config, final = self.config, self.trainer.global_step >= self.config.budget
        if self._alone and not final:
            return {}

        def warn(message: str) -> None:
            if final or not self._warned_of_cut:
                log.warning("%s", message)
            self._warned_of_cut = True
            self.score_warning = message if final else None

        try:
            return evaluate(self.trainer.agent, config, config.eval.episodes, self.stop.poll, warn)
        except Exception as error:
            if isinstance(error, CannotOpenError) and not self.trainer.env.closed:
                self._alone = True
                log.warning("Only the final policy is evaluated, since no copy opens beside training's. %s", error)
                return {}
            self.saved_failure = self._try_to_save()
            raise

    def _next_row(self) -> float:
        return _next_multiple(self.counters.row_frames, self.config.train.log_every)

    def _next_video(self) -> float:
        return _next_multiple(self.counters.film_frames, self.config.video.every)

    def _next_evaluation(self) -> float:
        last = self.counters.eval_frames
        first = math.inf if last else self.trainer.first_evaluation
        return min(_next_multiple(last, self.config.eval.every), first, self.config.budget)

    def _report(self) -> None:
        """Write a row if one is due. If a stop interrupts the evaluation, the row is still due on resume."""
        trainer, counters = self.trainer, self.counters
        step, evaluating = trainer.global_step, trainer.global_step >= self._next_evaluation()
        if step == counters.row_frames or not (evaluating or step >= self._next_row()):
            return
        trainer.learner.check(trainer.frames)
        self._show_doubts()
        row: Row = {metrics.FRAMES: trainer.frames, metrics.UPDATES: trainer.learner.updates}
        if evaluating:
            row |= self._evaluate()
            counters.eval_frames, counters.score = step, row.get(metrics.EVAL_RETURN)
        if episodes := trainer.env.finished:
            row[metrics.TRAIN_RETURN] = sum(episode.total_reward for episode in episodes) / len(episodes)
            row[metrics.TRAIN_LENGTH] = sum(episode.length for episode in episodes) / len(episodes)
            if successes := trainer.env.successes:  # an episode that says nothing has not succeeded
                row[metrics.TRAIN_SUCCESS] = sum(successes) / len(episodes)
                successes.clear()
            counters.episodes += len(episodes)
            episodes.clear()
        row[metrics.TRAIN_EPISODES] = counters.episodes
        row |= trainer.learner.take_metrics()
        row[metrics.TIME_TRAIN] = counters.train_seconds
        row[metrics.TIME_TOTAL] = self._total_seconds()
        pace = (step - counters.row_frames) / (counters.train_seconds - counters.row_seconds)
        row |= {metrics.TIME_FPS: 0.0, metrics.TIME_UPS: pace} if self.config.offline else {metrics.TIME_FPS: pace}
        counters.row_frames, counters.row_seconds = step, counters.train_seconds
        for name, value in row.items():
            if not math.isfinite(value):
                raise RlrunError(f"{name} is {value} at {self.config.unit} {step}. Check the environment's rewards.")
        self.writer.append(row)
        self.on_row(row)

    def _total_seconds(self) -> float:
        return self.counters.total_seconds + time.perf_counter() - self.started

    def save(self) -> None:
        state = self.trainer.state()
        counters = dataclasses.replace(self.counters, total_seconds=self._total_seconds())
        values = state.values | {"tally": dataclasses.asdict(counters), "metrics_size": self.writer.size}
        self.writer.sync()
        self.checkpoints.save(self.trainer.global_step, State(state.tensors, values))
        log.debug("Saved a checkpoint at %s %d.", self.config.unit, self.trainer.global_step)


def _next_multiple(after: int, every: int | None) -> float:
    return (after // every + 1) * every if every else math.inf
