"""Soft Actor-Critic with a learned temperature: Haarnoja et al. (2018), https://arxiv.org/abs/1812.05905.

Departures from the paper: the temperature's loss (equation 18) is taken in log(alpha), and entropy is measured on
actions in [-1, 1]. TorchRL's critic loss lacks the paper's factor of 1/2.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task, weighted_mean
from rlrun.algorithms.soft import Soft, SoftSettings
from rlrun.config.checking import Fraction, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, follow, target_of


@settings
class SACSettings(SoftSettings):
    tau: Fraction


class SAC(Soft[SACSettings]):
    Settings = SACSettings

    def __init__(self, values: SACSettings, task: Task) -> None:
        super().__init__(values, task)
        size = task.actions.size
        self.critics = Network(task.observations.shape, values.hidden, 1, size, copies=2)  # gives [2, rows, 1]
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, next_observation = self.hp, batch["observation"], batch["next", "observation"]
        next_noise, noise = batch["noise"].unbind(-2)

        with torch.no_grad():
            next_action, next_log_prob = self.actor(next_observation, next_noise)
            next_q = torch.minimum(*self.critics_target(next_observation, next_action).squeeze(-1))
            target = self.bootstrap(batch, next_q - self.actor.alpha() * next_log_prob)
        q = self.critics(observation, batch["action"]).squeeze(-1)
        critic_loss = 0.5 * weighted_mean(batch, (q - target).square()).sum()  # equation 5
        self.critic_optimizer.step(critic_loss, hp.lr)

        metrics = self.actor.improve(
            observation, noise, lambda action: torch.minimum(*self.critics(observation, action).squeeze(-1)), hp.lr
        )
        follow(self.critics_target, self.critics, hp.tau)
        return {"loss/q": critic_loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0), **metrics}
