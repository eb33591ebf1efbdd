"""Datasets for tests: collected by rlrun, written by Minari itself, and in D4RL's layout."""

import itertools
import warnings

import gymnasium as gym
import h5py
import minari
import numpy as np

from rlrun.training.inference.collect_dataset import Recording, collect_dataset
from tests.support.training import small, train

_NUMBERS = itertools.count()


def fresh_id():
    return f"tests/data{next(_NUMBERS)}-v0"


def tiny_run(*overrides):
    return train(small("ppo", "~tuned", "train.frames=32", "eval.episodes=1", *overrides), f"source{next(_NUMBERS)}")


def collected(*overrides, episodes=2, **recording):
    collect_dataset(tiny_run(*overrides), name := fresh_id(), Recording(episodes=episodes, **recording))
    return name


def by_minari(env, episodes=2, **options):
    env = gym.make(env) if isinstance(env, str) else env
    if callable(made_by := env.unwrapped.spec.entry_point):  # Minari needs it as text
        env.unwrapped.spec.entry_point = f"{made_by.__module__}:{made_by.__name__}"
    collector = minari.DataCollector(env, **options)
    collector.action_space.seed(0)
    for seed in range(episodes):
        collector.reset(seed=seed)
        while not any(collector.step(collector.action_space.sample())[2:4]):
            pass
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collector.create_dataset(name := fresh_id())
    collector.close()
    return name


def d4rl_file(path="pendulum.hdf5", lengths=(5, 3, 4), **changed):
    """Pendulum's sizes. Step n observes n, and pays n. The second episode terminates. None leaves a column out."""
    steps = np.arange(sum(lengths), dtype=np.float32)
    ends = np.isin(steps + 1, np.cumsum(lengths))
    terminals = steps + 1 == sum(lengths[:2])
    columns = {
        "observations": steps[:, None].repeat(3, 1),
        "next_observations": np.where(ends, steps + 0.5, steps + 1)[:, None].repeat(3, 1),
        "actions": np.ones((len(steps), 1), np.float32),
        "rewards": steps,
        "terminals": terminals,
        "timeouts": ends & ~terminals,
    }
    with h5py.File(path, "w") as file:
        for name, column in (columns | changed).items():
            if column is not None:
                file[name] = column
    return path
