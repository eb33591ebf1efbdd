"""Settle `compile`: whether a run repays compiling, and what happens if it cannot be compiled."""

import logging

import torch

from rlrun.config.schema import RunConfig
from rlrun.errors import UsageError
from rlrun.native.compiler import compiler_version
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.training.core.trainer import BaseTrainer

log = logging.getLogger(__name__)

NO_COMPILER = "there is no C++ compiler (install g++, or set CXX)"

# What compiling saves and costs, roughly, on one core.
_SECONDS_SAVED_PER_UPDATE = 2e-3
_SECONDS_SAVED_PER_ACTION = 70e-6
_SECONDS_TO_COMPILE = 1  # about 3 for the first seed of a setting, but the others find it in the cache


def check_compiler(config: RunConfig, device: torch.device) -> None:
    if config.compile is True and device.type == "cpu" and not compiler_version():
        raise UsageError(f"compile=true, but {NO_COMPILER}. Or use compile=false.")


def repays_compiling(config: RunConfig, trainer: BaseTrainer, device: torch.device) -> bool:
    """Judged from the config alone: if a warm cache counted, two runs of one config could differ."""
    if device.type != "cpu":  # capturing a CUDA graph costs a few calls
        return True
    if trainer.env.observations.has_pixels:  # convolutions take the same time either way
        return False
    updates, actions = trainer.planned(config.budget)
    return updates * _SECONDS_SAVED_PER_UPDATE + actions * _SECONDS_SAVED_PER_ACTION >= _SECONDS_TO_COMPILE


def wants_compiling(config: RunConfig, trainer: BaseTrainer, device: torch.device) -> bool:
    if trainer.agent.algorithm.plans:  # its time goes to the environment
        return False
    return repays_compiling(config, trainer, device) if config.compile == "auto" else bool(config.compile)


def compile_if_wanted(config: RunConfig, trainer: BaseTrainer, resumed: bool = False) -> bool:
    """Compile `trainer` as `config.compile` says, and return whether it now is. A `resumed` run cannot fall back."""
    if not wants_compiling(config, trainer, trainer.agent.device):
        return False
    if config.compile == "auto" and trainer.agent.device.type == "cpu" and not compiler_version():
        log.warning("Running eagerly, which is slower: %s.", NO_COMPILER)
        return False
    try:
        trainer.accelerate()
    except NotCompilableError as error:
        if resumed and trainer.agent.device.type == "cpu":  # on a GPU a run is not exact anyway
            raise UsageError(
                f"This run began compiled, but now {config.algo['name']} cannot be compiled: {error}."
            ) from error
        log.warning("Running eagerly, which is slower: %s cannot be compiled: %s.", config.algo["name"], error)
        return False
    return True
