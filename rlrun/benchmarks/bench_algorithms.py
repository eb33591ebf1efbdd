"""One gradient step with its batch's gathering, and with any delayed part."""

from collections.abc import Callable

import pytest
import torch

from rlrun.benchmarks.conftest import Kept, Timed
from rlrun.benchmarks.workloads import trainer
from rlrun.config.compose import choices
from rlrun.native.compiler import compiler_version

_CONTINUOUS_TEAM = "env=homing env.num_envs=1 env.kwargs.continuous_actions=true"
CASES = {name: f"algo={name}" for name in choices("algo") if name != "mcts"}
CASES |= {name: f"algo={name} env=homing env.num_envs=1" for name in ("ippo", "mappo", "idqn", "vdn", "qmix")}
CASES |= {name: f"algo={name} {_CONTINUOUS_TEAM}" for name in ("iddpg", "maddpg", "isac", "masac")}
CASES |= {"odt": "algo=odt train.pretrain_updates=1"}
CASES |= {f"{name}_discrete": f"algo={name} env=cartpole" for name in ("cql", "iql")}


@pytest.mark.parametrize("mode", ["eager", "compiled"])
@pytest.mark.parametrize("case", CASES)
def bench_update(timed: Timed, kept: Kept, device: torch.device, case: str, mode: str) -> None:
    if mode == "compiled" and device.type == "cpu" and not compiler_version():
        pytest.skip("no C++ compiler")

    def build() -> list[Callable[[], object]]:
        run = trainer(CASES[case], device, kept.stack)
        run.step()
        run.agent.algorithm.hp.lr.fill_(1e-7)  # the weights stay as they are, however long it is timed
        return run.learner.accelerated() if mode == "compiled" else [part.eagerly for part in run.learner.parts]

    parts = kept(build)
    timed(lambda: [part() for part in parts])


def bench_search(timed: Timed, kept: Kept, device: torch.device) -> None:
    """One action of `mcts`."""
    run = kept(lambda: trainer("algo=mcts algo.simulations=20 algo.rollout_steps=1", device, kept.stack))
    saved, root = run.env.simulator.save()[0], run.env.simulator.arrays.observation.tobytes()
    timed(lambda: run.agent.algorithm.search(saved, root, 0))  # type: ignore[operator]
