"""Soft Actor-Critic: Haarnoja et al. (2018), https://arxiv.org/abs/1812.05905, algorithm 1.

The temperature alpha is learned, unless `fixed_alpha` gives it.

Departures from the paper: the temperature's loss is taken in log(alpha), as in the authors' code, and entropy is
measured on actions in [-1, 1], before they are scaled to the environment's bounds. TorchRL's critic loss lacks the
paper's factor of 1/2.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import FixedAlpha, InitialAlpha, ReplaySettings, TargetEntropy, Tau
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of
from rlrun.nn.policies import SquashedActor, Temperature


@settings
class SACSettings(ReplaySettings):
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    tau: Tau


class SAC(Algorithm[SACSettings]):
    Settings = SACSettings
    needs = "bounded continuous"

    def __init__(self, settings: SACSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        target_entropy = -float(size) if settings.target_entropy is None else settings.target_entropy
        self.actor = SquashedActor(shape, settings.hidden, size)
        self.actor.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.actor.optimizer = Adam(self.actor.parameters())  # alpha's too
        self.critics = Network(shape, settings.hidden, 1, size, ensemble_size=2)  # gives [2, rows, 1]
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.act_noise = Noise("normal", (size,))
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def derived(self) -> dict[str, float]:
        return self.actor.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, actor = self.hp, self.actor
        observation, next_observation = batch["observation"], batch["next", "observation"]
        next_noise, noise = batch["noise"].unbind(-2)

        # The target: the reward, plus the discounted soft value of the next state (equation 3).
        with torch.no_grad():
            next_action, next_log_prob = actor(next_observation, next_noise)
            next_q = torch.minimum(*self.critics_target(next_observation, next_action).squeeze(-1))
            target = self.bootstrap(batch, next_q - actor.alpha() * next_log_prob)

        # The critics (equation 5).
        q = self.critics(observation, batch["action"]).squeeze(-1)
        critic_loss = 0.5 * weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(critic_loss, hp.lr)

        # The actor (equation 9).
        alpha = actor.alpha()
        action, log_prob = actor(observation, noise)
        actor_loss = (alpha * log_prob - torch.minimum(*self.critics(observation, action).squeeze(-1))).mean()

        # The temperature (equation 18). With `fixed_alpha` this loss is 0.
        entropy = -log_prob.mean()
        alpha_loss = actor.alpha.log_alpha * (entropy.detach() - actor.alpha.target_entropy)
        actor.optimizer.step(actor_loss + alpha_loss, hp.lr)  # the two losses share no parameter

        polyak_update(self.critics_target, self.critics, hp.tau)
        metrics = {"loss/q": critic_loss, "algo/q": q.mean(), "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        return metrics | {"algo/alpha": alpha, "algo/entropy": entropy, "priority": (q - target).abs().mean(0)}
