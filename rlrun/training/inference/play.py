"""The one loop that plays a policy without training it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlrun.envs.batched import BatchedEnv
from rlrun.envs.masks import legal_actions
from rlrun.envs.simulator import Arrays
from rlrun.envs.spaces import ContinuousActions
from rlrun.host import upload
from rlrun.nn.compile.programs import preserving
from rlrun.training.agent import Agent
from rlrun.training.core.actor import Actor
from rlrun.training.core.collector import uniform_actions
from rlrun.training.rng import draw, generator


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
        if env.masked:
            action[...] = legal_actions(env.simulator.arrays.action_mask, self._rng.random(env.actors))
        else:
            action[...] = uniform_actions(self._rng, env.actions, *env.actors)

    def advance(self, restarted: Sequence[int]) -> None:
        if self._actor is not None:
            self._actor.advance(restarted)


class SamplingActor(Actor):
    """The policy as it explores, with noise that is the same in every evaluation."""

    def __init__(self, agent: Agent, env: BatchedEnv) -> None:
        super().__init__(agent, env, explore=True)
        act, rng, kind = self.act, generator(0, "sampled policy"), agent.algorithm.act_noise

        def with_noise() -> None:
            self.noise[...] = upload(draw(rng, kind, env.num_envs), agent.device)
            act()

        self.act = with_noise


@contextlib.contextmanager
def evaluated(agent: Agent, env: BatchedEnv, greedy: bool) -> Iterator[Actor]:
    """The actor that is scored. Exploring may change an algorithm's buffers, and evaluating must not change a run."""
    with preserving([] if greedy else agent.tensors()):
        yield Actor(agent, env, explore=False) if greedy else SamplingActor(agent, env)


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
        env.successes.clear()
