"""The environment figures in docs/performance.md: Brax, workers, overlap, replayed frames and the recorder.

Usage: python measurements/environments.py [brax] [workers] [frames] [recorder]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch
from gymnasium.envs.classic_control import CartPoleEnv

from rlrun.config.compose import load_config
from rlrun.envs.batched import BatchedEnv, training_seeds
from rlrun.envs.recorder import VideoRecorder
from rlrun.envs.rendering import RenderTransform
from rlrun.runs.provenance import hardware
from rlrun.training.setup.build import open_trainer

ROUNDS = 7


class Slow(CartPoleEnv):
    def step(self, action):
        until = time.perf_counter() + 1e-3
        while time.perf_counter() < until:  # it computes: sleeping would need no core
            pass
        return super().step(action)


gym.register("Slow-v0", Slow, max_episode_steps=500)


def compare(label: str, steps: int, base: Callable[[], object], other: Callable[[], object]) -> None:
    """Both take `steps` steps in a call, and are timed in turn."""
    rates = [], []
    for _ in range(ROUNDS + 1):
        for rate, function in zip(rates, (base, other), strict=True):
            began = time.perf_counter()
            function()
            rate.append(steps / (time.perf_counter() - began))
    ratios = [new / old for old, new in zip(*rates, strict=True)][1:]
    old, new = (statistics.median(rate[1:]) for rate in rates)
    spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
    print(f"{label}: {new:,.0f} against {old:,.0f} steps/s, ratio {spread}", flush=True)


def opened(overrides: str, **options) -> BatchedEnv:
    settings = load_config(overrides.split()).env
    return BatchedEnv(settings, settings.num_envs, training_seeds(0), **options)


def stepping(env: BatchedEnv, actions) -> Callable[[], None]:
    def run() -> None:
        action = env.transition["action"].numpy()
        for action[...] in actions:
            env.step()
            env.advance()
        env.finished.clear()

    return run


def brax() -> None:
    """Random actions, so the adapter also resets many episodes. The bare loop never resets."""
    import jax
    from brax import envs

    for name, count in (("inverted_pendulum", 300), ("ant", 40)):
        bare = envs.get_environment(name, backend="spring")
        actions = np.random.default_rng(0).uniform(-1, 1, (count, 256, bare.action_size)).astype(np.float32)
        start = jax.jit(jax.vmap(bare.reset))(jax.random.split(jax.random.PRNGKey(0), 256))
        step, on_device = jax.jit(jax.vmap(bare.step)), list(jax.device_put(actions))

        def run_bare(state=start, step=step, actions=on_device) -> None:
            for action in actions:
                state = step(state, action)
            jax.block_until_ready(state)

        with opened(f"env=brax_{name} env.kwargs.backend=spring env.num_envs=256") as env:
            compare(f"Brax {name}, adapter against bare", 256 * count, run_bare, stepping(env, actions))


def workers() -> None:
    for count in (2, 8):
        actions = np.random.default_rng(0).integers(2, size=(600 // count, count))
        with ExitStack() as stack:
            pair = [stack.enter_context(opened(f"env.id=Slow-v0 env.num_envs={count} env.workers={n}")) for n in (0, 2)]
            compare(f"{count} environments of 1 ms, 2 workers against none", 600, *(stepping(e, actions) for e in pair))
    shared = ["env.id=Slow-v0", "env.num_envs=2", "algo.rollout_steps=128", "algo.epochs=32"]
    with ExitStack() as stack:
        configs = [load_config([*shared, f"train.asynchronous={on}"]) for on in (False, True)]
        trainers = [open_trainer(config, torch.device("cpu"), stack) for config in configs]
        compare("Eager PPO on them, asynchronous against in turn", 256, *(trainer.step for trainer in trainers))


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def frames() -> None:
    overrides = ["algo=dqn", "env=pong", "algo.buffer_size=100_000", "algo.warmup_frames=1e9", "algo.rollout_steps=25"]
    with ExitStack() as stack:
        trainer = open_trainer(load_config([*overrides, "env.num_envs=8"]), torch.device("cpu"), stack)
        trainer.collector.actor.act = lambda: None  # the actions are random anyway
        before = resident_mb()
        while trainer.frames < 100_000:
            trainer.step()
        print(f"100,000 Pong transitions: {resident_mb() - before:.0f} MB more resident memory", flush=True)


def recorder() -> None:
    with tempfile.TemporaryDirectory() as folder, VideoRecorder(Path(folder, "clip.mp4")) as clip:
        env = opened("env=cartpole env.num_envs=1", transforms=[RenderTransform(), clip], render=True)
        for episodes in (50, 500):
            while len(env.finished) < episodes:
                env.step()
                env.advance()
            print(f"After filming {episodes} episodes ({clip.frames:,} frames): {resident_mb():.0f} MB", flush=True)


if __name__ == "__main__":
    print(f"{hardware()['cpu']}, {hardware()['cores']} cores. Median and range of {ROUNDS} rounds.")
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (workers, frames, recorder, brax)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
