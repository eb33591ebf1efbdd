"""A replay buffer for use by itself: a storage, a sampler and a generator."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase

from rlrun.data.samplers import PrioritizedSampler, Sampler, UniformSampler, WithoutReplacementSampler
from rlrun.data.storage import Storage
from rlrun.errors import UsageError


class ReplayBuffer:
    """With `streams` above 1, `extend` takes rollouts [steps, streams], in which each stream is one environment."""

    def __init__(
        self,
        storage: Storage,
        sampler: Sampler | None = None,
        *,
        batch_size: int = 256,
        streams: int = 1,
        seed: int = 0,
    ) -> None:
        if len(storage):
            raise UsageError("A replay buffer needs an empty storage. Add rows through the buffer.")
        self.storage, self.batch_size = storage, batch_size
        self.sampler = UniformSampler() if sampler is None else sampler
        self.sampler.attach(storage.capacity, streams)
        self._rng = np.random.default_rng(seed)
        self._watchers: list[Callable[[Any], object]] = []

    def attach(self, watcher: Callable[[Any], object]) -> None:
        """Call `watcher` with every batch that is sampled from now on: a `VideoRecorder`'s `add_batch`, say."""
        self._watchers.append(watcher)

    def __len__(self) -> int:
        return len(self.storage)

    def extend(self, rows: Any) -> None:
        """Append a TensorDict's rows, or for a `ListStorage` any sequence's."""
        ends = None
        if isinstance(rows, TensorDictBase):
            if self.sampler.needs_ends and rows.batch_size[1:].numel() != self.sampler.streams:
                raise UsageError(f"Rows of shape {list(rows.batch_size)} do not fit streams={self.sampler.streams}.")
            rows = rows if rows.ndim == 1 else rows.reshape(-1)
        if self.sampler.needs_ends:
            try:
                ends = (rows["next", "terminated"] | rows["next", "truncated"]).reshape(len(rows)).cpu().numpy()
            except (KeyError, TypeError):
                raise UsageError("Slices need the entries ('next', 'terminated') and ('next', 'truncated').") from None
        if len(rows):
            self.storage.extend(rows)
            self.sampler.add(len(rows), ends)

    def sample(self, batch_size: int | None = None) -> Any:
        """A TensorDict also gets each row's "index", and its "weight" or "mask" if the sampler gives one."""
        if not len(self):
            raise UsageError("The replay buffer is empty.")
        drawn = self.sampler.draw(self._rng, batch_size or self.batch_size)
        batch = self.storage[torch.from_numpy(drawn.rows)]
        if isinstance(batch, TensorDictBase):
            for key, value in zip(("index", "weight", "mask"), drawn, strict=True):
                if value is not None:
                    batch[key] = torch.from_numpy(value)
        for watcher in self._watchers:
            watcher(batch)
        return batch

    def __iter__(self) -> Iterator[Any]:
        """Batches without end. Without replacement it is one pass over the rows, whose last batch may be smaller."""
        if isinstance(self.sampler, WithoutReplacementSampler):
            self.sampler.begin_pass(self._rng)
            for left in range(len(self), 0, -self.batch_size):
                yield self.sample(min(left, self.batch_size))
            return
        while True:
            yield self.sample()

    def update_priority(self, index: torch.Tensor, priority: torch.Tensor) -> None:
        if not isinstance(self.sampler, PrioritizedSampler):
            raise UsageError("Only a PrioritizedSampler has priorities.")
        if index.numel() != priority.numel() or not ((index >= 0) & (index < len(self))).all():
            raise UsageError(f"Give one priority for each index, and indices from 0 to {len(self) - 1}.")
        self.sampler.update(index.flatten().cpu().numpy(), priority.detach().flatten().cpu().numpy())
