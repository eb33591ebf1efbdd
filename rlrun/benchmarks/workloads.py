"""The sizes and inputs of the benchmarks. They ignore tuned settings, so that retuning is no slowdown."""

import contextlib
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import torch
from tensordict import TensorDict

from rlrun.config.compose import load_config
from rlrun.nn import estimators
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.setup.build import open_trainer

HIDDEN, BATCH = 64, 128
BUFFER_ROWS, SAMPLED_ROWS, ADDED_ROWS = 10_000, 256, 1000
GAMMA, LAMBDA = 0.99, 0.95
SHAPES = {"1x512": (512, 1), "32x512": (512, 32)}  # time comes first
PIXELS = f"env.id={__name__}:rlrun/Pixels-v0"


class Pixels(gym.Env[np.ndarray, int]):
    """Atari's sizes at no cost of its own, so that what is timed is rlrun."""

    observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)  # type: ignore[assignment]
    _frame = np.random.default_rng(0).integers(256, size=(84, 84, 3), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.ndarray, dict[str, object]]:
        return self._frame, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, object]]:
        return self._frame, 0.0, False, False, {}


gym.register("rlrun/Pixels-v0", f"{__name__}:Pixels", max_episode_steps=200)


def trainer(overrides: str, device: torch.device, stack: contextlib.ExitStack) -> BaseTrainer:
    chosen = ["~tuned", "logger=none", *overrides.split()]
    sizes = {"hidden": f"[{HIDDEN},{HIDDEN}]", "batch_size": BATCH, "rollout_steps": BATCH, "epochs": 1, "context": 4}
    sizes |= {"warmup_frames": 0, "gradient_steps": 1, "buffer_size": BUFFER_ROWS, "action_samples": 4}
    has = load_config(chosen).algo
    own = [f"algo.{key}={value}" for key, value in sizes.items() if key in has]
    return open_trainer(load_config([*own, *chosen]), device, stack)


def transitions(rows: int) -> TensorDict:
    """Of HalfCheetah's sizes, in episodes of 100 steps."""
    rng = torch.Generator().manual_seed(0)
    observation = torch.randn(rows + 1, 17, generator=rng)
    after = {"observation": observation[1:].clone(), "reward": torch.randn(rows, generator=rng)}
    after |= {"terminated": torch.zeros(rows, dtype=torch.bool), "truncated": torch.arange(rows) % 100 == 99}
    action = torch.randn(rows, 6, generator=rng)
    return TensorDict({"observation": observation[:-1], "action": action, "next": after}, [rows])


def estimator_calls(shape: tuple[int, int], device: torch.device) -> dict[str, Callable[[], object]]:
    rng = torch.Generator().manual_seed(0)
    reward, value, next_value, log_ratio = torch.randn(4, *shape, generator=rng).to(device)
    terminated, truncated = (torch.rand(2, *shape, generator=rng) < 0.01).to(device)
    ends = (next_value, terminated, truncated)
    return {
        "td0": lambda: estimators.td_target(reward, next_value, terminated, GAMMA),
        "td1": lambda: estimators.td1(reward, *ends, GAMMA),
        "td_lambda": lambda: estimators.td_lambda(reward, *ends, GAMMA, LAMBDA),
        "gae": lambda: estimators.gae(reward, value, *ends, GAMMA, LAMBDA),
        "n_step": lambda: estimators.n_step(reward, *ends, GAMMA, 5),
        "vtrace": lambda: estimators.vtrace(reward, value, *ends, log_ratio, GAMMA),
    }
