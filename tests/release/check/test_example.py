"""The suites in examples/, which docs/checking/scripts.md is written from."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.library import Library
from tests.support.program import CHECKOUT

# All that the example's script asks of Stable-Baselines3, and what its EvalCallback writes.
STAND_IN = """
import numpy as np

class EvalCallback:
    def __init__(self, env, n_eval_episodes, eval_freq, log_path):
        self.episodes, self.every, self.folder = n_eval_episodes, eval_freq, log_path

class PPO:
    def __init__(self, policy, envs, seed, **settings):
        self.envs = envs

    def learn(self, steps, callback):
        timesteps = np.arange(1, steps // self.envs // callback.every + 1) * callback.every * self.envs
        results = timesteps[:, None].repeat(callback.episodes, axis=1)
        np.savez(f"{callback.folder}/evaluations", timesteps=timesteps, results=results)

A2C = PPO

def make_vec_env(name, count, seed):
    return count
"""


def with_example(tmp_path, name):
    library = Library(tmp_path)
    shutil.rmtree(library.root / "toylib")
    shutil.copytree(CHECKOUT / "examples" / name, library.root, dirs_exist_ok=True)
    return library


def test_the_sb3_suite_and_its_script_agree_on_arguments_file_and_steps(tmp_path):
    library = with_example(tmp_path, "stable-baselines3")
    suite = (library.root / "rlrun-suite.yaml").read_text()
    library.write("rlrun-suite.yaml", suite.replace("pip, install,", "ls,"))  # pip would fetch a build backend
    library.write("stable_baselines3/__init__.py", STAND_IN)
    for module in ("callbacks", "env_util"):
        library.write(f"stable_baselines3/common/{module}.py", "from stable_baselines3 import *")
    cases = library.check("v1", "--seeds", 1)["cases"]
    assert {name: case["scores"] for name, case in cases.items()} == {"ppo_cartpole": [7168], "a2c_cartpole": [7168]}


def test_the_torchrl_suite_plans_its_setup_and_runs(tmp_path):
    assert "1 case, 3 runs" in with_example(tmp_path, "torchrl").run("v1", "--dry-run").stdout


@pytest.mark.slow
def test_the_sb3_suite_trains_the_published_library(tmp_path):
    library = with_example(tmp_path, "stable-baselines3")
    download = ["download", "--no-deps", "--no-binary=stable-baselines3", "stable-baselines3==2.9.2"]
    subprocess.run([sys.executable, "-m", "pip", *download], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "stable_baselines3-2.9.2.tar.gz") as source:
        source.extractall(tmp_path, filter="data")
    shutil.copytree(tmp_path / "stable_baselines3-2.9.2", library.root, dirs_exist_ok=True)
    record = json.loads(library.run("v2.9.2", "--json", "--seeds", 1).stdout)
    assert record["packages"]["stable-baselines3"] == "2.9.2"
    assert [case["trials"][0]["final_step"] for case in record["cases"].values()] == [8192, 8192]
    assert record["cases"]["ppo_cartpole"]["scores"][0] > 50
