"""Collect the rollouts of several seeds in one batch of environments, which is stepped as arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rlrun.config.schema import EnvSettings
from rlrun.envs.adapters.classic_control import ClassicControlSimulator
from rlrun.envs.batched import BatchedEnv, EnvState, training_seeds
from rlrun.envs.observing import Observed
from rlrun.errors import RlrunError
from rlrun.training.core.actor import Actor
from rlrun.training.core.collector import Collector
from rlrun.training.core.trainer import Trainer


def _joined(states: Sequence[EnvState]) -> EnvState:
    """Each seed's actions end at the present, and what comes before an episode's start is never looked at."""
    steps = max(len(state.actions) for state in states)
    padded = [
        torch.cat([it.actions.new_zeros(steps - len(it.actions), *it.actions.shape[1:]), it.actions]) for it in states
    ]
    return EnvState(torch.cat(padded, 1), [episode | {"attributes": {}} for it in states for episode in it.episodes])


class JointCollector:
    """It takes over each trainer's episodes where they stand. Every seed gets the rollout that it would get alone."""

    def __init__(self, trainers: Sequence[Trainer], settings: EnvSettings) -> None:
        self._trainers, self._width = trainers, settings.num_envs
        seeds, width = [training_seeds(trainer.seed) for trainer in trainers], self._width
        self.env = env = BatchedEnv(
            settings, width * len(seeds), lambda at, episode: seeds[at // width](at % width, episode), as_arrays=True
        )
        self._rows = [slice(start, start + width) for start in range(0, env.num_envs, width)]
        if problem := env.restore(_joined([trainer.env_state() for trainer in trainers])):
            raise RlrunError(f"The seeds' episodes cannot be stepped together: {problem}.")
        simulator = env.simulator.inner if isinstance(env.simulator, Observed) else env.simulator
        assert isinstance(simulator, ClassicControlSimulator)
        self._errors: dict[int, Exception] = {}
        simulator.errors = self._errors
        actor = Actor([trainer.agent for trainer in trainers], env, explore=True)
        actor.accelerate()
        self._joint = Collector(trainers[0].agent, env, trainers[0].collector.rng, actor)

        self._copies: list[tuple[Any, Any]] = []  # after a rollout: a seed's own array, and its part of the joint one
        for trainer, rows in zip(trainers, self._rows, strict=True):
            own = trainer.collector
            trainer.env_state = functools.partial(self._env_state, rows)
            self._copies += [
                (it.numpy(), self._joint.rollout[key][:, rows].numpy()) for key, it in own.rollout.items(True, True)
            ]
            for name, memory in own.actor.memory().items():
                self._copies.append((memory.numpy(), actor.memory()[name][rows].copy_(memory).numpy()))

    def _env_state(self, rows: slice) -> EnvState:
        actions, episodes = self.env.state()
        return EnvState(actions[:, rows].contiguous(), episodes[rows])

    def collect(self, uniform: Sequence[bool]) -> dict[int, Exception]:
        """Fill each trainer's rollout. `uniform` says which act at random. Returns the errors of some, by place."""
        draws = [trainer.collector.draw(flag) for trainer, flag in zip(self._trainers, uniform, strict=True)]
        forced = [(rows, actions) for rows, (_, actions) in zip(self._rows, draws, strict=True) if actions is not None]
        self._joint.fill(np.concatenate([noise for noise, _ in draws], 1), forced)
        for own, joint in self._copies:
            own[...] = joint
        for episode in self.env.finished:
            seed, env = divmod(episode.env, self._width)
            self._trainers[seed].env.finished.append(episode._replace(env=env))
        self.env.finished.clear()
        return {env // self._width: error for env, error in self._errors.items()}
