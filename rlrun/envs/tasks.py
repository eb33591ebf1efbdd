"""Tasks that no library has. Importing this module registers them."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class CartPoleNoVelocity(CartPoleEnv):
    """It shows the cart's position and the pole's angle alone, so only a policy with memory knows how they move."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        whole: Any = self.observation_space
        self.observation_space = gym.spaces.Box(whole.low[::2], whole.high[::2])

    def reset(self, **options: Any) -> Any:
        observation, info = super().reset(**options)
        return observation[::2], info

    def step(self, action: Any) -> Any:
        observation, *others = super().step(action)
        return observation[::2], *others


gym.register("CartPoleNoVelocity-v1", f"{__name__}:CartPoleNoVelocity", max_episode_steps=500)
