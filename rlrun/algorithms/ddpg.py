"""Deep Deterministic Policy Gradient: Lillicrap et al. (2016), https://arxiv.org/abs/1509.02971.

Departures from the paper, as in the re-tuned DDPG of Fujimoto et al. (2018): exploration noise is Gaussian and not an
Ornstein-Uhlenbeck process, the critic takes the action in its first layer, both networks have one learning rate, and
there is no batch normalisation or weight decay.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import ExplorationNoise, ReplaySettings, Tau
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of


@settings
class DDPGSettings(ReplaySettings):
    tau: Tau
    exploration_noise: ExplorationNoise


class DDPG(Algorithm[DDPGSettings]):
    Settings = DDPGSettings
    needs = "bounded continuous"

    def __init__(self, settings: DDPGSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor, self.critic = Network(shape, settings.hidden, size), Network(shape, settings.hidden, 1, size)
        self.actor_target, self.critic_target = target_of(self.actor), target_of(self.critic)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critic.parameters())
        self.act_noise = Noise("normal", (size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        action = self.actor(step["observation"]).tanh()
        return {"action": (action + self.hp.exploration_noise * step["noise"]).clamp(-1, 1) if explore else action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, next_observation = self.hp, batch["observation"], batch["next", "observation"]
        with torch.no_grad():
            next_q = self.critic_target(next_observation, self.actor_target(next_observation).tanh())
            target = self.bootstrap(batch, next_q.squeeze(-1))

        q = self.critic(observation, batch["action"]).squeeze(-1)
        critic_loss = weighted_mean(batch, (q - target).square())
        self.critic_optimizer.step(critic_loss, hp.lr)

        actor_loss = -self.critic(observation, self.actor(observation).tanh()).mean()
        self.actor_optimizer.step(actor_loss, hp.lr)

        polyak_update(self.actor_target, self.actor, hp.tau)
        polyak_update(self.critic_target, self.critic, hp.tau)
        return {"loss/q": critic_loss, "loss/policy": actor_loss, "algo/q": q.mean(), "priority": (q - target).abs()}
