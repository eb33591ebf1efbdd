"""Train one of Stable-Baselines3's algorithms as its documentation does. Further arguments are NAME=JSON settings."""

import argparse
import json

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("algorithm", choices=["PPO", "A2C", "DQN", "SAC", "TD3"])
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--env-id", required=True)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    settings = {name: json.loads(value) for name, value in (it.split("=", 1) for it in arguments.settings)}

    workers = SubprocVecEnv if settings.pop("workers", False) else None
    env = make_vec_env(arguments.env_id, settings.pop("n_envs", 1), vec_env_cls=workers)
    if settings.pop("normalize", False):
        env = VecNormalize(env)
    if frames := settings.pop("frame_stack", 0):
        env = VecFrameStack(env, frames)
    if arguments.algorithm == "TD3":
        shape = env.action_space.shape
        settings["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, settings.pop("noise", 0.1)))
    getattr(sb3, arguments.algorithm)("MlpPolicy", env, seed=arguments.seed, **settings).learn(arguments.steps)


if __name__ == "__main__":
    main()
