"""The trainer of an algorithm that learns from a dataset, and then goes on in the environment."""

import logging
from collections.abc import Iterator

from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv
from rlrun.errors import UsageError
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches
from rlrun.training.core.trainer import Trainer

log = logging.getLogger(__name__)

_UPDATES_PER_STEP = 100  # of pre-training, between two chances to stop or to save


class FineTuningTrainer(Trainer):
    """Its steps first pre-train, at frame 0. No update follows the first rollout, so the evaluation that comes after it
    gives the offline score. The normalisers keep the dataset's statistics.
    """

    first_evaluation = 1

    def __init__(self, config: RunConfig, env: BatchedEnv, agent: Agent) -> None:
        if config.train.asynchronous:
            raise UsageError("Fine-tuning cannot learn while it collects. Set train.asynchronous=false.")
        super().__init__(config, env, agent)
        self._pretrain_updates = config.train.pretrain_updates or 0
        self._observe_observations = self._observe_rewards = None

    def _open_batches(self, config: RunConfig) -> Batches:
        from rlrun.training.batches.episodes import EpisodeBatches

        self._episodes = EpisodeBatches(self.agent, self.env, config, self.collector.rollout)
        self.data = self._episodes.dataset
        return self._episodes

    def planned(self, budget: int) -> tuple[float, float]:
        updates, actions = super().planned(budget)
        return updates + self._pretrain_updates, actions

    def experience(self, uniform: bool, collected: bool = False) -> Iterator[None]:
        if (left := self._pretrain_updates - self.learner.updates) > 0:
            if not self.learner.updates:
                log.info("Pre-training on the dataset for %s updates", f"{left:,}")
            return self.learner.learning(self._episodes.dataset_draws(self.learner.rng, min(left, _UPDATES_PER_STEP)))
        is_first = not self.frames
        learning = super().experience(uniform, collected)
        return iter(()) if is_first else learning
