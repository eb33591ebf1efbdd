"""Prove a device by training on it: it learns, CUDA graphs agree with eager, a run resumes, and how fast it is."""

import contextlib
import dataclasses
import functools
import importlib.util
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from rlrun.config.compose import load_config
from rlrun.config.overrides import text_override
from rlrun.doctor.diagnosis import Diagnosis
from rlrun.doctor.installation import diagnose
from rlrun.errors import NoAnswerError, RlrunError
from rlrun.host import CPU
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.runs.metrics import Row, evaluations
from rlrun.runs.redaction import redact
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.device import choose_device, tuned_process
from rlrun.training.inference.load import load_agent
from rlrun.training.rng import OwnGlobals
from rlrun.training.run import TrainingRun
from rlrun.training.seeds.lockstep import Lockstep, Seed
from rlrun.training.setup.build import open_trainer

log = logging.getLogger(__name__)

_QUIET = ("logger=none", "video.enabled=false", "eval.every=0", "threads=1")
_PPO = ("algo=ppo", "env=cartpole")
_BRIEF = ("algo.warmup_frames=256", "algo.buffer_size=20_000")
_LEARNING = ("train.frames=30_000", "eval.every=5000")
_LEAST_SCORE = 100  # for the best evaluation, since any one may be unlucky; a random policy scores 22
_RESUMED = ["algo=sac", "env=pendulum", "algo.warmup_frames=40", "env.max_episode_steps=25", "eval.episodes=1"]
_RESUMED += ["train.frames=80", "train.log_every=60"]  # it is stopped at its first row
_UPDATES_COMPARED = 20
_TOLERANCE = 0.05  # of the distance that the weights moved
_TIMED_SECONDS = 4.0  # for each speed
_HANG_SECONDS = 180
_LAST_START_SECONDS = 240  # no check starts after this, so that a slow machine ends in about five minutes


def prove_machine(folder: Path, needs_gpu: bool) -> Iterator[Diagnosis]:
    """All of `diagnose`, and then training: on the GPU if it is needed and works, or else on the CPU."""
    device = CPU
    for found in diagnose():
        if found.name == "GPU" and needs_gpu and found.ok:
            device = choose_device("cuda")
        elif found.name == "GPU" and needs_gpu:
            found = dataclasses.replace(found, verdict="failed")
        yield found
    yield from prove_device(device, folder)


def prove_device(device: torch.device, folder: Path) -> Iterator[Diagnosis]:
    """Runs are written under `folder`. A CPU gets the checks of learning and resuming alone."""
    checks = {
        "training": functools.partial(_learns, device, folder),
        "resume": functools.partial(_resumes, device, folder),
    }
    if device != CPU:
        workloads = _workloads()
        checks |= {f"{name} graphs": functools.partial(_agrees, device, it[0]) for name, it in workloads.items()}
        checks |= {f"{name} speed": functools.partial(_speeds, device, *it) for name, it in workloads.items()}
    deadline = time.monotonic() + _LAST_START_SECONDS
    for name, check in checks.items():
        if time.monotonic() > deadline:
            yield Diagnosis(name, "untested", f"the checks before it took over {_LAST_START_SECONDS} s")
        else:
            yield _outcome(name, check)


def _workloads() -> dict[str, tuple[Sequence[str], int]]:
    """Each one's overrides, and how many of its seeds are batched."""
    env = "env=halfcheetah" if importlib.util.find_spec("mujoco") else "env=pendulum"
    return {"ppo": (_PPO, 32), "sac": (("algo=sac", env, *_BRIEF), 8), "td3": (("algo=td3", env, *_BRIEF), 8)}


