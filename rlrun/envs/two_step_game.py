"""The two-step game of Rashid et al. (2018), https://arxiv.org/abs/1803.11485, section 5.

The first agent's first action chooses a matrix game, which both then play for a shared reward. One game always pays 7.
The other pays 8 if both take action 1, and otherwise 0 or 1. No sum of one value for each agent ranks the second first.
"""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

_PAYOFFS = {1: [[7, 7], [7, 7]], 2: [[0, 1], [1, 8]]}  # by state


class TwoStepGame:
    """With PettingZoo's parallel interface. Both agents see the state."""

    possible_agents: ClassVar[list[str]] = ["first", "second"]
    state_space = spaces.Box(0, 1, (3,))

    def observation_space(self, agent: str) -> spaces.Box:
        return self.state_space

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return spaces.Discrete(2)

    def state(self) -> NDArray[np.float32]:
        return np.eye(3, dtype=np.float32)[self._state]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[dict[str, Any], ...]:
        self._state, self.agents = 0, list(self.possible_agents)
        return self._for_both(self.state(), {})

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        if not self._state:
            self._state = 1 + actions["first"]
            return self._for_both(self.state(), 0, False, False, {})
        self.agents = []
        return self._for_both(self.state(), _PAYOFFS[self._state][actions["first"]][actions["second"]], True, False, {})

    def _for_both(self, *values: Any) -> tuple[dict[str, Any], ...]:
        return tuple(dict.fromkeys(self.possible_agents, value) for value in values)


parallel_env = TwoStepGame
