"""Build the trainer that a config describes, with its environments."""

import contextlib
import dataclasses
import logging

import torch

from rlrun.algorithms.loading import with_action_encoding
from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.make import BRAX, IN_ONE_CALL, VMAS
from rlrun.envs.masks import IGNORE
from rlrun.errors import UsageError, install_line, require_extra
from rlrun.host import CPU
from rlrun.runs.loggers import check_logger
from rlrun.training.agent import Agent
from rlrun.training.core.fine_tuning import FineTuningTrainer
from rlrun.training.core.trainer import BaseTrainer, OfflineTrainer, Trainer
from rlrun.training.device import choose_device, settle_device, wanted_gpu
from rlrun.training.rng import seed_globals

log = logging.getLogger(__name__)


def open_trainer(
    config: RunConfig, device: torch.device | None, stack: contextlib.ExitStack, seeds: int = 1
) -> BaseTrainer:
    """Build all that training needs, which checks the config in full. `stack` closes the environments.

    Without a `device`, the config's is settled, for a run that is one of `seeds` in its process.
    """
    check_logger(config.logger)
    config = with_action_encoding(config)
    if device is None and config.device != "auto":
        device = choose_device(config.device)
    seed_globals(config.seed, "environments")
    if config.offline:
        env = BatchedEnv(dataclasses.replace(config.env, workers=0), 1, training_seeds(config.seed))
    elif gpu := _gpu_for_simulator(config, device):
        env, device = BatchedEnv(config.env, config.env.num_envs, training_seeds(config.seed), gpu=gpu), gpu
    else:
        # To overlap with learning, the environments need a process of their own. Brax has its own threads.
        isolated = config.train.asynchronous and not config.env.id.startswith(IN_ONE_CALL)
        env = BatchedEnv(config.env, config.env.num_envs, training_seeds(config.seed), isolated=isolated)
    agent = Agent(config, stack.enter_context(env))
    if env.masked and not agent.masked:
        _admit_unused_mask(config)
    agent.to(device or settle_device(config, agent, seeds))
    if config.env.id.startswith(VMAS) and agent.device != CPU:  # it follows the networks, which it had to describe
        env = BatchedEnv(config.env, config.env.num_envs, training_seeds(config.seed), gpu=agent.device)
        stack.enter_context(env)
    return trainer_class(config)(config, env, agent)


def trainer_class(config: RunConfig) -> type[OfflineTrainer | Trainer]:
    return OfflineTrainer if config.offline else FineTuningTrainer if config.pretrains else Trainer


def _admit_unused_mask(config: RunConfig) -> None:
    problem = (
        f"{config.algo['name']} cannot use the action mask of {config.env.id}, so it may send illegal actions. Have it "
        f'keep to "action_mask" in `act` and `update`, and give its class `uses_masks = True`. {IGNORE}'
    )
    if config.env.action_mask is True:
        raise UsageError(problem)
    log.warning("%s", problem)


def _gpu_for_simulator(config: RunConfig, device: torch.device | None) -> torch.device | None:
    """Brax is made for a GPU, so under `auto` it takes one whatever the network's size."""
    device = (device or wanted_gpu()) if config.env.id.startswith(BRAX) else CPU
    if device == CPU:
        return None
    require_extra("brax", config.env.id)
    from rlrun.envs.adapters.brax import jax_device

    if jax_device(device) is None:
        log.warning("Brax simulates on the CPU, since JAX has no GPU. To mend that: %s", install_line("brax-cuda"))
        return None
    return device
