"""Implicit Q-Learning: Kostrikov et al. (2021), https://arxiv.org/abs/2110.06169.

No action outside the data is ever valued: V is an upper expectile of Q over the stored actions, and the policy copies
those actions in proportion to their exponentiated advantage. With `dataset.id=null` it learns from its own replay.

Departures from the paper: the three networks step at once, from the same weights; the actor's rate is not on a cosine
schedule; and rewards are not rescaled by the range of the dataset's returns. Discrete actions are an addition.
"""

import math
from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Noise, Task, greedy_action, mask_of
from rlrun.algorithms.settings import AnnealLr, ReplaySettings, Tau
from rlrun.config.checking import Fraction, NonNegative, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, Gaussian, pick
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of

MAX_WEIGHT = 100.0
LOG_STD_RANGE = (-5.0, 2.0)


@settings
class IQLSettings(ReplaySettings):
    tau: Tau
    expectile: Annotated[Fraction, "The expectile of Q that V learns: 0.5 is the mean, and 1 the maximum"]
    beta: Annotated[NonNegative, "The inverse temperature: how sharply the policy prefers an advantage"]
    anneal_lr: AnnealLr


class IQL(Algorithm[IQLSettings]):
    Settings = IQLSettings
    offline = uses_masks = True

    def __init__(self, settings: IQLSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, settings.hidden, size)
        self.log_std = None if task.discrete else nn.Parameter(torch.zeros(size))
        outputs, inputs = (size, 0) if task.discrete else (1, size)
        self.critics = Network(shape, settings.hidden, outputs, inputs, ensemble_size=2)
        self.value = Network(shape, settings.hidden, 1)
        self.optimizer = Adam(self.parameters())
        self.critics_target = target_of(self.critics)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (size,))

    def policy(self, observation: Tensor, mask: Tensor | None = None) -> Categorical | Gaussian:
        output = self.actor(observation)
        if self.log_std is None:
            return Categorical(output, mask)
        return Gaussian(greedy_action(self.task.actions, output), self.log_std.clamp(*LOG_STD_RANGE))

    def q(self, critics: Network, observation: Tensor, action: Tensor) -> Tensor:
        """[2, rows]."""
        return pick(critics(observation), action) if self.task.discrete else critics(observation, action).squeeze(-1)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = self.policy(step["observation"], mask_of(step))
        action = policy.sample(step["noise"]) if explore else policy.mode()
        return {"action": action.clamp(-1, 1) if getattr(self.task.actions, "bounded", False) else action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, action = self.hp, batch["observation"], batch["action"]
        with torch.no_grad():
            target = self.bootstrap(batch, self.value(batch["next", "observation"]).squeeze(-1))
            target_q = torch.minimum(*self.q(self.critics_target, observation, action))
        q = self.q(self.critics, observation, action)
        critic_loss = weighted_mean(batch, (q - target).square()).sum()

        advantage = target_q - self.value(observation).squeeze(-1)
        value_loss = weighted_mean(batch, torch.where(advantage > 0, hp.expectile, 1 - hp.expectile) * advantage**2)
        weight = (hp.beta * advantage.detach()).clamp(max=math.log(MAX_WEIGHT)).exp()
        actor_loss = -weighted_mean(batch, weight * self.policy(observation, mask_of(batch)).log_prob(action))

        self.optimizer.step(critic_loss + value_loss + actor_loss, self.learning_rate())  # they share no parameter
        polyak_update(self.critics_target, self.critics, hp.tau)
        losses = {"loss/q": critic_loss, "loss/value": value_loss, "loss/policy": actor_loss}
        return losses | {"algo/q": q.mean(), "algo/weight": weight.mean(), "priority": (q - target).abs().mean(0)}
