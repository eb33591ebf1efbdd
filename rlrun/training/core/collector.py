"""Fill a preallocated rollout by stepping a policy in a batched environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tensordict import TensorDict

from rlrun.data.host import upload
from rlrun.envs.batched import BatchedEnv
from rlrun.envs.checks import non_finite
from rlrun.envs.spaces import Actions, DiscreteActions
from rlrun.training.agent import Agent
from rlrun.training.core.actor import Actor
from rlrun.training.rng import draw


def uniform_actions(rng: np.random.Generator, actions: Actions, *rows: int) -> np.ndarray:
    if isinstance(actions, DiscreteActions):
        return rng.integers(actions.size, size=rows)
    return rng.uniform(-1, 1, (*rows, actions.size))


def _bytes(tensor: Any) -> memoryview:
    return tensor.view(-1).numpy().view(np.uint8).data


class Collector:
    """`collect()` overwrites `rollout`, a TensorDict [steps, envs] on the CPU."""

    def __init__(self, agent: Agent, env: BatchedEnv, rng: np.random.Generator) -> None:
        self.env = env
        self.actor = Actor(agent, env, explore=True)
        self.rng = rng
        self._device = agent.device
        self._noise = agent.algorithm.act_noise
        self._shape = (agent.algorithm.settings.rollout_steps, env.num_envs)
        step = self.actor.step
        self.rollout: TensorDict = step.expand(*self._shape).clone().contiguous()
        self._returned = self.rollout["observation"].numpy(), self.rollout["next", "reward"].numpy()
        self._action = step["action"].numpy()
        # Copying between plain byte views takes a third of the time of NumPy's assignment.
        self._columns = [(_bytes(self.rollout[key]), _bytes(value)) for key, value in step.items(True, True)]

    def non_finite(self) -> str | None:
        """Names any NaN or infinity that the environment put into `rollout`."""
        return non_finite(*self._returned)

    def collect(self, uniform: bool = False, meanwhile: Callable[[int], None] | None = None) -> None:
        """With `uniform`, random actions replace the policy's. `meanwhile(step)` runs while workers take that step."""
        env, actor, columns = self.env, self.actor, self._columns
        noise = upload(draw(self.rng, self._noise, *self._shape), self._device)
        actions = uniform_actions(self.rng, env.actions, *self._shape) if uniform else None
        for t in range(self._shape[0]):
            actor.noise[...] = noise[t]
            actor.act()
            if actions is not None:
                self._action[...] = actions[t]
            if meanwhile is not None:
                env.simulator.send()
                meanwhile(t)
            env.step()
            for column, value in columns:
                size = len(value)
                column[t * size : (t + 1) * size] = value
            actor.advance(env.advance())
