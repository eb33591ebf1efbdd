"""Train one Stable-Baselines3 agent. Its own EvalCallback writes evaluations.npz; nothing here knows of rlrun."""

import argparse

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env

ENVS = 8
AGENTS = {
    "ppo": (
        PPO,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8, "learning_rate": 1e-3},
    ),
    "a2c": (A2C, {}),
}

parser = argparse.ArgumentParser()
parser.add_argument("algo", choices=AGENTS)
parser.add_argument("env")
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--out", required=True)
args = parser.parse_args()

agent, settings = AGENTS[args.algo]
model = agent("MlpPolicy", make_vec_env(args.env, ENVS, seed=args.seed), seed=args.seed, device="cpu", **settings)
evaluation = EvalCallback(
    make_vec_env(args.env, ENVS, seed=0), n_eval_episodes=ENVS, eval_freq=args.steps // ENVS // 4, log_path=args.out
)
model.learn(args.steps, callback=evaluation)
