"""A VMAS scenario that no replay could restore, with agents whose spaces differ."""

import torch
from vmas.simulator.core import Agent, World
from vmas.simulator.scenario import BaseScenario

ID = "env.id=vmas/tests.support.noisy_scenario"


class Scenario(BaseScenario):
    def make_world(self, batch_dim, device, **kwargs):
        world, self.calls = World(batch_dim, device, dim_c=2), 0
        world.add_agent(Agent("quiet", u_range=0.5))
        world.add_agent(Agent(kwargs.get("second", "talking"), silent=False))
        return world

    def reset_world_at(self, env_index=None):
        for agent in self.world.agents:
            agent.set_pos(torch.rand(2, device=self.world.device), env_index)

    def observation(self, agent):
        seen = {"where": agent.state.pos, "noise": torch.rand(self.world.batch_dim, 1, device=self.world.device)}
        return seen if agent.silent else agent.state.pos

    def reward(self, agent):
        self.calls += 1
        self.lately = {"push": getattr(self, "lately", {"push": 0})["push"] / 2 + agent.action.u[:, 0]}
        return self.lately["push"] + self.calls % 7
