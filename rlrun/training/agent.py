"""An algorithm together with the normalisers through which it sees the environment."""

import hashlib
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Task
from rlrun.algorithms.loading import build_algorithm
from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv
from rlrun.nn.normalizers import ObservationNormalizer, RewardNormalizer
from rlrun.training.randomness import seed_globals


class Agent(nn.Module):
    def __init__(self, config: RunConfig, env: BatchedEnv) -> None:
        super().__init__()
        seed_globals(config.seed, "weights")
        self.algorithm: Algorithm[Any] = build_algorithm(config, Task(env.observation_size, env.actions))
        gamma = self.algorithm.settings.gamma
        self.observations = ObservationNormalizer(env.observation_size) if config.env.normalize_observations else None
        self.rewards = RewardNormalizer(config.env.num_envs, gamma) if config.env.normalize_rewards else None

    @property
    def device(self) -> torch.device:
        return self.algorithm.progress.device

    def tensors(self) -> list[Tensor]:
        return [*self.parameters(), *self.buffers()]

    def normalize(self, rows: TensorDict) -> TensorDict:
        """Replace the raw entries of `rows`. The tensors that they were are left as they are."""
        if self.observations is not None:
            for key in ("observation", ("next", "observation")):
                rows[key] = self.observations(rows[key])
        if self.rewards is not None:
            rows["next", "reward"] = self.rewards(rows["next", "reward"])
        return rows

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for parameter in self.parameters():  # without their names, so that renaming a layer changes nothing
            digest.update(parameter.detach().cpu().numpy().tobytes())
        return digest.hexdigest()
