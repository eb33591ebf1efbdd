"""Truncated Quantile Critics: Kuznetsov et al. (2020), https://arxiv.org/abs/2005.04269.

SAC whose critics predict quantiles of the return. The target pools all of them and drops the highest, which curbs
overestimation more finely than a minimum does.

Departure from the paper: the critics have the actor's `hidden` layers unless `critic_hidden` is given.
TorchRL sums the critics' losses, where this and the paper average them.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task, weighted_mean
from rlrun.algorithms.soft import Soft, SoftSettings
from rlrun.config.checking import Fraction, NonNegativeInt, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, follow, target_of


@settings
class TQCSettings(SoftSettings):
    tau: Fraction
    critic_hidden: tuple[PositiveInt, ...] | None
    critics: PositiveInt
    quantiles: PositiveInt
    dropped_quantiles: NonNegativeInt

    def __post_init__(self) -> None:
        if self.dropped_quantiles >= self.quantiles:
            raise ValueError(f"algo.dropped_quantiles should be less than algo.quantiles={self.quantiles}.")


class TQC(Soft[TQCSettings]):
    Settings = TQCSettings

    def __init__(self, values: TQCSettings, task: Task) -> None:
        super().__init__(values, task)
        size, hidden = task.actions.size, values.critic_hidden or values.hidden
        self.critics = Network(task.observations.shape, hidden, values.quantiles, size, copies=values.critics)
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, values = self.hp, self.settings
        observation, next_observation = batch["observation"], batch["next", "observation"]
        next_noise, noise = batch["noise"].unbind(-2)

        with torch.no_grad():
            next_action, next_log_prob = self.actor(next_observation, next_noise)
            pooled = self.critics_target(next_observation, next_action).movedim(0, 1).flatten(1).sort(-1).values
            kept = pooled[:, : values.critics * (values.quantiles - values.dropped_quantiles)]
            target = self.bootstrap(batch, kept.T - self.actor.alpha() * next_log_prob)  # [kept, rows]
        z = self.critics(observation, batch["action"]).mT  # [critics, quantiles, rows]
        error = target - z.unsqueeze(-2)  # [critics, quantiles, kept, rows]
        levels = (torch.arange(values.quantiles, device=z.device)[:, None, None] + 0.5) / values.quantiles
        clipped = error.detach().clamp(-1, 1)
        quantile_huber = torch.where(clipped < 0, 1 - levels, levels) * clipped * (error - clipped / 2)
        losses = quantile_huber.mean((0, 1, 2))
        critic_loss = weighted_mean(batch, losses)
        self.critic_optimizer.step(critic_loss, hp.lr)

        metrics = self.actor.improve(
            observation, noise, lambda action: self.critics(observation, action).mean((0, 2)), hp.lr
        )
        follow(self.critics_target, self.critics, hp.tau)
        return {"loss/q": critic_loss, "algo/q": z.mean(), "priority": losses, **metrics}
