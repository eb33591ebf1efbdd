"""Batches for fine-tuning: from a dataset at first, and then from a replay buffer of whole episodes."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rlrun.config.schema import RunConfig
from rlrun.data.storage import TensorStorage
from rlrun.envs.batched import BatchedEnv, evaluation_seeds
from rlrun.errors import UsageError
from rlrun.host import CPU, moved
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches, stage
from rlrun.training.batches.offline import DatasetBatches, windows

_COLUMNS = ("observation", "action", "return_to_go", "step")
_PLAYED = ("observation", "action", "reward")


class EpisodeBatches(Batches):
    """The buffer starts with the dataset's best episodes, and the oldest rows leave it first.

    An episode joins once it is over, since only then are its returns to go known.
    """

    def __init__(self, agent: Agent, env: BatchedEnv, config: RunConfig, rollout: TensorDict) -> None:
        super().__init__(agent)
        if config.env.listed("clip_rewards"):
            raise UsageError(f"{config.algo['name']} is told raw returns, so it takes no clip_rewards transform.")
        self._algorithm, self._rollout = agent.algorithm, rollout
        self.capacity = agent.algorithm.settings.buffer_size
        self.updates_per_phase = agent.algorithm.settings.gradient_steps
        # Workers do not show the environment's own spaces.
        with contextlib.ExitStack() as stack:
            if config.env.workers:
                here = dataclasses.replace(config.env, workers=0)
                env = stack.enter_context(BatchedEnv(here, 1, evaluation_seeds(1)))
            self.dataset = DatasetBatches(agent, env, config)
        self.storages["replay"] = self.storage = TensorStorage(self.capacity)
        self._take_best_episodes()
        nothing = self._played()[:0, 0]
        self._running = [nothing] * config.env.num_envs  # each environment's episode so far
        self._staged = self._gather(self.storage, self.index.cpu()).to(agent.device).clone()

    def _take_best_episodes(self) -> None:
        """As many as fit, the worst of them first."""
        data = self.dataset.storage
        every = torch.arange(len(data), device=data.device)
        starts = every[data.column("step", every) == 0]
        lengths, returns = starts.diff(append=every[-1:] + 1), data.column("return_to_go", starts)
        best = returns.argsort(descending=True, stable=True)
        for episode in best[lengths[best].cumsum(0) - lengths[best] < self.capacity].flip(0).tolist():
            rows = every[starts[episode] : starts[episode] + lengths[episode]]
            self.storage.extend(TensorDict({key: data.column(key, rows) for key in _COLUMNS}, [len(rows)]).to(CPU))

    def _played(self) -> TensorDict:
        rollout = self._rollout
        return rollout.select("observation", "action").set("reward", rollout["next", "reward"]).to(CPU)

    def take_rollout(self) -> None:
        played, after = self._played(), self._rollout["next"]
        ends = (after["terminated"] | after["truncated"]).cpu()
        for env in range(len(self._running)):
            start = 0
            for stop in (ends[:, env].nonzero().flatten() + 1).tolist():
                self._play_on(env, played[start:stop, env])
                self.cut([env])
                start = stop
            self._play_on(env, played[start:, env])

    def _play_on(self, env: int, steps: Any) -> None:
        parts: Any = [self._running[env], steps]
        episode: Any = torch.cat(parts)
        self._running[env] = episode
        if len(episode) > self.capacity:
            raise UsageError(
                f"An episode has outgrown algo.buffer_size={self.capacity}, and only whole ones are learned from. "
                "Raise it, or set env.max_episode_steps."
            )

    def cut(self, envs: list[int]) -> None:
        """Relabel these environments' episodes with what they earned, and store them."""
        for env in envs:
            episode, self._running[env] = self._running[env], self._running[env][:0]
            if len(episode):
                to_go = episode["reward"].double().flip(0).cumsum(0).flip(0).float()
                labels = {"return_to_go": to_go, "step": torch.arange(len(episode))}
                self.storage.extend(episode.exclude("reward").update(labels))
                self._algorithm.note_returns(to_go[:1])

    def dataset_draws(self, rng: np.random.Generator, updates: int) -> Iterator[None]:
        """As `draws`, for pre-training."""
        return self._draws(self.dataset.storage, rng, updates)

    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        return self._draws(self.storage, rng, self.updates_per_phase)

    def _draws(self, storage: TensorStorage, rng: np.random.Generator, updates: int) -> Iterator[None]:
        for _ in range(updates):
            ages = torch.from_numpy(rng.integers(len(storage), size=len(self.index)))
            stage(self._staged, self._gather(storage, ages))
            yield

    def _gather(self, storage: TensorStorage, age: torch.Tensor) -> TensorDict:
        """`age` counts from the oldest row, whose episode may have lost its start."""
        age, oldest = moved(age, storage.device), storage.written - len(storage)
        step = storage.column("step", (oldest + age) % storage.capacity)
        rows, mask = windows(oldest + age, torch.minimum(step, age), self._algorithm.context or 1)
        columns = {key: storage.column(key, rows % storage.capacity) for key in _COLUMNS}
        return TensorDict(columns | {"mask": mask}, [len(age)])

    def batch(self) -> TensorDict:
        return self._staged.copy()

    def state(self) -> dict[str, Any]:
        running = {key: np.concatenate([it[key].numpy() for it in self._running]) for key in _PLAYED}
        return running | {"lengths": np.array([len(it) for it in self._running])}

    def restore(self, state: dict[str, Any]) -> None:
        lengths = state["lengths"].tolist()
        running = TensorDict({key: torch.from_numpy(state[key]) for key in _PLAYED}, [sum(lengths)])
        self._running = [running[start:stop] for start, stop in itertools.pairwise(np.cumsum([0, *lengths]).tolist())]
