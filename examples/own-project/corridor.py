"""A Gymnasium environment of your own: walk right to the end of a corridor."""

import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, length=8, render_mode=None):
        self.length, self.render_mode = length, render_mode
        self.observation_space = gym.spaces.Discrete(length)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(self.length // 2))  # draw from np_random, and resuming is exact
        return self.place, {}

    def step(self, action):
        self.place = max(0, self.place + 2 * action - 1)
        return self.place, -1.0, self.place == self.length - 1, False, {}

    def render(self):
        cells = np.full((1, self.length, 3), 230, np.uint8)
        cells[0, -1], cells[0, self.place] = (0, 158, 115), (0, 114, 178)
        return cells.repeat(40, 0).repeat(40, 1)


gym.register("Corridor-v0", Corridor, max_episode_steps=40)
