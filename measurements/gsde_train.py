"""Train Stable-Baselines3's PPO on Pendulum with gSDE and squashed actions, and evaluate it now and then."""

import argparse

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=30720)
parser.add_argument("--out", default="logs")
arguments = parser.parse_args()

env, evaluation = (make_vec_env("Pendulum-v1", seed=arguments.seed + offset) for offset in (0, 1))
settings = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4}
model = PPO("MlpPolicy", env, policy_kwargs={"squash_output": True}, seed=arguments.seed, **settings)
model.set_logger(configure(arguments.out, ["csv"]))
model.learn(arguments.steps, callback=EvalCallback(evaluation, eval_freq=2048, verbose=0))
