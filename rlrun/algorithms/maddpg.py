"""DDPG for several agents: with `centralized_critic` it is MADDPG, Lowe et al. (2017),
https://arxiv.org/abs/1706.02275, algorithm 1, and without it independent DDPG.

Departures from the paper: in an actor's loss the other agents take their present policies' actions, and not the stored
ones, as in TorchRL; all agents step at once, on one batch; and exploration noise is Gaussian. Discrete actions are not
relaxed to continuous ones.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task
from rlrun.algorithms.settings import (
    AgentIds,
    CentralizedCritic,
    Cooperative,
    ExplorationNoise,
    ReplaySettings,
    ShareParameters,
    Tau,
)
from rlrun.algorithms.team import TeamAlgorithm, goes_on, row_mean, team_mean
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import polyak_update, target_of


@settings
class MADDPGSettings(ReplaySettings):
    centralized_critic: CentralizedCritic
    cooperative: Cooperative
    share_parameters: ShareParameters
    agent_ids: AgentIds
    tau: Tau
    exploration_noise: ExplorationNoise


class MADDPG(TeamAlgorithm[MADDPGSettings]):
    Settings = MADDPGSettings
    needs = "bounded continuous"

    def __init__(self, settings: MADDPGSettings, task: Task) -> None:
        super().__init__(settings, task)
        size = task.actions.size
        self.actor, self.critic = self.network(size), self.critic_network(1, action_size=size)
        self.actor_target, self.critic_target = target_of(self.actor), target_of(self.critic)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critic.parameters())
        self.act_noise = Noise("normal", (self.agents, size))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        action = self.actor(step).tanh()
        return {"action": (action + self.hp.exploration_noise * step["noise"]).clamp(-1, 1) if explore else action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, after, alive = self.hp, batch["next"], batch["alive"]

        # The critics (equation 6).
        with torch.no_grad():
            next_action = self.taken(self.actor_target(after).tanh(), goes_on(batch))
            target = self.bootstrap(batch, self.critic_target(after, next_action).squeeze(-1))
        q = self.critic(batch, self.taken(batch["action"], alive)).squeeze(-1)
        critic_loss = team_mean(batch, (q - target).square(), weighted=True)
        self.critic_optimizer.step(critic_loss, hp.lr)

        # The actors (equation 5).
        action = self.taken(self.actor(batch).tanh(), alive)
        actor_loss = -team_mean(batch, self.critic(batch, action, not self.settings.cooperative).squeeze(-1))
        self.actor_optimizer.step(actor_loss, hp.lr)

        polyak_update(self.actor_target, self.actor, hp.tau)
        polyak_update(self.critic_target, self.critic, hp.tau)
        metrics = {"loss/q": critic_loss, "loss/policy": actor_loss, "algo/q": team_mean(batch, q)}
        return metrics | {"priority": row_mean(batch, (q - target).abs())}
