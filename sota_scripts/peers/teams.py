"""Time IPPO and QMIX on VMAS's balance in rlrun and in TorchRL, in turn on one pinned core.

Both get the same networks, batches, environments and updates a frame. Run this on an otherwise idle machine.
"""

import argparse
import logging
import os
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from compare import spread
from tensordict.nn import NormalParamExtractor, TensorDictModule, TensorDictSequential
from torchrl import data, modules, objectives
from torchrl.collectors import Collector
from torchrl.envs.libs.vmas import VmasEnv
from torchrl.objectives.multiagent import QMixerLoss

from rlrun.config.compose import load_config
from rlrun.runs.provenance import hardware
from rlrun.training.device import tuned_process
from rlrun.training.setup.build import open_trainer

GAMMA, LR, MAX_GRAD_NORM, TAU = 0.9, 3e-4, 40.0, 0.005
OBSERVATION, ACTION, REWARD = ("agents", "observation"), ("agents", "action"), ("agents", "reward")


@dataclass(frozen=True)
class Work:
    algo: str
    num_envs: int
    rollout_steps: int
    width: int  # of both hidden layers
    batch_size: int
    updates: int  # after each rollout
    phases: int  # timed, after one that is not

    @property
    def frames(self) -> int:
        return self.num_envs * self.rollout_steps


WORKLOADS = {
    # rlrun's settings for VMAS.
    "ippo": Work("ippo", 128, 25, 64, 256, 96, 8),
    "qmix": Work("qmix", 128, 1, 64, 128, 8, 200),
    # With a quarter of the environments, VMAS takes more of the time.
    "ippo_few": Work("ippo", 32, 50, 64, 256, 48, 6),
    "qmix_few": Work("qmix", 32, 1, 64, 128, 4, 200),
    # The networks, batches and 45 epochs of TorchRL's scripts, with 82 environments in place of their 600.
    "ippo_large": Work("ippo", 82, 100, 256, 4096, 90, 1),
    "qmix_large": Work("qmix", 82, 100, 256, 4096, 90, 1),
}


