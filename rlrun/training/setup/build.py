"""Build the trainer that a config describes, with its environments."""

import contextlib
import dataclasses

import torch

from rlrun.algorithms.loading import with_action_encoding
from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.make import BRAX
from rlrun.runs.loggers import check_logger
from rlrun.training.core.trainer import BaseTrainer, OfflineTrainer, Trainer
from rlrun.training.rng import seed_globals


def open_trainer(config: RunConfig, device: torch.device, stack: contextlib.ExitStack) -> BaseTrainer:
    """Build all that training needs, which checks the config in full. `stack` closes the environments."""
    check_logger(config.logger)
    config = with_action_encoding(config)
    seed_globals(config.seed, "environments")
    if config.offline:
        one = BatchedEnv(dataclasses.replace(config.env, workers=0), 1, training_seeds(config.seed))
        return OfflineTrainer(config, stack.enter_context(one), device)
    # To overlap with learning, the environments need a process of their own. Brax has its own threads.
    isolated = config.train.asynchronous and not config.env.id.startswith(BRAX)
    seeds = training_seeds(config.seed)
    env = stack.enter_context(BatchedEnv(config.env, config.env.num_envs, seeds, isolated=isolated))
    return Trainer(config, env, device)
