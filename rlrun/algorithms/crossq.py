"""CrossQ: Bhatt et al. (2024), https://arxiv.org/abs/1902.05605.

SAC without target networks. Batch renormalisation keeps the critics stable instead: the present and the next pairs go
through them as one batch, so that both are normalised by the same statistics.

Departure from the paper: the critics have the actor's `hidden` layers unless `critic_hidden` is given. TorchRL's
critic loss lacks the factor of 1/2, and its running variance has Bessel's correction.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task, weighted_mean
from rlrun.algorithms.soft import Soft, SoftSettings
from rlrun.config.checking import NonNegativeInt, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network

MOMENTUM = 0.5  # Adam's first beta


@settings
class CrossQSettings(SoftSettings):
    critic_hidden: tuple[PositiveInt, ...] | None
    policy_delay: PositiveInt
    renorm_warmup: NonNegativeInt


class CrossQ(Soft[CrossQSettings]):
    Settings = CrossQSettings

    def __init__(self, values: CrossQSettings, task: Task) -> None:
        super().__init__(values, task, momentum=MOMENTUM, renorm_warmup=values.renorm_warmup)
        size, hidden, warmup = task.actions.size, values.critic_hidden or values.hidden, values.renorm_warmup
        self.critics = Network(task.observations.shape, hidden, 1, size, copies=2, renorm_warmup=warmup)
        self.critic_optimizer = Adam(self.critics.parameters(), momentum=MOMENTUM)
        self.delay = values.policy_delay
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        next_observation = batch["next", "observation"]
        with torch.no_grad():
            next_action, next_log_prob = self.actor(next_observation, batch["noise"][:, 0])
        observations = torch.cat([batch["observation"], next_observation])
        actions = torch.cat([batch["action"], next_action])
        q, next_q = self.critics(observations, actions, batch_statistics=True).squeeze(-1).chunk(2, -1)
        target = self.bootstrap(batch, torch.minimum(*next_q.detach()) - self.actor.alpha() * next_log_prob)
        loss = 0.5 * weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(loss, self.hp.lr)
        return {"loss/q": loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation = batch["observation"]

        def value_of(action: Tensor) -> Tensor:
            return torch.minimum(*self.critics(observation, action).squeeze(-1))

        return self.actor.improve(observation, batch["noise"][:, 1], value_of, self.hp.lr)
