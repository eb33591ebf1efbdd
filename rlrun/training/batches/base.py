"""What the learner asks of any source of batches: `on_policy`, `replay` or `offline`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.data.storage import Storage
from rlrun.host import moved, writable
from rlrun.training.agent import Agent


class Batches(ABC):
    capacity: int  # rows
    updates_per_phase: int
    warmup_frames = 0
    runs_python = False  # whether `take_rollout` calls the algorithm's own Python
    priority: Tensor | None = None  # where an update leaves its rows' new priorities, if they are wanted

    def __init__(self, agent: Agent) -> None:
        algorithm = agent.algorithm
        self.sequences = algorithm.settings.batch_size // algorithm.sequence_steps  # in a batch
        self.sequence_rows = algorithm.burn_in + algorithm.sequence_steps
        self.index = torch.zeros(self.sequences * self.sequence_rows, dtype=torch.int64, device=agent.device)
        self._index_view = writable(self.index)
        self.storages: dict[str, Storage] = {}  # the rows that outlive a learning phase

    def take_rollout(self) -> None:  # noqa: B027
        """Take in what the collector's rollout holds now."""

    def accelerate(self) -> None:  # noqa: B027
        """Compile `take_rollout`, if it is worth it. May raise `NotCompilableError`."""

    @abstractmethod
    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        """For each update of one learning phase: point `index` at its rows, and yield."""

    @abstractmethod
    def batch(self) -> TensorDict:
        """The raw rows at `index`. It is compiled with the update, so it reads only tensors at fixed addresses."""

    def cut(self, envs: list[int]) -> None:  # noqa: B027
        """The newest rows of these environments turn out to be the last of their episodes."""

    def state(self) -> dict[str, Any]:
        """Arrays for a checkpoint, beside the storages."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:  # noqa: B027
        pass


class NoBatches(Batches):
    """For an algorithm that plans, and learns nothing."""

    capacity = updates_per_phase = 0

    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        return iter(())

    def batch(self) -> TensorDict:
        return TensorDict(batch_size=[0])


def stage(staged: TensorDict, rows: TensorDict) -> None:
    """Copy rows that were gathered on the CPU to the fixed tensors that an update reads."""
    staged.apply_(lambda fixed, column: moved(column, fixed.device), rows)
