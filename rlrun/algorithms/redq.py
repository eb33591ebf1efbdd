"""Randomised Ensembled Double Q-learning: Chen et al. (2021), https://arxiv.org/abs/2101.05982.

SAC with many critics and many critic steps a frame. Each target is the least of a random few critics, and the actor
follows the mean of all, once in `policy_delay` critic steps.

Departure from the paper: the target entropy is SAC's, minus the action size, not one chosen for each task. TorchRL
averages the critics' losses, where this sums them.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import FixedAlpha, InitialAlpha, PolicyDelay, ReplaySettings, TargetEntropy, Tau
from rlrun.config.checking import PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of
from rlrun.nn.policies import SquashedActor, Temperature


@settings
class REDQSettings(ReplaySettings):
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    tau: Tau
    critics: Annotated[PositiveInt, "Critics in the ensemble"]
    target_critics: Annotated[PositiveInt, "The target is the least of this many critics, drawn at random"]
    policy_delay: PolicyDelay

    def __post_init__(self) -> None:
        if self.target_critics > self.critics:
            raise ValueError(f"algo.target_critics={self.target_critics} is more than algo.critics={self.critics}.")


class REDQ(Algorithm[REDQSettings]):
    Settings = REDQSettings
    needs = "bounded continuous"

    def __init__(self, settings: REDQSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        target_entropy = -float(size) if settings.target_entropy is None else settings.target_entropy
        self.actor = SquashedActor(shape, settings.hidden, size)
        self.actor.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.actor.optimizer = Adam(self.actor.parameters())  # alpha's too
        self.critics = Network(shape, settings.hidden, 1, size, ensemble_size=settings.critics)
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.delay = settings.policy_delay
        self.act_noise = Noise("normal", (size,))
        self._noise_sizes = [size, size, settings.critics]  # for the next action, the present one, and the subset
        self.update_noise = Noise("normal", (sum(self._noise_sizes),))

    def derived(self) -> dict[str, float]:
        return self.actor.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, next_observation = self.hp, batch["next", "observation"]
        next_noise, _, draws = batch["noise"].split(self._noise_sizes, -1)

        with torch.no_grad():
            # One subset serves the whole batch: the critics with the first row's lowest draws.
            subset = (draws[0, :, None] > draws[0]).sum(-1, keepdim=True) < self.settings.target_critics
            next_action, next_log_prob = self.actor(next_observation, next_noise)
            next_q = self.critics_target(next_observation, next_action).squeeze(-1)  # [critics, rows]
            min_q = torch.where(subset, next_q, torch.inf).amin(0)
            target = self.bootstrap(batch, min_q - self.actor.alpha() * next_log_prob)

        q = self.critics(batch["observation"], batch["action"]).squeeze(-1)
        critic_loss = weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(critic_loss, hp.lr)
        polyak_update(self.critics_target, self.critics, hp.tau)
        return {"loss/q": critic_loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        actor, observation, noise = self.actor, batch["observation"], batch["noise"].split(self._noise_sizes, -1)[1]
        alpha = actor.alpha()
        action, log_prob = actor(observation, noise)
        actor_loss = (alpha * log_prob - self.critics(observation, action).squeeze(-1).mean(0)).mean()
        entropy = -log_prob.mean()
        alpha_loss = actor.alpha.log_alpha * (entropy.detach() - actor.alpha.target_entropy)
        actor.optimizer.step(actor_loss + alpha_loss, self.hp.lr)  # the two losses share no parameter
        return {"loss/policy": actor_loss, "loss/alpha": alpha_loss, "algo/alpha": alpha, "algo/entropy": entropy}
