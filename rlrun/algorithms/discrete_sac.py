"""Soft Actor-Critic for discrete actions: Christodoulou (2019), https://arxiv.org/abs/1910.07207.

Expectations over actions are sums, so an update draws no noise.

Departures from the paper: the critics, the actor and the temperature step at once, from the same weights; the target
critics move by `tau` at every step and are not copied now and then; the temperature's loss is taken in log(alpha); and
the target entropy is a lower share of the largest possible than the paper's 0.98, which keeps a policy all but
uniform. TorchRL's critic loss lacks the factor of 1/2.
"""

import math

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, mask_of
from rlrun.algorithms.settings import AnnealLr, FixedAlpha, InitialAlpha, ReplaySettings, TargetEntropyShare, Tau
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, pick
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of
from rlrun.nn.policies import Temperature


@settings
class DiscreteSACSettings(ReplaySettings):
    tau: Tau
    initial_alpha: InitialAlpha
    target_entropy_share: TargetEntropyShare
    fixed_alpha: FixedAlpha = None
    anneal_lr: AnnealLr


class DiscreteSAC(Algorithm[DiscreteSACSettings]):
    Settings = DiscreteSACSettings
    needs = "discrete"
    uses_masks = True

    def __init__(self, settings: DiscreteSACSettings, task: Task) -> None:
        super().__init__(settings, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, settings.hidden, size)
        self.critics = Network(shape, settings.hidden, size, ensemble_size=2)  # gives [2, rows, actions]
        self.critics_target = target_of(self.critics)
        target_entropy = settings.target_entropy_share * math.log(size)
        self.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.optimizer = Adam([*self.actor.parameters(), *self.critics.parameters(), *self.alpha.parameters()])
        self.act_noise = Noise("gumbel", (size,))

    def derived(self) -> dict[str, float]:
        return self.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = Categorical(self.actor(step["observation"]), mask_of(step))
        return {"action": policy.sample(step["noise"]) if explore else policy.mode()}

    def soft_value(self, observation: Tensor, q: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Equation 10, with the lesser of the two critics; and the policy's entropy."""
        policy = Categorical(self.actor(observation), mask)
        entropy = policy.entropy()
        return (policy.logits.softmax(-1) * torch.minimum(*q)).sum(-1) + self.alpha() * entropy, entropy

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        observation, next_observation, alpha = batch["observation"], batch["next", "observation"], self.alpha()
        with torch.no_grad():
            next_q = self.critics_target(next_observation)
            target = self.bootstrap(batch, self.soft_value(next_observation, next_q, mask_of(batch["next"]))[0])
        all_q = self.critics(observation)
        q = pick(all_q, batch["action"])
        critic_loss = 0.5 * weighted_mean(batch, (q - target).square()).sum()

        value, entropy = self.soft_value(observation, all_q.detach(), mask := mask_of(batch))
        actor_loss = -value.mean()  # equation 12
        target_entropy: Tensor = self.alpha.target_entropy
        if mask is not None:  # a uniform policy has only the legal actions
            target_entropy = self.hp.target_entropy_share * mask.sum(-1).log().mean()
        alpha_loss = self.alpha.log_alpha * (entropy.mean().detach() - target_entropy)  # equation 11
        self.optimizer.step(critic_loss + actor_loss + alpha_loss, self.learning_rate())  # they share no parameter
        polyak_update(self.critics_target, self.critics, self.hp.tau)
        losses = {"loss/q": critic_loss, "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        metrics = {"algo/q": q.mean(), "algo/alpha": alpha, "algo/entropy": entropy.mean()}
        return losses | metrics | {"priority": (q - target).abs().mean(0)}
