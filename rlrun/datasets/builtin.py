"""Datasets that are made on demand: episodes of a noisy scripted controller, in turn with random ones,
or random ones alone.

No learned policy takes part, so a change to an algorithm cannot change the data. Any change to a dataset needs a new
version in its id.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from rlrun.config.dataset import BUILT_IN
from rlrun.datasets.episodes import Episode
from rlrun.datasets.minari_format import write_dataset
from rlrun.envs.simulator import Native
from rlrun.errors import require_extra

_FIRST_SEED = 2**30  # far from the starts of an evaluation


def _swing_up(observation: NDArray[Any]) -> list[float]:
    """Pump energy until it is that of the upright rest, and balance near the top."""
    cos, sin, speed = observation.tolist()
    if cos > 0.9:
        return [-10 * math.atan2(sin, cos) - 2 * speed]
    lacking = 15 * (1 - cos) - speed * speed / 2
    return [math.copysign(min(2.0, abs(lacking)), lacking * speed)]


def _balance(observation: NDArray[Any]) -> int:
    position, speed, angle, spin = observation.tolist()
    return int(0.05 * position + 0.15 * speed + 1.5 * angle + 0.4 * spin > 0)


def _reach(observation: NDArray[Any]) -> list[float]:
    """Drive both joints to the angles at which the two links, 0.1 and 0.11 long, end on the target."""
    cos1, cos2, sin1, sin2, x, y, *speeds = observation.tolist()[:8]
    elbow = math.acos(max(-1.0, min(1.0, (x * x + y * y - 0.0221) / 0.022)))
    shoulder = math.atan2(y, x) - math.atan2(0.11 * math.sin(elbow), 0.1 + 0.11 * math.cos(elbow))
    errors = math.remainder(shoulder - math.atan2(sin1, cos1), math.tau), elbow - math.atan2(sin2, cos2)
    return [0.15 * error - 0.04 * speed for error, speed in zip(errors, speeds, strict=True)]


class BuiltinDataset(NamedTuple):
    env_id: str
    controller: Callable[[NDArray[Any]], Any] | None  # without one, every episode is random
    noise: float  # in units of half the action's range; for discrete actions, the chance of a random one
    episodes: int
    random_for_each: int  # random episodes after each of the controller's


DATASETS = {
    f"{BUILT_IN}pendulum/mixed-v0": BuiltinDataset("Pendulum-v1", _swing_up, 0.1, 200, 3),
    f"{BUILT_IN}cartpole/mixed-v0": BuiltinDataset("CartPole-v1", _balance, 0.2, 420, 20),
    f"{BUILT_IN}reacher/mixed-v0": BuiltinDataset("Reacher-v5", _reach, 0.03, 1000, 1),
    f"{BUILT_IN}pendulum/random-v0": BuiltinDataset("Pendulum-v1", None, 0, 100, 0),
    f"{BUILT_IN}reacher/random-v0": BuiltinDataset("Reacher-v5", None, 0, 400, 0),
    f"{BUILT_IN}inverted_pendulum/random-v0": BuiltinDataset("InvertedPendulum-v5", None, 0, 1000, 0),
}


def make_builtin(dataset_id: str) -> None:
    plan = DATASETS[dataset_id]
    if "mujoco" in str(gym.spec(plan.env_id).entry_point):
        require_extra("mujoco", dataset_id)
    with gym.make(plan.env_id) as env:
        description = f"A scripted controller's episodes, each followed by {plan.random_for_each} of random actions."
        description = description if plan.controller else "Episodes of random actions."
        native = Native(env.observation_space, env.action_space, env.spec)
        write_dataset(dataset_id, native, _episodes(env, plan), description, {"env": {"id": plan.env_id}})


def _episodes(env: gym.Env[Any, Any], plan: BuiltinDataset) -> Iterator[Episode]:
    space, rng = env.action_space, np.random.default_rng(0)

    def choose(observation: NDArray[Any], random: bool) -> Any:
        if isinstance(space, gym.spaces.Discrete):
            if random or plan.controller is None or rng.random() < plan.noise:
                return rng.integers(space.n)
            return plan.controller(observation)
        assert isinstance(space, gym.spaces.Box)
        if random or plan.controller is None:
            return rng.uniform(space.low, space.high).astype(np.float32)
        noise = plan.noise * space.high * rng.standard_normal(space.shape)
        return (plan.controller(observation) + noise).clip(space.low, space.high).astype(np.float32)

    for number in range(plan.episodes):
        observations, actions, rewards = [env.reset(seed=_FIRST_SEED + number)[0]], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            actions.append(choose(observations[-1], number % (plan.random_for_each + 1) > 0))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(float(reward))
        yield Episode(
            observations=np.stack(observations),
            actions=np.stack(actions),
            rewards=np.array(rewards),
            terminated=bool(terminated),
            seed=_FIRST_SEED + number,
        )