def rlrun_step(work: Work, seed: int, stack: ExitStack) -> Callable[[], None]:
    algo = {"hidden": f"[{work.width},{work.width}]", "batch_size": work.batch_size, "agent_ids": False}
    algo |= {"rollout_steps": work.rollout_steps, "gamma": GAMMA, "lr": LR, "max_grad_norm": MAX_GRAD_NORM}
    if work.algo == "ippo":
        algo |= {"epochs": work.updates // (work.frames // work.batch_size)}
    else:
        algo |= {"gradient_steps": work.updates, "warmup_frames": 0, "double": False, "tau": TAU}
    shared = f"algo={work.algo} env=vmas_balance ~tuned env.num_envs={work.num_envs} seed={seed} logger=none".split()
    config = load_config([*shared, *(f"algo.{key}={value}" for key, value in algo.items())])
    trainer = open_trainer(config, torch.device("cpu"), stack)
    trainer.accelerate()
    return trainer.step


def network(env: Any, work: Work, outputs: int, activation: type[torch.nn.Module]) -> torch.nn.Module:
    inputs = env.observation_spec[OBSERVATION].shape[-1]
    options = {"centralized": False, "share_params": True, "num_cells": [work.width] * 2}
    return modules.MultiAgentMLP(inputs, outputs, env.n_agents, activation_class=activation, **options)


def their_ippo(env: Any, work: Work) -> tuple[Any, Any, Callable[[Any], Any]]:
    """The policy, the loss, and what becomes of a rollout."""
    net = torch.nn.Sequential(network(env, work, 4, torch.nn.Tanh), NormalParamExtractor())
    parameters = TensorDictModule(net, [OBSERVATION], [("agents", "loc"), ("agents", "scale")])
    options = {"distribution_class": modules.TanhNormal, "return_log_prob": True}
    policy = modules.ProbabilisticActor(parameters, parameters.out_keys, [ACTION], **options)
    critic = modules.ValueOperator(network(env, work, 1, torch.nn.Tanh), [OBSERVATION])
    loss = objectives.ClipPPOLoss(policy, critic, entropy_bonus=False)
    loss.set_keys(reward=REWARD, action=ACTION, done=("agents", "done"), terminated=("agents", "terminated"))
    loss.make_value_estimator(objectives.ValueEstimators.GAE, gamma=GAMMA, lmbda=0.9)

    @torch.no_grad()
    def prepare(rollout: Any) -> Any:
        for key in ("done", "terminated"):
            rollout["next", "agents", key] = rollout["next", key].unsqueeze(-1).expand_as(rollout["next", REWARD])
        return loss.value_estimator(rollout, params=loss.critic_network_params)

    return policy, loss, prepare


def their_qmix(env: Any, work: Work) -> tuple[Any, Any, Callable[[Any], Any]]:
    values, chosen, spec = ("agents", "action_value"), ("agents", "chosen_value"), env.full_action_spec_unbatched
    net = TensorDictModule(network(env, work, spec[ACTION].space.n, torch.nn.ReLU), [OBSERVATION], [values])
    q = modules.SafeSequential(net, modules.QValueModule(None, values, out_keys=[ACTION, values, chosen], spec=spec))
    mixer = modules.QMixer(env.observation_spec_unbatched[OBSERVATION].shape, 32, env.n_agents, "cpu")
    loss = QMixerLoss(q, TensorDictModule(mixer, [chosen, OBSERVATION], ["team_value"]), action_space="categorical")
    loss.set_keys(action_value=values, local_value=chosen, global_value="team_value", action=ACTION)
    loss.make_value_estimator(objectives.ValueEstimators.TD0, gamma=GAMMA)
    policy = TensorDictSequential(q, modules.EGreedyModule(spec, action_key=ACTION))
    return policy, loss, lambda rollout: rollout.set(("next", "reward"), rollout["next", REWARD].mean(-2))


def torchrl_step(work: Work, seed: int, stack: ExitStack) -> Callable[[], None]:
    torch.manual_seed(seed)
    on_policy = work.algo == "ippo"
    env = VmasEnv("balance", num_envs=work.num_envs, continuous_actions=on_policy, max_steps=100, seed=seed)
    policy, loss, prepare = (their_ippo if on_policy else their_qmix)(env, work)
    collector = Collector(env, policy, frames_per_batch=work.frames, total_frames=-1)
    stack.callback(collector.shutdown)
    storage = data.LazyTensorStorage(work.frames if on_policy else 200_000)
    sampler = data.SamplerWithoutReplacement(drop_last=True) if on_policy else data.RandomSampler()
    buffer = data.TensorDictReplayBuffer(storage=storage, sampler=sampler, batch_size=work.batch_size)
    weights = list(loss.parameters())
    optimizer, rollouts = torch.optim.Adam(weights, LR), iter(collector)
    targets = None if on_policy else objectives.SoftUpdate(loss, tau=TAU)

    def step() -> None:
        buffer.extend(prepare(next(rollouts)).reshape(-1))
        for _ in range(work.updates):
            sum(value for name, value in loss(buffer.sample()).items() if name.startswith("loss")).backward()
            torch.nn.utils.clip_grad_norm_(weights, MAX_GRAD_NORM)
            optimizer.step()
            optimizer.zero_grad()
            if targets:
                targets.step()

    return step


def frames_a_second(build: Callable[[Work, int, ExitStack], Callable[[], None]], work: Work, seed: int) -> float:
    with ExitStack() as stack:
        step = build(work, seed, stack)
        step()
        began = time.perf_counter()
        for _ in range(work.phases):
            step()
        return work.phases * work.frames / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)

    print(f"Frames a second on one core of {hardware()['cpu']}: median (range) of {options.repeats} rounds\n")
    print("| Workload | rlrun | TorchRL | Ratio |\n|---|---|---|---|", flush=True)
    with tuned_process():
        for name in options.only:
            rounds = [
                [frames_a_second(build, WORKLOADS[name], seed) for build in (rlrun_step, torchrl_step)]
                for seed in range(options.repeats)
            ]
            ours, theirs = map(list, zip(*rounds, strict=True))
            print(
                f"| {name} | {spread(ours)} | {spread(theirs)} | {spread([a / b for a, b in rounds], 2)} |", flush=True
            )


if __name__ == "__main__":
    main()
