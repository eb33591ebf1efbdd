"""Fill a preallocated rollout by stepping a policy in a batched environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict

from rlrun.envs.batched import BatchedEnv
from rlrun.envs.checks import non_finite
from rlrun.envs.masks import legal_actions
from rlrun.envs.spaces import Actions, DiscreteActions
from rlrun.host import CPU, upload, writable
from rlrun.training.agent import Agent
from rlrun.training.core.actor import Actor
from rlrun.training.rng import draw


def uniform_actions(rng: np.random.Generator, actions: Actions, *rows: int) -> np.ndarray:
    if isinstance(actions, DiscreteActions):
        return rng.integers(actions.size, size=rows)
    return rng.uniform(-1, 1, (*rows, actions.size))


def _flat(tensor: Any) -> Any:
    return tensor.view(-1).numpy().view(np.uint8).data if tensor.is_cpu else tensor.view(-1)


class Collector:
    """`collect()` overwrites `rollout`, a TensorDict [steps, envs] on the environment's device."""

    def __init__(self, agent: Agent, env: BatchedEnv, rng: np.random.Generator, actor: Actor | None = None) -> None:
        self.env = env
        self.actor = actor or Actor(agent, env, explore=True)
        self.rng = rng
        self._device = agent.device
        self._noise = agent.algorithm.act_noise
        self._shape = (agent.algorithm.settings.rollout_steps, env.num_envs)
        step = self.actor.step
        self.rollout: TensorDict = step.expand(*self._shape).clone().contiguous()
        self._home = env.device
        self._returned = writable(self.rollout["observation"]), writable(self.rollout["next", "reward"])
        self._action = writable(step["action"])
        self._mask = env.simulator.arrays.action_mask if agent.masked else None
        # Copying between plain byte views takes a third of the time of NumPy's assignment.
        self._columns = [(_flat(self.rollout[key]), _flat(value)) for key, value in step.items(True, True)]

    def non_finite(self) -> str | None:
        """Names any NaN or infinity that the environment put into `rollout`."""
        if self._home == CPU:
            return non_finite(*self._returned)
        if torch.stack([it.isfinite().all() for it in self._returned]).all():
            return None
        return non_finite(*(upload(it, CPU) for it in self._returned))

    def collect(self, uniform: bool = False, meanwhile: Callable[[int], None] | None = None) -> None:
        """With `uniform`, random actions replace the policy's. `meanwhile(step)` runs while workers take that step."""
        noise, actions = self.draw(uniform)
        self.fill(noise, [] if actions is None else [(slice(None), actions)], meanwhile)

    def draw(self, uniform: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """One rollout's noise and, with `uniform`, its random actions. Under masks those are draws from [0, 1)."""
        noise, rows = draw(self.rng, self._noise, *self._shape), (self._shape[0], *self.env.actors)
        if uniform and self._mask is not None:
            return noise, self.rng.random(rows)
        return noise, uniform_actions(self.rng, self.env.actions, *rows) if uniform else None

    def fill(
        self,
        noise: np.ndarray,
        forced: Sequence[tuple[slice, np.ndarray]],
        meanwhile: Callable[[int], None] | None = None,
    ) -> None:
        """`forced` has some environments, and the actions that replace the policy's in them."""
        env, actor, columns = self.env, self.actor, self._columns
        for t, actor.noise[...] in enumerate(upload(noise, self._device)):
            actor.act()
            for envs, actions in forced:
                chosen = actions[t] if self._mask is None else legal_actions(self._mask[envs], actions[t])
                self._action[envs] = upload(chosen, self._home)
            if meanwhile is not None:
                env.simulator.send()
                meanwhile(t)
            env.step()
            for column, value in columns:
                size = len(value)
                column[t * size : (t + 1) * size] = value
            actor.advance(env.advance())
