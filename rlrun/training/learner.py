"""Run an algorithm's gradient steps on batches of experience, and keep the sums of their metrics."""

import math
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.data.host import upload, writable
from rlrun.errors import RlrunError
from rlrun.nn.programs import Program, accelerate, preserving
from rlrun.runs.metrics import Row
from rlrun.training.agent import Agent
from rlrun.training.experience import experience_for
from rlrun.training.randomness import draw


class Learner:
    def __init__(self, agent: Agent, rollout: TensorDict, source: np.random.Generator) -> None:
        self.agent = agent
        self.source = source
        self.experience = experience_for(agent, rollout)
        self.updates = 0
        self.reported = 0  # updates at the last call of `take_metrics`
        self._rollout = rollout
        self._device = device = agent.device
        self._algorithm = algorithm = agent.algorithm
        self._normalizers = (agent.observations, agent.rewards)  # looking a submodule up is slow
        self._index = torch.zeros(algorithm.settings.batch_size, dtype=torch.int64, device=device)
        self._noise = torch.zeros(len(self._index), *algorithm.update_noise.shape, device=device)
        self._noisy = self._noise.numel() > 0
        self._views = (writable(self._index), writable(self._noise))

        self._columns: dict[Any, Any] = dict(self.experience.rows.items(include_nested=True, leaves_only=True))
        with preserving(agent.tensors()):
            outputs = algorithm.update(self._batch())
        self._names = [name for name, value in outputs.items() if value.ndim == 0]
        count = len(self.experience.rows)
        self.handed_back = {
            name: value.new_zeros(count, *value.shape[1:]) for name, value in outputs.items() if value.ndim
        }
        self._columns |= self.handed_back
        # Both stay on the device. Once a metric is NaN so is its sum, so the count stops at the step before.
        self.sums = torch.zeros(len(self._names), dtype=torch.float64, device=device)
        self.finite_updates = torch.zeros((), dtype=torch.int64, device=device)
        self._finite_updates = writable(self.finite_updates)
        self.update: Program = self.update_eagerly

    def _batch(self) -> TensorDict:
        batch = TensorDict({"noise": self._noise}, self._index.shape, self._device)
        for key, column in self._columns.items():
            batch[key] = column.index_select(0, self._index)
        return self.agent.normalize(batch)

    def update_eagerly(self) -> None:
        outputs = self._algorithm.update(self._batch())
        with torch.no_grad():
            for name, column in self.handed_back.items():
                column[self._index] = outputs[name]
            self.sums += torch.stack([outputs[name] for name in self._names])
            self.finite_updates += (self.sums.sum().abs() < math.inf).long()

    def changed_tensors(self) -> list[Tensor]:
        return [*self.agent.tensors(), *self.handed_back.values(), self.sums, self.finite_updates]

    def accelerate(self) -> None:
        self.update = accelerate("the update", self.update_eagerly, self.changed_tensors(), self._device)

    def learn(self, frames: int) -> None:
        """Take in the rollout that ended at `frames`, and run one learning phase."""
        observations, rewards = self._normalizers
        if rewards is not None:
            after = self._rollout["next"].to(self._device)
            rewards.observe(after["reward"], after["terminated"] | after["truncated"])
        self.experience.take_rollout()
        if frames > self.experience.warmup_frames:
            self._run_updates()
            if int(self._finite_updates) != self.updates:
                raise RlrunError(self._divergence(frames))
        if observations is not None:  # last, so that a rollout is learned from as the policy saw it
            observations.observe(self._rollout["observation"].to(self._device))

    def _run_updates(self) -> None:
        indices = self.experience.batches(self.source)
        index_view, noise_view = self._views
        for batch in upload(indices, self._device):
            index_view[...] = batch
            if self._noisy:
                noise_view[...] = upload(draw(self.source, self._algorithm.update_noise, len(batch)), self._device)
            self.update()
        self.updates += len(indices)

    def _divergence(self, frames: int) -> str:
        name, value = next(
            pair for pair in zip(self._names, self.sums.tolist(), strict=True) if not math.isfinite(pair[1])
        )
        return (
            f"{name} became {'NaN' if math.isnan(value) else 'infinite'} at gradient step "
            f"{int(self._finite_updates) + 1} (frame {frames}). Check the environment's values, or lower algo.lr."
        )

    def take_metrics(self) -> Row:
        """The mean of each metric over the updates since the last call."""
        count, self.reported = self.updates - self.reported, self.updates
        if not count:
            return {}
        means = (self.sums / count).tolist()
        self.sums.zero_()
        return dict(zip(self._names, means, strict=True))