def _outcome(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        with tuned_process(), _watchdog(name):
            return Diagnosis(name, "ok", check())
    except Exception as error:  # the other checks may still tell something
        log.debug("The check of %s failed.", name, exc_info=True)
        cause = str(error) if isinstance(error, RlrunError) else f"{type(error).__name__}: {error}"
        fix = "compile=false trains without CUDA graphs." if isinstance(error, NotCompilableError) else None
        return Diagnosis(name, "failed", redact(cause.partition("\n")[0]), fix)


@contextlib.contextmanager
def _watchdog(name: str) -> Iterator[None]:
    """A call into a wedged GPU cannot be interrupted, so the whole process has to end."""

    def give_up() -> None:
        log.error("The check of %s has hung for %d s.", name, _HANG_SECONDS)
        os._exit(RlrunError.exit_code)

    (timer := threading.Timer(_HANG_SECONDS, give_up)).start()
    try:
        yield
    finally:
        timer.cancel()


def _run(device: torch.device, folder: Path, *overrides: str) -> TrainingRun:
    return TrainingRun(load_config([*_QUIET, *overrides, f"device={device}", text_override("run_dir", str(folder))]))


def _learns(device: torch.device, folder: Path) -> str:
    run = _run(device, folder / "training", *_PPO, *_LEARNING)
    frames, best = run.execute().frames, max(score for _, score in evaluations(run.folder.metrics_file))
    how = "eagerly" if not run.config.compile else "compiled" if device == CPU else "with CUDA graphs"
    found = f"PPO reached {best:.0f} on CartPole within {frames:,} frames on {device}, {how}"
    if best < _LEAST_SCORE:
        raise RlrunError(f"{found}, where it should pass {_LEAST_SCORE}")
    return found


def _resumes(device: torch.device, folder: Path) -> str:
    whole, stopped, resumed = (_run(device, folder / name, *_RESUMED) for name in ("whole", "resumed", "resumed"))

    def stop(row: Row) -> None:
        stopped.stop.signal = signal.SIGTERM

    stopped.on_row = stop
    with contextlib.suppress(NoAnswerError):
        stopped.execute()
    if stopped.folder.result():
        raise RlrunError("SAC ran to its end when it was told to stop")
    rows: list[Row] = []
    resumed.on_row = rows.append
    whole.execute()
    resumed.execute()
    if len(rows) != 1:
        raise RlrunError("SAC started again from frame 0, and not from its checkpoint")
    with contextlib.ExitStack() as stack:
        start = _weights(open_trainer(whole.config, CPU, stack).agent)
    expected, found = (_weights(load_agent(run.folder, run.config)) for run in (whole, resumed))
    return "distance from an unbroken run: " + _compared({"SAC": (found, expected)}, start)


def _weights(agent: torch.nn.Module) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in agent.parameters()]).cpu()


def _compared(pairs: dict[str, tuple[Tensor, Tensor]], start: Tensor) -> str:
    """Each gap is a share of the way from the `start`, so an update that does nothing is off by 100%."""
    gaps = {name: float((found - right).norm() / (right - start).norm()) for name, (found, right) in pairs.items()}
    text = ", ".join(f"{name} {gap:.2%}" for name, gap in gaps.items())
    if not all(gap <= _TOLERANCE for gap in gaps.values()):  # NaN too
        raise RlrunError(f"the weights differ by over {_TOLERANCE:.0%} of what they learned: {text}")
    return text


@contextlib.contextmanager
def _training(
    device: torch.device, overrides: Sequence[str], graphs: bool, seeds: int = 1
) -> Iterator[tuple[BaseTrainer, Callable[[], None]]]:
    """The first seed's trainer, and what takes one step of all the seeds."""
    with contextlib.ExitStack() as stack:
        configs = [load_config([*overrides, *_QUIET, f"seed={seed}"]) for seed in range(seeds)]
        trainers = [open_trainer(config, device, stack) for config in configs]
        for trainer in trainers:
            if graphs:
                trainer.accelerate()
            trainer.begin()
        if seeds == 1:
            yield trainers[0], trainers[0].step
            return
        lockstep = Lockstep([Seed(trainer, OwnGlobals()) for trainer in trainers], configs[0])
        stack.callback(lockstep.close)
        if lockstep.unbatched:
            raise RlrunError(f"the seeds cannot be batched: {lockstep.unbatched}")

        def step() -> None:
            for error in lockstep.step().values():
                raise error

        yield trainers[0], step


def _agrees(device: torch.device, overrides: Sequence[str]) -> str:
    def trained(device: torch.device, graphs: bool, seeds: int = 1) -> tuple[Tensor, Tensor]:
        with _training(device, overrides, graphs, seeds) as (trainer, step):
            start = _weights(trainer.agent)
            while trainer.learner.updates < _UPDATES_COMPARED:
                step()
            return start, _weights(trainer.agent)

    start, eager = trained(device, False)
    others = {"graphs": trained(device, True), "batched": trained(device, True, 2), "the CPU": trained(CPU, False)}
    return "distance from eager: " + _compared({name: (it[1], eager) for name, it in others.items()}, start)


def _speeds(device: torch.device, overrides: Sequence[str], seeds: int) -> str:
    def pace(graphs: bool, seeds: int = 1) -> float:
        with _training(device, overrides, graphs, seeds) as (trainer, step):
            while trainer.learner.updates < _UPDATES_COMPARED:
                step()
            frames, began = trainer.frames, time.perf_counter()
            while trainer.frames == frames or time.perf_counter() - began < _TIMED_SECONDS:
                step()  # which ends by reading from the device, so no work is left queued
            return seeds * (trainer.frames - frames) / (time.perf_counter() - began)

    eager, graphs, batched = pace(False), pace(True), pace(True, seeds)
    return (
        f"frames a second on {load_config(overrides).env.id}: eager {eager:,.0f}, graphs {graphs:,.0f}, "
        f"{seeds} batched seeds {batched:,.0f} ({batched / graphs:.1f} times one seed)"
    )
