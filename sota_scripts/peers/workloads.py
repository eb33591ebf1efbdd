"""The workloads, stated once for rlrun and for its peers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    algo: str
    env_id: str
    hidden: tuple[int, ...]
    batch_size: int
    rollout_steps: int  # per environment, between two learning phases
    settle_frames: int  # not timed: random warm-up, and JAX's compiling
    peer_frames: int  # timed; about ten seconds of a peer, and a whole number of phases
    rlrun_frames: int
    num_envs: int = 1
    epochs: int = 0  # on-policy
    warmup_frames: int = 0  # replay, with one gradient step a phase
    buffer_size: int = 0
    normalize: bool = False
    lr: float = 3e-4
    lstm_size: int = 0  # of one LSTM that the actor and the critic share. Only sb3-contrib has that


WORKLOADS = {
    "ppo_cartpole": Workload("ppo", "CartPole-v1", (64, 64), 128, 128, 2048, 30_720, 307_200, num_envs=4, epochs=4),
    "ppo_halfcheetah": Workload(
        "ppo", "HalfCheetah-v5", (64, 64), 64, 2048, 2048, 8192, 61_440, epochs=10, normalize=True
    ),
    "ppo_lstm_cartpole": Workload(
        "ppo", "CartPole-v1", (64, 64), 128, 128, 2048, 10_240, 204_800, num_envs=8, epochs=4, lstm_size=64
    ),
    "dqn_cartpole": Workload(
        "dqn", "CartPole-v1", (120, 84), 128, 10, 2000, 16_000, 160_000, warmup_frames=1000, buffer_size=10_000
    ),
    "sac_halfcheetah": Workload(
        "sac", "HalfCheetah-v5", (256, 256), 256, 1, 600, 600, 1200, warmup_frames=500, buffer_size=1_000_000
    ),
    "sac_pendulum": Workload(
        "sac", "Pendulum-v1", (64, 64), 256, 1, 600, 2000, 10_000, warmup_frames=100, buffer_size=100_000
    ),
}

SEED_FRAMES = {"ppo_cartpole": 51_200, "dqn_cartpole": 50_000, "sac_pendulum": 3000}  # of each seed, in seeds.py

DQN_TARGET_FRAMES = 500
DQN_EPSILON = (0.05, 0.5)  # its final value, and the share of the run that it takes to get there
