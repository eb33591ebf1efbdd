"""Train in the test's own process, which spares importing torch again."""

import functools
import signal
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from rlrun.algorithms.loading import with_action_encoding
from rlrun.config.compose import choices, load_config
from rlrun.datasets.builtin import BuiltinDataset, _episodes
from rlrun.datasets.minari_format import sole_writer, write_dataset
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.simulator import Native
from rlrun.errors import NoAnswerError
from rlrun.nn.compile.codegen import generate
from rlrun.nn.compile.cpu import cache_key
from rlrun.nn.compile.programs import preserving
from rlrun.nn.compile.tracing import trace
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_rows, without_time
from rlrun.training.agent import Agent
from rlrun.training.core.trainer import Trainer
from rlrun.training.run import TrainingRun
from rlrun.training.setup.build import trainer_class

ALGORITHMS = choices("algo")
OFFLINE = ["bc", "cql", "dt", "iql", "td3_bc"]
TEAMS = ["iddpg", "idqn", "ippo", "isac", "maddpg", "mappo", "masac", "qmix", "vdn"]
# One name for each file. The others differ from it by a setting that leaves a part out.
DISTINCT = [algo for algo in ALGORITHMS if algo not in ("iddpg", "idqn", "ippo", "isac", "vdn")]
LEARNERS = [algo for algo in DISTINCT if algo != "mcts"]
# What `small` takes, split at spaces: the other forms of the algorithms that have several.
VARIANTS = [f"{algo} env=cartpole" for algo in ("bc", "cql", "dt", "iql")]
VARIANTS += [f"{algo} {env}dataset.id=null" for algo in ("cql", "iql") for env in ("", "env=cartpole ")]
DOORS = "env.id=tests.support.envs:Doors-v0"  # it has masks
VARIANTS += [f"ppo algo.memory=lstm algo.sequence_steps=4 {DOORS}", "impala algo.memory=gru algo.sequence_steps=2"]
VARIANTS += [f"dqn algo.memory=gru algo.sequence_steps=4 algo.burn_in=2 algo.n_step=2 algo.double=true {DOORS}"]
VARIANTS += ["isac env.kwargs.continuous=false algo.share_parameters=false algo.n_step=2"]


@functools.cache
def few_episodes(env_id):
    """A dataset of random actions that loads at once, where a built-in one takes a second or more."""
    with gym.make(env_id) as env:
        plan, name = BuiltinDataset(env_id, None, 0, 3, 0), f"tests/{env_id.lower()}"
        with sole_writer(name):
            write_dataset(name, Native(env.observation_space, env.action_space, env.spec), _episodes(env, plan), "", {})
    return name


def toy(name, **kwargs):
    return [f"env.id=tests.support.envs:{name}-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


def small(algo, *overrides):
    """Overrides for a run of about a second, for any algorithm. Its replay buffer wraps around."""
    wanted = {"hidden": "[16,16]", "batch_size": 16, "rollout_steps": 8, "epochs": 2, "gradient_steps": 2}
    wanted |= {"warmup_frames": 32, "buffer_size": 200, "target_every": 5, "policy_delay": 2, "renorm_warmup": 5}
    wanted |= {"simulations": 3, "depth": 4, "action_samples": 2, "context": 3, "memory_size": 8}
    has = load_config([f"algo={algo}"]).algo
    shared = "env.num_envs=2 train.frames=640 train.log_every=48 eval.every=320 eval.episodes=2 eval.max_steps=20"
    if algo in OFFLINE and "dataset.id=null" not in overrides:
        shared += " train.updates=160 train.log_every=12 eval.every=80"
        shared = shared.replace(" train.frames=640", "")
    if algo in TEAMS and not any(it.startswith(("env=", "env.id=")) for it in overrides):
        shared += " env.id=pettingzoo/tests.support.relay" + " env.kwargs.continuous=true" * algo.endswith(
            ("ddpg", "sac")
        )
    shared += " train.pretrain_updates=6" * (algo == "odt")
    if algo in (*OFFLINE, "odt") and not any(it.startswith(("dataset.id=", "env.id=")) for it in overrides):
        env = load_config([f"algo={algo}", *(it for it in overrides if it.startswith("env="))]).env
        shared += f" env={env.name} dataset.id={few_episodes(env.id)}"
    quiet = "device=cpu compile=false video.enabled=false logger=none"
    own = [f"algo.{key}={value}" for key, value in wanted.items() if key in has]
    return [f"algo={algo}", *own, *shared.split(), *quiet.split(), *overrides]


def batched(overrides, num_envs=1, **options):
    return BatchedEnv(load_config(overrides).env, num_envs, training_seeds(0), **options)


def trainer(overrides, device="cpu"):
    torch.set_num_threads(1)
    config = with_action_encoding(load_config(overrides))
    env = BatchedEnv(config.env, config.env.num_envs, training_seeds(config.seed))
    return trainer_class(config)(config, env, Agent(config, env).to(device))


def cache_keys(run):
    """Of each update, and last of the policy if it collects."""
    traced = []
    for part in run.learner.parts:
        with preserving(part.changed_tensors()):
            traced.append(trace(part.eagerly))
    traced += [trace(run.collector.actor.act_eagerly)] if isinstance(run, Trainer) else []
    return [cache_key(generate(each, threads=1)) for each in traced]


def train(overrides, folder="run", **options):
    TrainingRun(load_config([*overrides, f"run_dir={folder}"]), **options).execute()
    return RunFolder(Path(folder))


def interrupt(overrides, at, folder="run", **options):
    """Train until the first row at or after frame (offline, update) `at`, and stop there as a signal would."""
    run = TrainingRun(load_config([*overrides, f"run_dir={folder}"]), **options)

    def on_row(row):
        if (row["frames"] or row["updates"]) >= at:
            run.stop.signal = signal.SIGTERM

    run.on_row = on_row
    with pytest.raises(NoAnswerError):
        run.execute()
    return RunFolder(Path(folder))


def outcome(folder):
    """All that two identical runs share."""
    result = folder.result()
    return result.fingerprint, result.score, [without_time(row) for row in read_rows(folder.metrics_file)]
