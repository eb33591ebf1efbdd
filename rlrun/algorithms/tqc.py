"""Truncated Quantile Critics: Kuznetsov et al. (2020), https://arxiv.org/abs/2005.04269.

SAC whose critics predict quantiles of the return. The target pools all of them and drops the highest, which curbs
overestimation more finely than a minimum does.

Departure from the paper: the critics have the actor's `hidden` layers unless `critic_hidden` is given.
TorchRL sums the critics' losses, where this and the paper average them.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import CriticHidden, FixedAlpha, InitialAlpha, ReplaySettings, TargetEntropy, Tau
from rlrun.config.checking import NonNegativeInt, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import quantile_huber_loss, weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of
from rlrun.nn.policies import SquashedActor, Temperature


@settings
class TQCSettings(ReplaySettings):
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    tau: Tau
    critic_hidden: CriticHidden
    critics: Annotated[PositiveInt, "Critics in the ensemble"]
    quantiles: Annotated[PositiveInt, "Quantiles that each critic predicts"]
    dropped_quantiles: Annotated[NonNegativeInt, "The highest quantiles left out of the target, for each critic"]

    def __post_init__(self) -> None:
        if self.dropped_quantiles >= self.quantiles:
            raise ValueError(f"algo.dropped_quantiles should be less than algo.quantiles={self.quantiles}.")


class TQC(Algorithm[TQCSettings]):
    Settings = TQCSettings
    needs = "bounded continuous"

    def __init__(self, settings: TQCSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        target_entropy = -float(size) if settings.target_entropy is None else settings.target_entropy
        self.actor = SquashedActor(shape, settings.hidden, size)
        self.actor.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.actor.optimizer = Adam(self.actor.parameters())  # alpha's too
        hidden = settings.critic_hidden or settings.hidden
        self.critics = Network(shape, hidden, settings.quantiles, size, ensemble_size=settings.critics)
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.act_noise = Noise("normal", (size,))
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def derived(self) -> dict[str, float]:
        return self.actor.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, settings, actor = self.hp, self.settings, self.actor
        observation, next_observation = batch["observation"], batch["next", "observation"]
        next_noise, noise = batch["noise"].unbind(-2)

        with torch.no_grad():
            next_action, next_log_prob = actor(next_observation, next_noise)
            pooled = self.critics_target(next_observation, next_action).movedim(0, 1).flatten(1).sort(-1).values
            kept = pooled[:, : settings.critics * (settings.quantiles - settings.dropped_quantiles)]
            target = self.bootstrap(batch, kept.T - actor.alpha() * next_log_prob)  # [kept, rows]

        z = self.critics(observation, batch["action"]).mT  # [critics, quantiles, rows]
        row_losses = quantile_huber_loss(z, target).mean((0, 1, 2))
        critic_loss = weighted_mean(batch, row_losses)
        self.critic_optimizer.step(critic_loss, hp.lr)

        alpha = actor.alpha()
        action, log_prob = actor(observation, noise)
        actor_loss = (alpha * log_prob - self.critics(observation, action).mean((0, 2))).mean()  # nothing is dropped
        entropy = -log_prob.mean()
        alpha_loss = actor.alpha.log_alpha * (entropy.detach() - actor.alpha.target_entropy)
        actor.optimizer.step(actor_loss + alpha_loss, hp.lr)  # the two losses share no parameter

        polyak_update(self.critics_target, self.critics, hp.tau)
        metrics = {"loss/q": critic_loss, "algo/q": z.mean(), "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        return metrics | {"algo/alpha": alpha, "algo/entropy": entropy, "priority": row_losses}
