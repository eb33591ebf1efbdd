"""The one loop that plays a policy without training it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlrun.envs.batched import BatchedEnv
from rlrun.envs.simulator import Arrays
from rlrun.envs.spaces import ContinuousActions
from rlrun.training.core.actor import Actor
from rlrun.training.core.collector import uniform_actions


class NoisyActor:
    """`actor` with noise on its actions. Without an actor, and while `uniform` is set, actions are random.

    `noise` is in units of half the action's range. For discrete actions, it is the chance of a random one.
    """

    def __init__(self, actor: Actor | None, env: BatchedEnv, rng: np.random.Generator, noise: float = 0.0) -> None:
        self._actor, self._env, self._rng, self._noise = actor, env, rng, noise
        self.uniform = False

    def act(self) -> None:
        env, action = self._env, self._env.simulator.arrays.action
        if self._actor is not None and not self.uniform:
            self._actor.act()
            if isinstance(env.actions, ContinuousActions):
                action += self._noise * self._rng.standard_normal(action.shape)
                return
            if self._rng.random() >= self._noise:
                return
        action[...] = uniform_actions(self._rng, env.actions, env.num_envs)

    def advance(self, restarted: Sequence[int]) -> None:
        if self._actor is not None:
            self._actor.advance(restarted)


def play(
    env: BatchedEnv, actor: Actor | NoisyActor, before_step: Callable[[], None] = lambda: None, checked: bool = True
) -> Iterator[Arrays]:
    """Yield each transition before any reset, without end. Rewards are unclipped. The next step overwrites it.

    `before_step` may raise to stop. With `checked`, an environment's NaN or infinity is refused.
    """
    step = env.checked_step if checked else env.step
    while True:
        before_step()
        actor.act()
        step()
        yield env.simulator.arrays
        actor.advance(env.advance())
        env.finished.clear()
