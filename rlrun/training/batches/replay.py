"""Replayed experience: the storage and sampler that the settings name, n-step returns, and images kept once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.settings import ReplaySettings
from rlrun.data import frames
from rlrun.data.samplers import PrioritizedSampler, Sampler, SliceSampler, UniformSampler, WithoutReplacementSampler
from rlrun.data.storage import ListStorage, MemmapStorage, Storage, TensorStorage
from rlrun.errors import UsageError
from rlrun.host import CPU, filler, upload, writable
from rlrun.nn.estimators import n_step_window
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches, stage

_OBSERVATIONS = ("observation", ("next", "observation"))


def _storage(settings: ReplaySettings, capacity: int, device: torch.device) -> Storage:
    if settings.storage == "memmap":
        return MemmapStorage(capacity, settings.storage_dir)
    return ListStorage(capacity) if settings.storage == "list" else TensorStorage(capacity, device)


def _sampler(settings: ReplaySettings) -> Sampler:
    if settings.sampler == "prioritized":
        return PrioritizedSampler(settings.priority_exponent, settings.importance_exponent)
    if settings.sampler == "slices":
        if settings.batch_size % settings.slice_steps:
            raise UsageError(f"algo.batch_size should be a multiple of algo.slice_steps={settings.slice_steps}.")
        return SliceSampler(settings.slice_steps)
    return UniformSampler() if settings.sampler == "uniform" else WithoutReplacementSampler()


class ReplayBatches(Batches):
    def __init__(self, agent: Agent, rollout: TensorDict, settings: ReplaySettings) -> None:
        super().__init__(agent)
        self.capacity, self.warmup_frames = settings.buffer_size, settings.warmup_frames
        self.updates_per_phase = settings.gradient_steps
        self._settings, self._algorithm, self._device = settings, agent.algorithm, agent.device
        self._count, self._streams = rollout.numel(), rollout.batch_size[1]
        if self.capacity < self._count:
            raise UsageError(
                f"algo.buffer_size={self.capacity} is less than a rollout's {self._count} rows "
                "(algo.rollout_steps x env.num_envs). Raise it."
            )
        self.sampler = _sampler(settings)
        at_first_update = min((self.warmup_frames // self._count + 1) * self._count, self.capacity) // self._streams
        needed, wish = settings.slice_steps * (settings.sampler == "slices"), f"algo.slice_steps={settings.slice_steps}"
        if self.sequence_rows > 1:
            if needed:
                raise UsageError("With algo.memory, every batch is made of sequences. Choose another algo.sampler.")
            needed, wish = self.sequence_rows, f"A sequence with its burn-in has {self.sequence_rows} steps"
        if at_first_update < needed:
            raise UsageError(
                f"{wish}, but at the first update each environment has only "
                f"{at_first_update} steps stored. Raise algo.warmup_frames or algo.buffer_size."
            )

        incoming, self._frames = rollout, None
        if (observations := agent.algorithm.task.observations).is_image and not agent.algorithm.task.team:
            pool = _storage(
                settings, frames.frames_needed(self.capacity, self._count, observations.stack), self._device
            )
            self._frames = frames.FramePool(pool, rollout, observations.stack, self.capacity)
            incoming = rollout.exclude(*_OBSERVATIONS).set(frames.KEY, self._frames.numbers)
            self.storages["frames"] = pool
        if self.sequence_rows > 1:  # unrolling works it out again
            incoming = incoming.exclude("next_state")
        incoming = incoming.view(-1)
        self.storages["replay"] = self.storage = _storage(settings, self.capacity, self._device)
        try:
            self.storage.reserve(incoming)
        except UsageError as error:
            if "global_state" not in incoming or incoming["global_state"].nbytes <= incoming["observation"].nbytes:
                raise
            fix = "Most of it is the team's state, which env.global_state=false leaves out."
            raise UsageError(f"{error} {fix}") from None
        self.sampler.attach(self.capacity, self._streams)
        self._feed = self.storage.feeder(incoming)
        self._keys = list(incoming.keys(True, True))
        self._flags = (writable(incoming["next", "terminated"]), writable(incoming["next", "truncated"]))
        self.row_bytes = sum(storage.reserved_bytes for storage in self.storages.values()) / self.capacity

        # Where the storage is no tensor on the agent's device, each batch is gathered first and copied there.
        home = self.storage.device if isinstance(self.storage, TensorStorage) else CPU
        direct = isinstance(self.storage, TensorStorage) and home.type == self._device.type
        self._rows = self.index if direct else self.index.to(CPU, copy=True)
        self._newest = torch.zeros((), dtype=torch.int64, device=home)
        self._set_newest = filler(self._newest)
        self._gamma = agent.algorithm.hp.gamma.to(home)
        self._weight = None
        if isinstance(self.sampler, PrioritizedSampler):
            self._weight = torch.ones(len(self.index), device=self._device)
            self.priority = torch.ones(settings.batch_size, device=self._device)
        self._staged = None if direct else self._gather().to(self._device).clone()

    def take_rollout(self) -> None:
        sampler = self.sampler
        oldest = self._frames.take_rollout(sampler.oldest, sampler.written) if self._frames else 0
        self._feed()
        ends = upload(self._flags[0] | self._flags[1], CPU) if sampler.needs_ends else None
        sampler.add(self._count, ends, oldest)
        self._set_newest(sampler.written - 1)

    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        sampler, device, index = self.sampler, self._device, self._index_view
        if isinstance(sampler, PrioritizedSampler):  # the correction grows to its full size over the budget
            first = self._settings.importance_exponent
            sampler.beta = first + (1 - first) * float(self._algorithm.progress)
        for _ in range(self.updates_per_phase):
            drawn, weight, _mask = sampler.draw(rng, self.sequences)
            rows = drawn = drawn.reshape(-1)
            if self.sequence_rows > 1:
                rows = self._sequences_at(drawn)
            index[...] = upload(rows, device)
            if self._weight is not None and weight is not None:
                writable(self._weight)[...] = upload(np.tile(weight, self.sequence_rows), device)
            if self._staged is not None:
                self._rows.numpy()[...] = rows
                stage(self._staged, self._gather())
            yield
            if self.priority is not None and isinstance(sampler, PrioritizedSampler):
                sampler.update(drawn, self.priority.cpu().numpy().reshape(-1, len(drawn)).mean(0))

    def _sequences_at(self, drawn: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows of the sequences that end at `drawn`, moved later where they would begin before the oldest row."""
        streams, sampler, span = self._streams, self.sampler, (self.sequence_rows - 1) * self._streams
        age = (drawn - sampler.oldest) % self.capacity
        last = sampler.oldest + np.maximum(age, span + age % streams)
        return ((last - np.arange(span, -1, -streams)[:, None]) % self.capacity).reshape(-1)

    def batch(self) -> TensorDict:
        batch = self._gather() if self._staged is None else self._staged.copy()
        return batch if self._weight is None else batch.set("weight", self._weight)

    def _gather(self) -> TensorDict:
        first = last = self._rows
        column, batch = self.storage.column, TensorDict(batch_size=first.shape)
        summed = {}
        if self._settings.n_step > 1 and self.sequence_rows == 1:
            reward, batch["discount"], last = self._n_steps_from(first)
            summed["next", "reward"] = reward
        for key in self._keys:
            batch[key] = summed[key] if key in summed else column(key, last if key[0] == "next" else first)
        if self._frames is not None:
            batch["observation"] = self._frames.observation(batch[frames.KEY], following=False)
            batch["next", "observation"] = self._frames.observation(column(frames.KEY, last), following=True)
        return batch

    def _n_steps_from(self, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's discounted rewards, the discount after them, and the row at which they stop."""
        stored_after = (self._newest - first) % self.capacity // self._streams
        ahead = torch.arange(self._settings.n_step, device=first.device)[:, None]
        window = (first + self._streams * torch.minimum(ahead, stored_after)) % self.capacity
        reward, terminated, truncated = (
            self.storage.column(("next", key), window) for key in ("reward", "terminated", "truncated")
        )
        stops = terminated | truncated | (ahead >= stored_after)
        if "alive" in self._keys:  # a sum also stops where an agent comes or goes, so that each has its own end
            before, after = (self.storage.column(key, window) for key in ("alive", ("next", "alive")))
            stops = (stops | (before != after).any(-1))[..., None]
        total, discount, last = n_step_window(reward, stops, self._gamma)
        last = last.reshape(-1)
        return total, discount, (first + self._streams * last) % self.capacity

    def cut(self, envs: list[int]) -> None:
        for env in envs if self.sampler.written else ():
            index = (self.sampler.written - self._streams + env) % self.capacity
            self.storage.put(index, self.storage[torch.tensor([index])].fill_(("next", "truncated"), True))
            if isinstance(self.sampler, SliceSampler):
                self.sampler.ends[index] = True
            if self._frames is not None:
                self._frames.stacks[env] = -1

    def _frame_state(self) -> dict[str, Any]:
        pool = self._frames
        return {"stacks": pool.stacks.numpy(), "earliest": pool.earliest.numpy()} if pool else {}

    def state(self) -> dict[str, Any]:
        return self.sampler.state() | self._frame_state()

    def restore(self, state: dict[str, Any]) -> None:
        if state.keys() != self.state().keys():
            raise UsageError("A run cannot change algo.sampler, even by force.")
        self.sampler.restore(state)
        for name, array in self._frame_state().items():
            array[...] = state[name]
