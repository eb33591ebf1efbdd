"""Where a frame's time goes in each workload, in microseconds. Timing the parts adds about 0.3 to each call."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

import torch
from compare import overrides
from workloads import WORKLOADS

from rlrun.config.compose import load_config
from rlrun.training.device import tuned_process
from rlrun.training.setup.build import open_trainer

seconds_in: Counter[str] = Counter()


def timed(name: str, function: Callable) -> Callable:
    def wrapper(*arguments):
        began = time.perf_counter()
        result = function(*arguments)
        seconds_in[name] += time.perf_counter() - began
        return result

    return wrapper


print("| Workload | Environment | Policy | Updates | Storing, advantages | The rest |\n|---|---|---|---|---|---|")
for name, work in WORKLOADS.items():
    with tuned_process(), ExitStack() as stack:
        config = load_config([f"{key}={value}" for key, value in overrides(work).items()])
        trainer = open_trainer(config, torch.device("cpu"), stack)
        trainer.accelerate()
        while trainer.frames < work.settle_frames:
            trainer.step()
        simulator, actor, learner = trainer.env.simulator, trainer.collector.actor, trainer.learner
        simulator.step, simulator.reset = timed("env", simulator.step), timed("env", simulator.reset)
        actor.act, learner.parts[0].run = timed("policy", actor.act), timed("updates", learner.parts[0].run)
        learner.batches.take_rollout = timed("storing", learner.batches.take_rollout)
        seconds_in.clear()
        first, began = trainer.frames, time.perf_counter()
        while trainer.frames < first + work.rlrun_frames / 2:
            trainer.step()
        parts = [seconds_in[part] for part in ("env", "policy", "updates", "storing")]
        parts.append(time.perf_counter() - began - sum(parts))
        print(
            f"| {name} | {' | '.join(f'{1e6 * part / (trainer.frames - first):,.1f}' for part in parts)} |", flush=True
        )
