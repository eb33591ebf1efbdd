"""Train one workload in Stable-Baselines3 or SBX, and print its steady-state speed as JSON.

Usage, in the peers' environment: python train_peer.py sb3|sbx WORKLOAD SEED
"""

import importlib
import json
import sys
import time
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from workloads import DQN_EPSILON, DQN_TARGET_FRAMES, WORKLOADS, Workload


class Stopwatch(BaseCallback):
    """Starts with the first rollout after `settle_frames`."""

    def __init__(self, settle_frames: int) -> None:
        super().__init__()
        self.settle_frames = settle_frames
        self.start: tuple[int, float] | None = None

    def _on_rollout_start(self) -> None:
        if self.start is None and self.model.num_timesteps >= self.settle_frames:
            self.start = (self.model.num_timesteps, time.perf_counter())

    def _on_step(self) -> bool:
        return True


def give_sbx_dqn_layers(hidden: tuple[int, ...]) -> None:
    """SBX's DQN uses `net_arch[0]` for both of its layers, so it needs its own network to match the others."""
    import flax.linen as nn
    from sbx.dqn import policies

    class QNetwork(policies.QNetwork):
        @nn.compact
        def __call__(self, x: Any) -> Any:
            for width in hidden:
                x = nn.relu(nn.Dense(width)(x))
            return nn.Dense(self.n_actions)(x)

    policies.QNetwork = QNetwork


def settings(work: Workload) -> dict[str, Any]:
    shared = {"learning_rate": work.lr, "batch_size": work.batch_size, "policy_kwargs": {"net_arch": list(work.hidden)}}
    if work.lstm_size:
        shared["policy_kwargs"] |= {
            "lstm_hidden_size": work.lstm_size,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        }
    if work.algo == "ppo":
        return shared | {"n_steps": work.rollout_steps, "n_epochs": work.epochs}
    shared |= {"train_freq": work.rollout_steps, "learning_starts": work.warmup_frames, "buffer_size": work.buffer_size}
    if work.algo == "dqn":
        final, fraction = DQN_EPSILON
        shared |= {"exploration_final_eps": final, "exploration_fraction": fraction}
        shared |= {"target_update_interval": DQN_TARGET_FRAMES}
    return shared


def main(peer: str, name: str, seed: str) -> None:
    torch.set_num_threads(1)
    work = WORKLOADS[name]
    library = importlib.import_module({"sb3": "stable_baselines3", "sbx": "sbx"}[peer])
    if (peer, work.algo) == ("sbx", "dqn"):
        give_sbx_dqn_layers(work.hidden)
    env = make_vec_env(work.env_id, work.num_envs, int(seed))
    env = VecNormalize(env) if work.normalize else env
    cls, policy = getattr(library, work.algo.upper()), "MlpPolicy"
    if work.lstm_size:
        cls, policy = importlib.import_module("sb3_contrib").RecurrentPPO, "MlpLstmPolicy"
    model = cls(policy, env, seed=int(seed), device="cpu", **settings(work))
    stopwatch = Stopwatch(work.settle_frames)
    model.learn(work.settle_frames + work.peer_frames, callback=stopwatch)
    model.predict(env.reset())  # JAX returns before it has finished: wait for the last update
    assert stopwatch.start is not None
    frames, began = stopwatch.start
    print(json.dumps({"fps": (model.num_timesteps - frames) / (time.perf_counter() - began)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
