"""The learners that the probes are measured on, as arguments of `rlrun probe`."""

PLACEHOLDERS = ["--env-id", "{env_id}", "--seed", "{seed}", "--steps", "{steps}"]
SMALL = ["algo.hidden=[64,64]", "algo.batch_size=64", "algo.lr=1e-3", "algo.warmup_frames=500"]
SB3_SMALL = ['policy_kwargs={"net_arch":[64,64]}', "batch_size=64", "learning_rate=1e-3"]
DISCRETE, CONTINUOUS, SOFT = ["--actions", "discrete"], ["--actions", "continuous"], ["--target-entropy", "-1"]


def sb3(options: list[str], *arguments: str) -> list[str]:
    return ["--gamma", "0.99", *options, "--", "python", "sb3_train.py", *arguments, *PLACEHOLDERS]


# Defaults, except that the off-policy algorithms with continuous actions have small networks.
RIGHT = {
    "sb3 ppo": sb3(DISCRETE, "PPO"),
    "sb3 ppo continuous": sb3(CONTINUOUS, "PPO"),
    "sb3 a2c": sb3(DISCRETE, "A2C"),
    "sb3 dqn": sb3(DISCRETE, "DQN"),
    "sb3 small sac": sb3(CONTINUOUS + SOFT, "SAC", *SB3_SMALL),
    "sb3 small td3": sb3(CONTINUOUS, "TD3", *SB3_SMALL),
    "rlrun ppo": ["algo=ppo"],
    **{f"rlrun {name}": [f"algo={name}", *DISCRETE] for name in ("a2c", "reinforce", "impala", "dqn", "discrete_sac")},
    **{f"rlrun {name}": [f"algo={name}", *SMALL] for name in ("sac", "ddpg", "td3", "tqc", "crossq")},
    "rlrun redq": ["algo=redq", *SMALL, "algo.critics=4", "algo.gradient_steps=2", "algo.policy_delay=2"],
}
# Other right learners, which some of the planted bugs need.
VARIANTS = {
    "rlrun dqn 3-step": ["algo=dqn", "algo.n_step=3"],
    "rlrun dqn 0.9": ["algo=dqn", "algo.gamma=0.9"],
    "rlrun sac 0.9": ["algo=sac", *SMALL, "algo.gamma=0.9"],
    "rlrun ppo stack": ["algo=ppo", "env.transforms=[{frame_stack:2}]", "--memory", *DISCRETE],
}
