"""Time and peak memory of loading a dataset for training, at two sizes: python measurements/dataset_loading.py"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np

from rlrun.datasets.episodes import Episode
from rlrun.datasets.minari_format import sole_writer, write_dataset
from rlrun.envs.simulator import Native

LENGTH = 1000
# Not getrusage: a child's peak starts from its parent's.
CHILD = """
import contextlib, re, sys, time, torch
from rlrun.config.compose import load_config
from rlrun.training.batches import offline
from rlrun.training.setup.build import open_trainer
config = load_config(["algo=bc", "env=halfcheetah", "logger=none", f"dataset.id={sys.argv[1]}"])
with contextlib.ExitStack() as stack:
    began = time.perf_counter()
    trainer = open_trainer(config, torch.device("cpu"), stack)
    seconds, size = time.perf_counter() - began, trainer.data.storage.reserved_bytes
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
    print(f"{size / 1e6:6.0f} MB of rows  {seconds:5.1f} s  peak {peak / 1e6:.0f} MB")
"""


def episodes(count):
    source = np.random.default_rng(0)
    for _ in range(count):
        observations, actions = source.normal(size=(LENGTH + 1, 17)), source.uniform(-1, 1, (LENGTH, 6))
        rewards = source.normal(size=LENGTH)
        yield Episode(observations=observations, actions=actions.astype(np.float32), rewards=rewards, terminated=False)


def write_d4rl(path, count):
    with h5py.File(path, "w") as file:
        for number, episode in enumerate(episodes(count)):
            columns = {"observations": episode.observations[:-1], "next_observations": episode.observations[1:]}
            columns |= {"actions": episode.actions, "rewards": episode.rewards, "terminals": np.zeros(LENGTH, bool)}
            for name, column in (columns | {"timeouts": np.arange(LENGTH) == LENGTH - 1}).items():
                stored = file.require_dataset(name, (count * LENGTH, *column.shape[1:]), column.dtype)
                stored[number * LENGTH : (number + 1) * LENGTH] = column


with tempfile.TemporaryDirectory() as folder, gym.make("HalfCheetah-v5") as env:
    os.environ["MINARI_DATASETS_PATH"] = folder
    for count in (250, 2500):
        with sole_writer(name := f"noise-v{count}"):
            write_dataset(name, Native(env.observation_space, env.action_space), episodes(count), "Noise.", {})
        write_d4rl(path := Path(folder, "noise.hdf5"), count)
        for kind, dataset in (("Minari", name), ("D4RL", path)):
            print(f"{kind:<7}{count * LENGTH:>10,} steps", end="", flush=True)
            subprocess.run([sys.executable, "-c", CHILD, dataset], check=True)
