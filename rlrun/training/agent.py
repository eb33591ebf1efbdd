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
from rlrun.envs.spaces import Observations
from rlrun.envs.team import agents_axis
from rlrun.errors import UsageError
from rlrun.nn.normalizers import ObservationNormalizer, RewardNormalizer
from rlrun.training.rng import seed_globals

_MODAL = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.AlphaDropout, nn.BatchNorm1d, nn.BatchNorm2d)


def _normalizer(observations: Observations, *agents: int) -> ObservationNormalizer:
    chosen = torch.from_numpy(observations.outside_images()) if observations.images else None
    return ObservationNormalizer(observations.size, chosen, agents)


class Agent(nn.Module):
    def __init__(self, config: RunConfig, env: BatchedEnv) -> None:
        super().__init__()
        seed_globals(config.seed, "weights")
        self.algorithm: Algorithm[Any] = build_algorithm(config, Task(env.observations, env.actions, team=env.team))
        self.masked = env.masked and self.algorithm.uses_masks
        gamma = self.algorithm.settings.gamma
        self.observations = self.global_states = self.rewards = None
        # Offline configs ask for it by default, before they know what the dataset observes.
        if config.env.listed("normalize_observations") and not (config.dataset.id and env.observations.is_image):
            if env.observations.is_image:
                raise UsageError(
                    "Images are scaled by the network, not normalised. Set env.normalize_observations=false."
                )
            self.observations = _normalizer(env.observations, *agents_axis(env.team))
            state = env.team and env.team.global_state
            if state and self.algorithm.uses_global_state and not state.is_image:
                self.global_states = _normalizer(state)
        if config.env.listed("normalize_rewards"):
            self.rewards = RewardNormalizer((config.env.num_envs, *agents_axis(env.team)), gamma)

        self._modal = [module for module in self.algorithm.modules() if isinstance(module, _MODAL)]

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        """The greedy policy has torch's dropout and batch normalisation in their evaluation mode."""
        switched = [] if explore else [module for module in self._modal if module.training]
        for module in switched:
            module.eval()
        try:
            return self.algorithm.act(step, explore)
        finally:
            for module in switched:
                module.train()

    @property
    def device(self) -> torch.device:
        return self.algorithm.progress.device

    def tensors(self) -> list[Tensor]:
        return [*self.parameters(), *self.buffers()]

    def normalize(self, rows: TensorDict) -> TensorDict:
        """Replace the raw entries of `rows`. The tensors that they were are left as they are."""
        for name, normalizer in (("observation", self.observations), ("global_state", self.global_states)):
            for key in (name, ("next", name)):
                if normalizer is not None and key in rows:
                    rows[key] = normalizer(rows[key])
        if self.rewards is not None and "next" in rows:
            rows["next", "reward"] = self.rewards(rows["next", "reward"])
        return rows

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for parameter in self.parameters():  # without their names, so that renaming a layer changes nothing
            digest.update(parameter.detach().cpu().numpy().tobytes())
        return digest.hexdigest()
