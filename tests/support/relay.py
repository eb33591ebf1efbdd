"""A PettingZoo environment with all that a team can have: unequal spaces, masks, a state, and agents that come and go.

`early` terminates at step 2, `tired` is truncated at step 3, and `late` joins then. The rest leave at step 5.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

ID = "env.id=pettingzoo/tests.support.relay"
AGENTS = ["steady", "early", "tired", "late"]
SIZES = dict(zip(AGENTS, [4, 2, 3, 4], strict=True))


def relay(**kwargs):
    return [ID, *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


class Relay(ParallelEnv):
    """An agent earns its place in the team, from 1, and one more for action 1. Action 0 is illegal at odd steps."""

    def __init__(self, continuous=False, masks="info", ending="truncated", images=False, fault=None):
        self.continuous, self.masks, self.ending, self.images, self.fault = continuous, masks, ending, images, fault
        self.metadata, self.possible_agents = {}, list(AGENTS)
        if fault == "anonymous":
            del self.possible_agents

    def observation_space(self, agent):
        if self.fault == "text" and agent == "tired":
            return spaces.Text(3)
        if self.images or (self.fault == "one image" and agent == "tired"):
            return spaces.Box(0, 255, (36, 36, 3), np.uint8)
        own = spaces.Box(-9, 9, (SIZES[agent],))
        mask = spaces.MultiBinary(SIZES[agent])
        return spaces.Dict(observation=own, action_mask=mask) if self.masks == "observation" else own

    def action_space(self, agent):
        if self.continuous or (self.fault == "mixed" and agent == "tired"):
            return spaces.Box(0, SIZES[agent], (SIZES[agent] - 1,))
        return spaces.Discrete(SIZES[agent])

    def state(self):
        if self.fault == "stateless":
            return np.array([1 / (2 - self.steps)])
        return np.zeros(1000) if self.fault == "vast" else np.array([self.steps, self.luck])

    def mask(self, agent):
        return np.array([not self.steps % 2, *[1] * (SIZES[agent] - 1)], np.int8) * (self.fault != "stuck")

    def observed(self, agents):
        seen = {agent: np.full(SIZES[agent], 1 + self.steps + self.luck, np.float32) for agent in agents}
        if self.images:
            seen = {agent: np.full((36, 36, 3), 10 * self.steps, np.uint8) for agent in agents}
        if self.masks == "observation":
            seen = {agent: {"observation": seen[agent], "action_mask": self.mask(agent)} for agent in agents}
        gives_info = self.masks == "info" and not self.continuous
        return seen, {agent: {"action_mask": self.mask(agent)} if gives_info else {} for agent in agents}

    def reset(self, seed=None, options=None):
        self.steps, self.luck, self.agents = 0, np.random.default_rng(seed).random(), AGENTS[:3]
        return self.observed(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            assert self.continuous or not self.masks or self.mask(agent)[action]
        self.steps += 1
        rewards = {agent: 1.0 + AGENTS.index(agent) + np.all(action == 1) for agent, action in actions.items()}
        last = self.steps == 5
        fallen = {it: (it, self.steps) == ("early", 2) or (last and self.ending == "terminated") for it in actions}
        cut = {it: (it, self.steps) == ("tired", 3) or last for it in actions}
        joining = ["late"] * (self.steps == 3)
        if self.fault != "lingers":
            self.agents = [agent for agent in self.agents if not (fallen[agent] or cut[agent])] + joining
        seen, infos = self.observed([*actions, *joining])
        infos["steady"]["is_success"] = last
        if self.fault == "stranger":
            rewards["stranger"] = 1
        if self.fault == "blind":
            del seen["steady"]
        return (seen, rewards, fallen, infos) if self.fault == "old" else (seen, rewards, fallen, cut, infos)


parallel_env = Relay
