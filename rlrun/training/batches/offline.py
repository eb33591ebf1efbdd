"""Experience that comes from a dataset: loaded once, then drawn from uniformly."""

import logging
import time
from collections.abc import Iterator

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.config.dataset import recorded_env, same_env
from rlrun.config.schema import RunConfig
from rlrun.data.storage import MemmapStorage, TensorStorage, bytes_per_row
from rlrun.datasets.buffers import transitions
from rlrun.datasets.episodes import Episode
from rlrun.datasets.opening import open_dataset
from rlrun.datasets.summary import Summary
from rlrun.datasets.translation import Reader
from rlrun.envs.batched import BatchedEnv
from rlrun.errors import UsageError
from rlrun.host import upload
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches, stage

log = logging.getLogger(__name__)

IN_MEMORY_BYTES = 2**25  # on a CPU, `auto` maps anything larger from a file
_CLIPPED_SHARE = 0.01  # of a dataset's steps, which noise alone may push far outside the bounds
_REPLAY_ONLY = {"n_step": 1, "sampler": "uniform"}


def windows(rows: Tensor, earlier: Tensor, context: int) -> tuple[Tensor, Tensor]:
    """Each row with those before it, and a mask of the real ones. Its episode has so many `earlier` rows."""
    back = torch.arange(context - 1, -1, -1, device=rows.device)
    return rows[:, None] - torch.minimum(back, earlier[:, None]), back <= earlier[:, None]


class DatasetBatches(Batches):
    """Rows also have "step", their place in the episode, and "return_to_go", the sum of raw rewards from there on."""

    updates_per_phase = 1

    def __init__(self, agent: Agent, env: BatchedEnv, config: RunConfig) -> None:
        super().__init__(agent)
        for key, plain in _REPLAY_ONLY.items():
            if config.algo.get(key, plain) != plain:
                raise UsageError(f"algo.{key}={config.algo[key]} is for replay. With a dataset it should be {plain}.")
        self._agent, self._config, self._context = agent, config, agent.algorithm.context
        self.summary = Summary()
        self.storage = self._load(env)
        self.capacity = len(self.storage)
        if config.dataset.hash not in (None, self.summary.hash):
            raise UsageError(
                f"{config.dataset.id} has the hash {self.summary.hash}, and this run needs the data whose hash is "
                f"{config.dataset.hash} (dataset.hash). It has been changed or replaced."
            )
        agent.algorithm.study(torch.tensor(self.summary.returns))
        direct = self.storage.device.type == agent.device.type
        self._rows = self.index if direct else self.index.cpu()
        self._staged = None if direct else self._gather().to(agent.device)

    def _load(self, env: BatchedEnv) -> TensorStorage:
        began, dataset = time.perf_counter(), open_dataset(str(self._config.dataset.id))
        reader, storage = Reader(dataset, env, self._config.env), None
        if (recorded := recorded_env(dataset.id)) and not same_env(recorded["id"], self._config.env.id):
            log.warning("%s was recorded in %s, and is scored in %s.", dataset.id, recorded["id"], self._config.env.id)
        for episode in dataset:
            self.summary.add(episode)
            if not episode.transitions:
                continue
            rows = self._rows_of(episode, reader)
            storage = storage or self._storage_for(dataset.steps, bytes_per_row(rows))
            storage.extend(rows)
            if isinstance(storage, MemmapStorage):
                storage.unload_after(len(rows) * bytes_per_row(rows))
            self._observe(rows)
        if storage is None:
            raise UsageError(f"{dataset.id} has no step whose successor is known.")
        self._warn_of_misfits(dataset.id, env, reader)
        log.debug("Loaded %d steps of %s in %.2f s.", len(storage), dataset.id, time.perf_counter() - began)
        return storage

    def derived(self) -> dict[str, float]:
        returns = self.summary.returns
        return {"dataset_steps": self.capacity, "dataset_return": sum(returns) / len(returns)}

    def _warn_of_misfits(self, name: str, env: BatchedEnv, reader: Reader) -> None:
        native = env.simulator.native()
        limit = native and native.spec and native.spec.max_episode_steps
        if limit and (longest := max(self.summary.lengths)) > limit:
            log.warning(
                "%s has an episode of %s steps, and those of %s end after %s. Either it was recorded with another "
                "env.max_episode_steps, or it does not mark where episodes end, and is learned across resets.",
                name, f"{longest:,}", env.id, f"{limit:,}",
            )  # fmt: skip
        if reader.clipped > _CLIPPED_SHARE * sum(self.summary.lengths):
            log.warning(
                "%s has %s steps whose actions lie far outside the bounds of %s, and are clipped. Check that it was "
                "recorded in this environment, and in its units.", name, f"{reader.clipped:,}", env.id
            )  # fmt: skip

    def _rows_of(self, episode: Episode, reader: Reader) -> TensorDict:
        rows = transitions(episode, reader.observations(episode), reader.actions(episode))
        to_go = episode.rewards[::-1].cumsum(dtype=np.float64)[::-1].astype(np.float32)
        rows["return_to_go"], rows["step"] = torch.from_numpy(to_go[: len(rows)]), torch.arange(len(rows))
        for bound in self._config.env.listed("clip_rewards"):
            rows["next", "reward"].clamp_(-bound.value, bound.value)
        return rows

    def _storage_for(self, steps: int, row_bytes: int) -> TensorStorage:
        settings, device = self._config.dataset, self._agent.device
        room = torch.cuda.mem_get_info(device)[0] / 2 if device.type == "cuda" else IN_MEMORY_BYTES
        if settings.storage == "tensor" or (settings.storage == "auto" and steps * row_bytes <= room):
            return TensorStorage(steps, device, purpose="dataset")
        return MemmapStorage(steps, settings.storage_dir, purpose="dataset")

    def _observe(self, rows: TensorDict) -> None:
        """The normalisers take their statistics from the dataset, and keep them."""
        agent = self._agent
        if agent.observations is not None:
            agent.observations.observe(rows["observation"].to(agent.device))
        if agent.rewards is not None:
            after = rows["next"].select("reward", "terminated", "truncated").to(agent.device)
            after = after.unsqueeze(1).expand(len(rows), len(agent.rewards.carried))
            agent.rewards.observe(after["reward"], after["terminated"] | after["truncated"])

    def draws(self, rng: np.random.Generator) -> Iterator[None]:
        rows = (rng.random(len(self.index)) * self.capacity).astype(np.int64)
        self._index_view[...] = upload(rows, self.index.device)
        if self._staged is not None:
            self._rows.numpy()[...] = rows
            stage(self._staged, self._gather())
        yield

    def batch(self) -> TensorDict:
        return self._gather() if self._staged is None else self._staged.copy()

    def _gather(self) -> TensorDict:
        rows, extra = self._rows, {}
        if self._context is not None:
            rows, extra["mask"] = windows(rows, self.storage.column("step", rows), self._context)
        return TensorDict({key: self.storage.column(key, rows) for key in self.storage.columns} | extra, [len(rows)])
