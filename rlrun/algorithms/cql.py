"""Conservative Q-Learning: Kumar et al. (2020), https://arxiv.org/abs/2006.04779, in its CQL(H) form.

A penalty lowers the soft maximum of Q over all actions, and raises Q on the stored ones. It is added to SAC for
continuous actions, and to DQN for discrete ones. With `dataset.id=null` it learns from its own replay.

Departures from the paper: the penalty's weight is fixed, not tuned by a Lagrange multiplier; the actor has no first
phase of cloning, and shares the critics' rate; and the discrete form has plain Q-values in place of quantiles.
As in the authors' code, the continuous form also samples the next state's actions for its penalty, and its Bellman
error lacks the factor of 1/2. TorchRL's discrete loss bootstraps from the online network, and this one from the
target.

The paper's alpha is `penalty_weight`. In this file, alpha is SAC's temperature.
"""

import math
from typing import Annotated

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, mask_of
from rlrun.algorithms.settings import AnnealLr, FixedAlpha, InitialAlpha, ReplaySettings, TargetEntropy, Tau
from rlrun.config.checking import Fraction, NonNegative, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import epsilon_greedy, masked, pick
from rlrun.nn.losses import weighted_mean
from rlrun.nn.networks import Network, polyak_update, target_of
from rlrun.nn.policies import SquashedActor, Temperature


@settings
class CQLSettings(ReplaySettings):
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    fixed_alpha: FixedAlpha = None
    tau: Tau
    penalty_weight: Annotated[NonNegative, "The weight of the conservative penalty: the paper's alpha"]
    action_samples: Annotated[PositiveInt, "Continuous actions: how many the penalty samples from each of 3 sources"]
    epsilon: Annotated[Fraction, "Discrete actions, online: the chance of a random action"]
    anneal_lr: AnnealLr


class DiscreteCQL(Algorithm[CQLSettings]):
    Settings = CQLSettings
    offline = uses_masks = True
    act_noise = Noise("uniform", (2,))  # whether to explore, and with which action

    def __init__(self, settings: CQLSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.q = Network(task.observations.shape, settings.hidden, task.actions.size)
        self.q_target = target_of(self.q)
        self.optimizer = Adam(self.q.parameters())

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        q, mask = self.q(step["observation"]), mask_of(step)
        action = epsilon_greedy(q, step["noise"], self.hp.epsilon, mask) if explore else masked(q, mask).argmax(-1)
        return {"action": action}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        after = batch["next"]
        with torch.no_grad():
            target = self.bootstrap(batch, masked(self.q_target(after["observation"]), mask_of(after)).amax(-1))
        all_q = self.q(batch["observation"])
        q = pick(all_q, batch["action"])
        critic_loss = 0.5 * weighted_mean(batch, (q - target).square())
        penalty = self.hp.penalty_weight * weighted_mean(batch, masked(all_q, mask_of(batch)).logsumexp(-1) - q)
        self.optimizer.step(critic_loss + penalty, self.learning_rate())
        polyak_update(self.q_target, self.q, self.hp.tau)
        return {"loss/q": critic_loss, "loss/cql": penalty, "algo/q": q.mean(), "priority": (q - target).abs()}


class CQL(Algorithm[CQLSettings]):
    Settings = CQLSettings
    needs = "bounded continuous"
    for_discrete = DiscreteCQL
    offline = True

    def __init__(self, settings: CQLSettings, task: Task) -> None:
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
        # For the next action, for the present one, and for the penalty's three kinds of sample.
        self.update_noise = Noise("normal", (2 + 3 * settings.action_samples, size))

    def derived(self) -> dict[str, float]:
        return self.actor.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.actor.act(step["observation"], step["noise"] if explore else None)}

    @torch.no_grad()
    def proposals(self, batch: TensorDict) -> tuple[Tensor, Tensor]:
        """Actions [samples, rows, size] with their log-densities: uniform, and the policy's here and one step on."""
        uniform, noise, next_noise = batch["noise"][:, 2:].movedim(1, 0).chunk(3)
        drawn = [self.actor(batch["observation"], noise), self.actor(batch["next", "observation"], next_noise)]
        density = torch.full_like(drawn[0][1], -self.task.actions.size * math.log(2))
        drawn.append(((uniform / math.sqrt(2)).erf(), density))  # the normal distribution's CDF, stretched to [-1, 1]
        return torch.cat([actions for actions, _ in drawn]), torch.cat([densities for _, densities in drawn])

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, actor = self.hp, self.actor
        observation, next_observation = batch["observation"], batch["next", "observation"]
        next_noise, noise, lr = batch["noise"][:, 0], batch["noise"][:, 1], self.learning_rate()

        with torch.no_grad():  # no entropy bonus in the backup
            next_q = self.critics_target(next_observation, actor(next_observation, next_noise)[0])
            target = self.bootstrap(batch, torch.minimum(*next_q.squeeze(-1)))

        proposed, log_density = self.proposals(batch)
        actions, features = torch.cat([batch["action"][None], proposed]), self.critics.encoder(observation)
        inputs = torch.cat([features.expand(len(actions), -1, -1), actions], -1)
        all_q = self.critics.mlp(inputs.flatten(0, 1)).view(2, len(actions), -1)  # the stored action's first
        q = all_q[:, 0]
        critic_loss = weighted_mean(batch, (q - target).square()).sum()
        soft_maximum = (all_q[:, 1:] - log_density).logsumexp(1)  # by importance sampling
        penalty = hp.penalty_weight * weighted_mean(batch, soft_maximum - q).sum()
        self.critic_optimizer.step(critic_loss + penalty, lr)

        alpha = actor.alpha()
        action, log_prob = actor(observation, noise)
        actor_loss = (alpha * log_prob - torch.minimum(*self.critics(observation, action).squeeze(-1))).mean()
        entropy = -log_prob.mean()
        alpha_loss = actor.alpha.log_alpha * (entropy.detach() - actor.alpha.target_entropy)
        actor.optimizer.step(actor_loss + alpha_loss, lr)  # the two losses share no parameter

        polyak_update(self.critics_target, self.critics, hp.tau)
        losses = {"loss/q": critic_loss, "loss/cql": penalty, "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        metrics = {"algo/alpha": alpha, "algo/entropy": entropy, "algo/q": q.mean()}
        return losses | metrics | {"priority": (q - target).abs().mean(0)}
