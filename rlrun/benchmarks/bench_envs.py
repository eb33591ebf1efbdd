"""Pendulum, whose episodes all have one length."""

import pytest

from rlrun.benchmarks.conftest import Kept, Timed
from rlrun.benchmarks.workloads import PIXELS
from rlrun.config.compose import load_config
from rlrun.envs.batched import BatchedEnv, training_seeds

_STEPS = 20
KINDS = {
    "bare": "env=pendulum",
    "transformed": "env=pendulum env.transforms=[{clip_observations:5},{frame_stack:4},{clip_rewards:1}]",
    "transformed_pixels": PIXELS + " env.transforms=[{resize:[42,42]},grayscale,{frame_stack:4}]",
    "serial": "env=pendulum env.num_envs=8",
    "parallel": "env=pendulum env.num_envs=8 env.workers=2",
}


def _open(kept: Kept, overrides: str) -> BatchedEnv:
    def build() -> BatchedEnv:
        settings = load_config(["~tuned", *overrides.split()]).env
        return kept.stack.enter_context(BatchedEnv(settings, settings.num_envs, training_seeds(0)))

    return kept(build)


@pytest.mark.parametrize("kind", KINDS)
def bench_twenty_steps(timed: Timed, kept: Kept, kind: str) -> None:
    env = _open(kept, KINDS[kind])

    def steps() -> None:
        for _ in range(_STEPS):
            env.step()
            env.advance()

    timed(steps)


@pytest.mark.parametrize("observed", ["state", "pixels"])
def bench_advance(timed: Timed, kept: Kept, observed: str) -> None:
    """From one transition to the next."""
    timed(_open(kept, f"{PIXELS if observed == 'pixels' else 'env=pendulum'} env.num_envs=8").advance)
