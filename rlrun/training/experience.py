"""The two ways in which rollouts become batches: shuffled and dropped, or replayed."""

from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict

from rlrun.algorithms.base import OnPolicySettings, ReplaySettings
from rlrun.data.ring import Ring
from rlrun.errors import UsageError
from rlrun.training.agent import Agent


class Experience(Protocol):
    rows: TensorDict  # raw, on the agent's device, at fixed addresses
    ring: Ring | None  # the rows that outlive a learning phase
    warmup_frames: int
    updates_per_phase: int

    def take_rollout(self) -> None:
        """Take in what the collector's rollout holds now."""

    def batches(self, source: np.random.Generator) -> NDArray[np.int64]:
        """Indices into `rows` for one learning phase: [updates, batch size]."""


class Fresh:
    """The latest rollout, with what the algorithm's `prepare` adds to it."""

    ring: Ring | None = None
    warmup_frames = 0

    def __init__(self, agent: Agent, rollout: TensorDict, settings: OnPolicySettings) -> None:
        if settings.batch_size > rollout.numel():
            raise UsageError(
                f"algo.batch_size={settings.batch_size} is more than a rollout's {rollout.numel()} rows "
                "(algo.rollout_steps x env.num_envs). Lower it, or raise one of those."
            )
        self._agent, self._rollout, self._settings = agent, rollout, settings
        self._per_epoch = rollout.numel() // settings.batch_size
        self.updates_per_phase = settings.epochs * self._per_epoch
        self._kept = rollout.to(agent.device).clone()
        self._kept.update(
            {key: value.clone(memory_format=torch.contiguous_format) for key, value in self._prepare().items()}
        )
        self.rows = self._kept.view(-1)

    @torch.no_grad()
    def _prepare(self) -> dict[str, torch.Tensor]:
        return self._agent.algorithm.prepare(self._agent.normalize(self._kept.copy()))

    def take_rollout(self) -> None:
        self._kept.update_(self._rollout)
        for key, value in self._prepare().items():
            self._kept[key].copy_(value)

    def batches(self, source: np.random.Generator) -> NDArray[np.int64]:
        # Batches have one size, so each epoch leaves out a random remainder.
        used = self._per_epoch * self._settings.batch_size
        orders = [source.permutation(len(self.rows))[:used] for _ in range(self._settings.epochs)]
        return np.concatenate(orders).reshape(-1, self._settings.batch_size)


class Replay:
    """Uniform draws, with replacement, from the latest `buffer_size` rows."""

    def __init__(self, agent: Agent, rollout: TensorDict, settings: ReplaySettings) -> None:
        if settings.buffer_size < rollout.numel():
            raise UsageError(
                f"algo.buffer_size={settings.buffer_size} is less than a rollout's {rollout.numel()} rows "
                "(algo.rollout_steps x env.num_envs). Raise it."
            )
        try:
            self._ring = Ring(rollout, settings.buffer_size, agent.device)
        except RuntimeError as error:  # torch's error for a failed allocation
            size = rollout.bytes() / rollout.numel() * settings.buffer_size
            raise UsageError(
                f"algo.buffer_size={settings.buffer_size} needs {size / 1e9:,.1f} GB. Lower it."
            ) from error
        self.ring: Ring | None = self._ring
        self.rows = self._ring.rows
        self.warmup_frames = settings.warmup_frames
        self.updates_per_phase = settings.gradient_steps
        self._shape = (settings.gradient_steps, settings.batch_size)

    def take_rollout(self) -> None:
        self._ring.append()

    def batches(self, source: np.random.Generator) -> NDArray[np.int64]:
        return (source.random(self._shape) * self._ring.size).astype(np.int64)  # a third of `integers`' time


def experience_for(agent: Agent, rollout: TensorDict) -> Experience:
    settings = agent.algorithm.settings
    return Replay(agent, rollout, settings) if isinstance(settings, ReplaySettings) else Fresh(agent, rollout, settings)
