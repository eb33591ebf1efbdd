"""Randomised Ensembled Double Q-learning: Chen et al. (2021), https://arxiv.org/abs/2101.05982.

SAC with many critics and many critic steps a frame. Each target is the least of a random few critics, and the actor
follows the mean of all, once in `policy_delay` critic steps.

Departure from the paper: the target entropy is SAC's, minus the action size, not one chosen for each task. TorchRL
averages the critics' losses, where this sums them.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Noise, Task, weighted_mean
from rlrun.algorithms.soft import Soft, SoftSettings
from rlrun.config.checking import Fraction, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, follow, target_of


@settings
class REDQSettings(SoftSettings):
    tau: Fraction
    critics: PositiveInt
    target_critics: PositiveInt
    policy_delay: PositiveInt

    def __post_init__(self) -> None:
        if self.target_critics > self.critics:
            raise ValueError(f"algo.target_critics={self.target_critics} is more than algo.critics={self.critics}.")


class REDQ(Soft[REDQSettings]):
    Settings = REDQSettings

    def __init__(self, values: REDQSettings, task: Task) -> None:
        super().__init__(values, task)
        size = task.actions.size
        self.critics = Network(task.observations.shape, values.hidden, 1, size, copies=values.critics)
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.delay = values.policy_delay
        self._noise_sizes = [size, size, values.critics]  # the next action, the present one, and the critics' lots
        self.update_noise = Noise("normal", (sum(self._noise_sizes),))

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, next_observation = self.hp, batch["next", "observation"]
        next_noise, _, lots = batch["noise"].split(self._noise_sizes, -1)

        with torch.no_grad():
            # One subset serves the whole batch: the critics with the first row's lowest lots.
            chosen = (lots[0, :, None] > lots[0]).sum(-1, keepdim=True) < self.settings.target_critics
            next_action, next_log_prob = self.actor(next_observation, next_noise)
            next_q = self.critics_target(next_observation, next_action).squeeze(-1)  # [critics, rows]
            least = torch.where(chosen, next_q, torch.inf).amin(0)
            target = self.bootstrap(batch, least - self.actor.alpha() * next_log_prob)
        q = self.critics(batch["observation"], batch["action"]).squeeze(-1)
        loss = weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(loss, hp.lr)
        follow(self.critics_target, self.critics, hp.tau)
        return {"loss/q": loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation, noise = batch["observation"], batch["noise"].split(self._noise_sizes, -1)[1]
        return self.actor.improve(
            observation, noise, lambda action: self.critics(observation, action).squeeze(-1).mean(0), self.hp.lr
        )
