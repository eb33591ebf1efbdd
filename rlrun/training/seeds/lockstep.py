"""Step the trainers of several seeds together, sharing whatever part of a step can be shared."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from rlrun.config.schema import RunConfig
from rlrun.envs.make import steps_as_arrays
from rlrun.nn.compile import programs
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.runs.continuity import setting_changes
from rlrun.training.core.trainer import BaseTrainer, Trainer
from rlrun.training.rng import OwnGlobals
from rlrun.training.seeds.joint_collector import JointCollector
from rlrun.training.seeds.joint_learner import JointLearner

log = logging.getLogger(__name__)


def obstacle(config: RunConfig, trainer: BaseTrainer, others: RunConfig) -> str | None:
    """Why a run cannot be stepped together with other seeds, or gains nothing by it. The configs are settled."""
    if changes := setting_changes(others.to_dict() | {"seed": config.seed}, config.to_dict()):
        return f"it differs from the other seeds ({changes[0]})"
    return own_obstacle(config, bool(config.compile), trainer.agent.device)


def own_obstacle(config: RunConfig, compiled: bool, device: torch.device) -> str | None:
    if not compiled:
        return "it is not compiled"
    if config.train.asynchronous:
        return "it is asynchronous"
    if config.pretrains:
        return "it begins with pre-training"
    if config.env.workers:
        return "its environments are in workers"
    if programs.maps_seeds(device):
        return None
    if config.offline:
        return "an offline run on a CPU has no environment steps to share"
    return None if steps_as_arrays(config.env) else f"{config.env.id} cannot be stepped as arrays"


@dataclass(frozen=True)
class Seed:
    trainer: BaseTrainer
    generators: OwnGlobals


class Lockstep:
    """For seeds without an `obstacle`. Once one has left, `close` this, and make another of the rest."""

    def __init__(self, seeds: Sequence[Seed], config: RunConfig) -> None:
        self._seeds, trainers = seeds, [seed.trainer for seed in seeds]
        online = [trainer for trainer in trainers if isinstance(trainer, Trainer)]
        self.unbatched: str | None = None  # why a part that should be one batched model is not
        self._collector = self._learner = None
        if online and steps_as_arrays(config.env):
            with self._or_one_by_one("policies"):
                self._collector = JointCollector(online, config.env)
        if programs.maps_seeds(trainers[0].agent.device) and len(seeds) > 1:
            with self._or_one_by_one("updates"):
                self._learner = JointLearner([trainer.learner for trainer in trainers])
        # Lending a seed its own global generators takes longer than a small step, so it is done only for users' code.
        self._lends = bool(online) and (self._collector is None or online[0].learner.batches.runs_python)

    @contextmanager
    def _or_one_by_one(self, parts: str) -> Iterator[None]:
        try:
            yield
        except NotCompilableError as error:
            self.unbatched = str(error)
            log.warning("The seeds' %s run one by one, which is slower: %s.", parts, error)

    def step(self) -> dict[int, Exception]:
        """Take one step of every trainer. Returns the errors that ended some of them, by their place."""
        uniform = [seed.trainer.begin_step() for seed in self._seeds]
        errors = self._collector.collect(uniform) if self._collector else {}
        phases = []
        for place, seed in enumerate(self._seeds):
            if place in errors:
                continue
            try:
                if self._lends:
                    with seed.generators:
                        phases.append(seed.trainer.experience(uniform[place], collected=bool(self._collector)))
                else:
                    phases.append(seed.trainer.experience(uniform[place], collected=True))
                if not self._learner:
                    for _ in phases.pop():  # now, while its rollout is in the CPU's caches
                        pass
            except Exception as error:
                errors[place] = error
        if self._learner:
            self._learner.learn(phases)
        for place, seed in enumerate(self._seeds):
            try:
                if place not in errors:
                    seed.trainer.end_step()
            except Exception as error:
                errors[place] = error
        return errors

    def close(self) -> None:
        if self._learner:
            self._learner.release()
        if self._collector:
            self._collector.env.close()
