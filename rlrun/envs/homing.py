"""A small task for teams that needs no other library: each agent walks to a goal of its own."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

_STEPS, _STRIDE = 20, 0.15
_MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)], np.float32)


class Homing:
    """With PettingZoo's parallel interface. An agent sees its place and the way to its goal.

    All share one reward, minus the mean distance to the goals, so each must find out what its own part in it was.
    """

    def __init__(self, agents: int = 2, continuous_actions: bool = False) -> None:
        self.possible_agents = [f"agent_{number}" for number in range(agents)]
        self._continuous = continuous_actions

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (4,))

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return spaces.Box(-1, 1, (2,)) if self._continuous else spaces.Discrete(len(_MOVES))

    def state(self) -> NDArray[np.float32]:
        return (self._goals - self._places).ravel()

    def reset(self, seed: int | None = None, options: object = None) -> tuple[dict[str, Any], ...]:
        self._steps, self.agents = 0, list(self.possible_agents)
        starts = np.random.default_rng(seed).uniform(-1, 1, (2, len(self.agents), 2))
        self._places, self._goals = starts.astype(np.float32)
        return self._outcome({})

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        chosen = np.array([actions[agent] for agent in self.agents])
        self._places += _STRIDE * (chosen if self._continuous else _MOVES[chosen])
        self._steps += 1
        if self._steps == _STEPS:
            self.agents = []
        reward = -float(np.hypot(*(self._goals - self._places).T).sum()) / len(chosen)
        return self._outcome(reward, False, not self.agents, {})

    def _outcome(self, *shared: Any) -> tuple[dict[str, Any], ...]:
        seen = np.concatenate([self._places, self._goals - self._places], 1)
        names = self.possible_agents
        return dict(zip(names, seen, strict=True)), *(dict.fromkeys(names, value) for value in shared)


parallel_env = Homing
