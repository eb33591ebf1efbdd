"""CrossQ: Bhatt et al. (2024), https://arxiv.org/abs/1902.05605.

SAC without target networks. Batch renormalisation keeps the critics stable instead: the present and the next pairs go
through them as one batch, so that both are normalised by the same statistics.

Departure from the paper: the critics have the actor's `hidden` layers unless `critic_hidden` is given. TorchRL's
critic loss lacks the factor of 1/2, and its running variance has Bessel's correction.
"""

from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task
from rlrun.algorithms.settings import CriticHidden, FixedAlpha, InitialAlpha, PolicyDelay, ReplaySettings, TargetEntropy
from rlrun.config.checking import NonNegativeInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network
from rlrun.nn.policies import SquashedActor, Temperature

MOMENTUM = 0.5  # Adam's first beta


@settings
class CrossQSettings(ReplaySettings):
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    critic_hidden: CriticHidden
    policy_delay: PolicyDelay
    renorm_warmup: Annotated[NonNegativeInt, "Steps of plain batch normalisation before renormalisation begins"]


class CrossQ(Algorithm[CrossQSettings]):
    Settings = CrossQSettings
    needs = "bounded continuous"

    def __init__(self, settings: CrossQSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        target_entropy = -float(size) if settings.target_entropy is None else settings.target_entropy
        self.actor = SquashedActor(shape, settings.hidden, size, renorm_warmup=settings.renorm_warmup)
        self.actor.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.actor.optimizer = Adam(self.actor.parameters(), momentum=MOMENTUM)  # alpha's too
        hidden = settings.critic_hidden or settings.hidden
        self.critics = Network(shape, hidden, 1, size, ensemble_size=2, renorm_warmup=settings.renorm_warmup)
        self.critic_optimizer = Adam(self.critics.parameters(), momentum=MOMENTUM)
        self.delay = settings.policy_delay
        self.act_noise = Noise("normal", (size,))
        self.update_noise = Noise("normal", (2, size))  # for the next action, and for the present one

    def derived(self) -> dict[str, float]:
        return self.actor.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        next_observation = batch["next", "observation"]
        with torch.no_grad():
            next_action, next_log_prob = self.actor(next_observation, batch["noise"][:, 0])
        observations = torch.cat([batch["observation"], next_observation])
        actions = torch.cat([batch["action"], next_action])
        q, next_q = self.critics(observations, actions, batch_statistics=True).squeeze(-1).chunk(2, -1)
        target = self.bootstrap(batch, torch.minimum(*next_q.detach()) - self.actor.alpha() * next_log_prob)

        critic_loss = 0.5 * weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(critic_loss, self.hp.lr)
        return {"loss/q": critic_loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def delayed_update(self, batch: TensorDict) -> dict[str, Tensor]:
        actor, observation, noise = self.actor, batch["observation"], batch["noise"][:, 1]
        alpha = actor.alpha()
        action, log_prob = actor(observation, noise, batch_statistics=True)
        actor_loss = (alpha * log_prob - torch.minimum(*self.critics(observation, action).squeeze(-1))).mean()
        entropy = -log_prob.mean()
        alpha_loss = actor.alpha.log_alpha * (entropy.detach() - actor.alpha.target_entropy)
        actor.optimizer.step(actor_loss + alpha_loss, self.hp.lr)  # the two losses share no parameter
        return {"loss/policy": actor_loss, "loss/alpha": alpha_loss, "algo/alpha": alpha, "algo/entropy": entropy}
