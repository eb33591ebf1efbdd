"""One run from start to end: check it, start or resume it, run the loop, and record how it ended."""

import contextlib
import dataclasses
import errno
import logging
import shlex
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from rlrun.algorithms.loading import with_action_encoding
from rlrun.config.schema import RunConfig
from rlrun.envs.rendering import rendering_problem
from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.runs import continuity
from rlrun.runs.folder import Manifest, Result, RunFolder, fresh_path
from rlrun.runs.logfile import logging_to
from rlrun.runs.loggers import Logger, open_logger
from rlrun.runs.metrics import MetricsWriter, Row
from rlrun.runs.redaction import redact
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.device import choose_threads, tuned_process
from rlrun.training.inference.video import record_video
from rlrun.training.loop import Counters, Loop, Span
from rlrun.training.resume.checkpoints import Checkpoints
from rlrun.training.resume.rewind import rewind_metrics
from rlrun.training.resume.signals import Stopped, StopRequest
from rlrun.training.setup import manifest
from rlrun.training.setup.build import open_trainer
from rlrun.training.setup.compile import check_compiler, compile_if_wanted

log = logging.getLogger(__name__)

FINAL_VIDEO = "final.mp4"


@dataclass
class TrainingRun:
    config: RunConfig
    force: bool = False  # go on under changed code or settings
    accept_finished: bool = False  # a finished run is then an answer, not an error
    stop: StopRequest = field(default_factory=StopRequest)
    on_row: Callable[[Row], None] = lambda row: None
    started: float = field(default_factory=time.perf_counter)
    seeds: int = 1  # how many runs share its process, itself included

    def __post_init__(self) -> None:
        chosen = self.config.run_dir
        self.folder = RunFolder(Path(chosen).expanduser().absolute() if chosen else fresh_path(self.config.case_name))
        self.config = dataclasses.replace(self.config, run_dir=str(self.folder.path))

    def execute(self) -> Result:
        """Returns a finished run's result. Raises `RlrunError` if it fails, and `NoAnswerError` if it is stopped."""
        with tuned_process(), contextlib.closing(self.spans()) as spans:
            try:
                span = next(spans)
                while True:
                    try:
                        span.train()
                    except (Exception, Stopped) as error:
                        span = spans.throw(error)
                    else:
                        span = next(spans)
            except StopIteration as finished:
                result: Result = finished.value
                return result

    def spans(self) -> Generator[Span, None, Result]:
        """All of `execute` but the training itself, which is left to the caller, who throws in any error of it."""
        with contextlib.ExitStack() as stack:
            torch.set_num_threads(1)  # until `threads` is settled
            stored = None
            if existed := self.folder.manifest_file.exists():
                stack.enter_context(self.folder.locked())
                stored = self.folder.manifest()
                self.config = manifest.as_settled(self.config, stored)
                if result := self._check_stored(stored):
                    return result

            self.config = with_action_encoding(self.config)
            trainer = open_trainer(self.config, None, stack, self.seeds)
            check_compiler(self.config, trainer.agent.device)
            if self.config.video.enabled is True and (problem := rendering_problem(trainer.env.description)):
                raise UsageError(f"video.enabled=true, but {problem}.")
            if not existed:  # a bad config leaves no folder behind
                stack.enter_context(self.folder.locked())
                self.folder.require_unused()
            try:
                stack.enter_context(logging_to(self.folder.log_file))
                return (yield from self._conclude(self._open_loop(trainer, stored, stack)))
            except OSError as error:
                raise RlrunError(self._explain(error)) from error

    def _check_stored(self, stored: Manifest) -> Result | None:
        """Refuse early what needs no trainer to refuse. Returns the result if there is nothing left to do."""
        path, result = self.folder.path, self.folder.result()
        changes = continuity.setting_changes(stored.config, redact(self.config.to_dict()))
        if result is None or result.status != "finished":
            manifest.refuse_changes(changes, path, self.force)
            return None
        if not self.accept_finished:
            raise UsageError(f"{path} holds a finished run, which is never overwritten. Choose another run_dir.")
        if self.config.budget <= (result.updates if self.config.offline else result.frames):
            if changes:
                raise UsageError(f"{path} holds a finished run with other settings: {'; '.join(changes)}.")
            log.info("This run has already finished.")
            return result
        if not Checkpoints(self.folder.checkpoints, {}).exist():
            raise UsageError(f"{path} kept only its policy, so it cannot go on. That takes checkpoint.keep=all.")
        manifest.refuse_changes(changes, path, self.force)
        return None

    def _open_loop(self, trainer: BaseTrainer, stored: Manifest | None, stack: contextlib.ExitStack) -> Loop:
        folder, config = self.folder, self.config
        torch.set_num_threads(threads := choose_threads(config, trainer.agent))
        trainer.horizon = stored.derived[manifest.HORIZON] if stored else trainer.horizon
        config = dataclasses.replace(
            manifest.with_hash(config, trainer), device=str(trainer.agent.device), threads=threads
        )
        present = manifest.describe(config, trainer)
        if stored:
            present = manifest.continued(stored, present, folder.path, self.force)

        checkpoints = Checkpoints(folder.checkpoints, trainer.learner.batches.storages)
        compiled = compile_if_wanted(config, trainer, bool(stored and stored.config["compile"]))
        trainer.env.simulator.warm_up()
        self.stop.poll()  # a signal that killed the compiler must not settle the run as eager
        if (config.compile is True and not compiled) or (stored and stored.derived.get(manifest.UNCOMPILED)):
            present = dataclasses.replace(present, derived=present.derived | {manifest.UNCOMPILED: True})
        self.config = config = dataclasses.replace(config, compile=compiled)
        present = dataclasses.replace(present, config=present.config | {"compile": compiled})

        state = checkpoints.load(trainer.tensors()) if stored else None
        unsaved = trainer.unsaved_state()
        if state is None:
            if (result := folder.result()) and result.status == "finished":
                raise UsageError(f"{folder.path} has no whole checkpoint to go on from. Its result is kept.")
            checkpoints.set_aside()
            if stored and not present.exact:  # from frame 0 it is a new run, with nothing to differ from
                present = manifest.describe(config, trainer)
            if unsaved:
                log.warning("%s would not resume exactly: %s.", config.algo["name"], unsaved)
            trainer.begin()
            log.info("Training %s for %s in %s", config.case_name, f"{config.budget:,} {config.unit}s", folder.path)
        else:
            if problem := trainer.restore(state) or unsaved:
                log.warning("This run is no longer exactly repeatable: %s.", problem)
                present = manifest.inexact(present, problem)
            log.info("Resuming %s at %s in %s", config.case_name, f"{config.unit} {trainer.global_step:,}", folder.path)
            if config.budget > trainer.horizon:
                log.info("Schedules still end at %s, and hold their last value.", f"{config.unit} {trainer.horizon:,}")

        self.stop.at_once = False
        folder.result_file.unlink(missing_ok=True)
        folder.write_manifest(present)
        counters = Counters(**state.values["tally"]) if state else Counters()
        size = rewind_metrics(folder.metrics_file, counters.row_frames, state.values["metrics_size"]) if state else 0
        writer = MetricsWriter(folder.metrics_file, size)
        stack.callback(writer.close)
        return Loop(config, trainer, counters, writer, checkpoints, self.stop, self.on_row, self.started)

    def _conclude(self, loop: Loop) -> Generator[Span, None, Result]:
        """Run the loop, and write down how it ended."""
        logger = open_logger(self.folder)

        def on_row(row: Row) -> None:
            logger.row(row)
            self.on_row(row)

        loop.on_row = on_row
        loop.on_video_due = lambda: self._record_video(loop, logger, f"at-{loop.trainer.global_step:012d}.mp4")
        outcome = None
        try:
            yield from self._train(loop, logger)
            outcome = _result(loop)
        except NoAnswerError:
            raise
        except Exception as error:
            if not isinstance(error, RlrunError | OSError):
                log.error("The run raised an exception.", exc_info=True)  # a bug, in rlrun or in the user's code
            outcome = _result(loop, redact(self._explain(error)))
            raise RlrunError(f"{outcome.error}\n{self._what_is_kept(loop)}") from error
        finally:
            logger.close(outcome)
            if outcome is not None:
                self.folder.write_result(outcome)
        if self.config.checkpoint.keep == "policy":
            loop.checkpoints.clear()
        return outcome

    def _what_is_kept(self, loop: Loop) -> str:
        path, step = shlex.quote(str(self.folder.path)), loop.trainer.global_step
        if not loop.saved_failure:
            return f"The run's folder is {self.folder.path}"
        if step >= self.config.budget:
            return f"Only the final evaluation failed, and the policy is saved. Repeat it with:\n  rlrun resume {path}"
        return (
            f"An evaluation failed, and the run is saved at {self.config.unit} {step:,}. To go on without evaluating "
            f"before the end:\n  rlrun resume {path} --force eval.every=0"
        )

    def _train(self, loop: Loop, logger: Logger) -> Iterator[Span]:
        try:
            yield from loop.spans()
            if self.config.checkpoint.keep == "all":
                loop.save()
            self._record_video(loop, logger, FINAL_VIDEO)
        except Stopped:
            loop.save()
            raise NoAnswerError(
                f"Stopped by {self.stop.signal and self.stop.signal.name}, and saved at {self.config.unit} "
                f"{loop.trainer.global_step:,}. Go on with:\n  rlrun resume {shlex.quote(str(self.folder.path))}"
            ) from None

    def _record_video(self, loop: Loop, logger: Logger, name: str) -> None:
        """A renderer that fails costs the video, and not the run."""
        if not self.config.video.enabled:
            return
        try:
            if problem := rendering_problem(loop.trainer.env.description):
                log.info("No video: %s.", problem)
                return
            record_video(loop.trainer.agent, self.config, self.folder.videos / name, self.stop.poll)
        except Exception as error:
            log.warning("No video: %s", self._explain(error))
        else:
            logger.video(self.folder.videos / name, loop.trainer.global_step)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return (
                f"The disk is full ({error.strerror}). The last good checkpoint, if there was one, is kept: "
                f"free some space, then run `rlrun resume {shlex.quote(str(self.folder.path))}`."
            )
        return str(error) if isinstance(error, RlrunError) else f"{type(error).__name__}: {error}"


def _result(loop: Loop, error: str | None = None) -> Result:
    trainer = loop.trainer
    return Result(
        status="failed" if error else "finished",
        score=None if error else loop.counters.score,
        frames=trainer.frames,
        updates=trainer.learner.updates,
        seconds=loop.counters.train_seconds,
        batched=loop.counters.batched,
        fingerprint=None if error else trainer.agent.fingerprint(),
        error=error,
        warning=loop.score_warning,
    )
