"""One rollout of 16 steps in 4 environments. The asynchronous one also takes the update that it overlaps with."""

import pytest
import torch

from rlrun.benchmarks.conftest import Kept, Timed
from rlrun.benchmarks.workloads import PIXELS, trainer
from rlrun.training.core.trainer import Trainer

OBSERVED = {"state": "env=cartpole", "pixels": PIXELS}
KINDS = {"single": "", "parallel": "env.workers=2", "asynchronous": "env.workers=1 train.asynchronous=true"}


@pytest.mark.parametrize("observed", OBSERVED)
@pytest.mark.parametrize("kind", KINDS)
def bench_collect(timed: Timed, kept: Kept, device: torch.device, kind: str, observed: str) -> None:
    sizes = "algo=dqn env.num_envs=4 algo.rollout_steps=16 algo.batch_size=8 algo.buffer_size=500"
    run = kept(lambda: trainer(f"{sizes} {OBSERVED[observed]} {KINDS[kind]}", device, kept.stack))
    assert isinstance(run, Trainer)
    timed(run.step if kind == "asynchronous" else run.collector.collect)
