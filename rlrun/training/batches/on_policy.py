"""On-policy batches: each rollout is shuffled for some epochs, and then dropped."""

from collections.abc import Iterator

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.settings import OnPolicySettings
from rlrun.errors import UsageError
from rlrun.host import upload, writable
from rlrun.nn.compile.programs import Program, accelerate
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches


class RolloutBatches(Batches):
    """The latest rollout, with what the algorithm's `prepare` adds to it."""

    def __init__(self, agent: Agent, rollout: TensorDict, settings: OnPolicySettings) -> None:
        super().__init__(agent)
        self.capacity = rollout.numel()
        if settings.batch_size > self.capacity:
            raise UsageError(
                f"algo.batch_size={settings.batch_size} is more than a rollout's {self.capacity} rows "
                "(algo.rollout_steps x env.num_envs). Lower it, or raise one of those."
            )
        self._agent, self._settings = agent, settings
        # The rows of each sequence that a rollout is cut into: [sequences, steps].
        steps, envs = self.sequence_rows, rollout.batch_size[1]
        self._sequences = np.arange(self.capacity).reshape(-1, steps, envs).transpose(0, 2, 1).reshape(-1, steps)
        self._per_epoch = self.capacity // settings.batch_size
        self.updates_per_phase = settings.epochs * self._per_epoch
        self._kept = rollout.to(agent.device).clone()
        self._kept.update(
            {key: value.clone(memory_format=torch.contiguous_format) for key, value in self._prepare().items()}
        )
        self.rows = self._kept.view(-1)
        self._columns = dict(self.rows.items(True, True))
        self._incoming = [(writable(self._kept[key]), writable(rollout[key])) for key in rollout.keys(True, True)]
        self._add_prepared: Program = self._add_prepared_eagerly
        self.runs_python = True

    @torch.no_grad()
    def _prepare(self) -> dict[str, Tensor]:
        return self._agent.algorithm.prepare(self._agent.normalize(self._kept.copy()))

    def _add_prepared_eagerly(self) -> None:
        for key, value in self._prepare().items():
            self._kept[key].copy_(value)

    def accelerate(self) -> None:
        if getattr(self._agent.algorithm.prepare, "is_compilable", False):
            changed = [*self._columns.values(), *self._agent.tensors()]
            self._add_prepared = accelerate("the advantages", self._add_prepared_eagerly, changed, self._agent.device)
            self.runs_python = False

    def take_rollout(self) -> None:
        for kept, incoming in self._incoming:
            kept[...] = upload(incoming, self.index.device)
        self._add_prepared()

    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        # Batches have one size, so each epoch leaves out a random remainder.
        count, index, every = self.sequences, self._index_view, self._sequences
        orders = [rng.permutation(len(every))[: self._per_epoch * count] for _ in range(self._settings.epochs)]
        rows = np.concatenate(orders)
        if self.sequence_rows > 1:
            rows = every[rows].reshape(-1, count, self.sequence_rows).transpose(0, 2, 1)
        for index[...] in upload(rows.reshape(-1, len(self.index)), self.index.device):
            yield

    def batch(self) -> TensorDict:
        rows = {key: column.index_select(0, self.index) for key, column in self._columns.items()}
        return TensorDict(rows, self.index.shape, self.index.device)
