"""Soft Actor-Critic with a learned temperature: Haarnoja et al. (2018), https://arxiv.org/abs/1812.05905.

Departures from the paper: the temperature's loss (equation 18) is taken in log(alpha), and entropy is measured on
actions in [-1, 1], before they are scaled to the environment's bounds.
"""

import math

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Noise, ReplaySettings, Task
from rlrun.config.checking import Fraction, Number, Positive, settings
from rlrun.envs.spaces import Actions, ContinuousActions
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import squashed_sample
from rlrun.nn.estimators import td_target
from rlrun.nn.networks import MLP, follow, target_of

LOG_STD_RANGE = (-20.0, 2.0)


@settings
class SACSettings(ReplaySettings):
    tau: Fraction
    initial_alpha: Positive
    target_entropy: Number | None


class SAC(Algorithm[SACSettings]):
    Settings = SACSettings

    def __init__(self, values: SACSettings, task: Task) -> None:
        super().__init__(values, task)
        size = task.actions.size
        self.actor = MLP(task.observation_size, values.hidden, 2 * size)
        self.critics = MLP(task.observation_size + size, values.hidden, 1, copies=2)
        self.critics_target = target_of(self.critics)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(values.initial_alpha)))
        target_entropy = -float(size) if values.target_entropy is None else values.target_entropy
        self.target_entropy = nn.Buffer(torch.tensor(target_entropy), persistent=False)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.actor_optimizer = Adam([*self.actor.parameters(), self.log_alpha])
        self.act_noise = Noise("normal", (size,))
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    @classmethod
    def refuses(cls, actions: Actions) -> str | None:
        return None if isinstance(actions, ContinuousActions) and actions.bounded else "bounded continuous actions"

    def derived(self) -> dict[str, float]:
        return {"target_entropy": float(self.target_entropy)}

    def sample(self, observation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(observation).chunk(2, -1)
        return squashed_sample(mean, log_std.clamp(*LOG_STD_RANGE), noise)

    @staticmethod
    def q_values(critics: MLP, observation: Tensor, action: Tensor) -> Tensor:
        return critics(torch.cat([observation, action], -1)).squeeze(-1)  # [2, rows]

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        if explore:
            return {"action": self.sample(step["observation"], step["noise"])[0]}
        return {"action": self.actor(step["observation"]).chunk(2, -1)[0].tanh()}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, after = self.hp, batch["observation"], batch["next"]
        next_noise, noise = batch["noise"].unbind(-2)
        alpha = self.log_alpha.detach().exp()

        with torch.no_grad():
            next_action, next_log_prob = self.sample(after["observation"], next_noise)
            next_q = torch.minimum(*self.q_values(self.critics_target, after["observation"], next_action))
            target = td_target(after["reward"], next_q - alpha * next_log_prob, after["terminated"], hp.gamma)
        q = self.q_values(self.critics, observation, batch["action"])
        critic_loss = 0.5 * (q - target).square().mean(-1).sum()  # equation 5
        self.critic_optimizer.step(critic_loss, hp.lr)

        action, log_prob = self.sample(observation, noise)
        new_q = torch.minimum(*self.q_values(self.critics, observation, action))
        actor_loss = (alpha * log_prob - new_q).mean()  # equation 9
        entropy = -log_prob.detach().mean()
        alpha_loss = self.log_alpha * (entropy - self.target_entropy)
        self.actor_optimizer.step(actor_loss + alpha_loss, hp.lr)  # the two losses share no parameter

        follow(self.critics_target, self.critics, hp.tau)
        return {
            "loss/q": critic_loss,
            "loss/policy": actor_loss,
            "loss/alpha": alpha_loss,
            "algo/q": q.mean(),
            "algo/alpha": alpha,
            "algo/entropy": entropy,
        }
