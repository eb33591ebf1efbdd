"""Conservative Q-Learning: Kumar et al. (2020), https://arxiv.org/abs/2006.04779, in its CQL(H) form.

A penalty lowers the soft maximum of Q over all actions, and raises Q on the stored ones. It is added to SAC for
continuous actions, and to DQN for discrete ones. With `dataset.id=null` it learns from its own replay.

Departures from the paper: the penalty's weight is fixed, not tuned by a Lagrange multiplier; the actor has no first
phase of cloning, and shares the critics' rate; and the discrete form has plain Q-values in place of quantiles.
TorchRL's discrete loss bootstraps from the online network, and this one from the target.
"""

import math

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, weighted_mean
from rlrun.algorithms.soft import Soft, SoftSettings
from rlrun.config.checking import Fraction, NonNegative, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import pick
from rlrun.nn.networks import Network, follow, target_of


@settings
class CQLSettings(SoftSettings):
    tau: Fraction
    penalty_weight: NonNegative
    action_samples: PositiveInt
    epsilon: Fraction
    anneal_lr: bool


class DiscreteCQL(Algorithm[CQLSettings]):
    Settings = CQLSettings
    offline = True
    act_noise = Noise("uniform", (2,))  # whether to explore, and with which action

    def __init__(self, values: CQLSettings, task: Task) -> None:
        super().__init__(values, task)
        self.q = Network(task.observations.shape, values.hidden, task.actions.size)
        self.q_target = target_of(self.q)
        self.optimizer = Adam(self.q.parameters())

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        greedy = self.q(step["observation"]).argmax(-1)
        if not explore:
            return {"action": greedy}
        whether, which = step["noise"].unbind(-1)
        return {"action": torch.where(whether < self.hp.epsilon, (which * self.task.actions.size).long(), greedy)}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        with torch.no_grad():
            target = self.bootstrap(batch, self.q_target(batch["next", "observation"]).amax(-1))
        every_q = self.q(batch["observation"])
        q = pick(every_q, batch["action"])
        critic_loss = 0.5 * weighted_mean(batch, (q - target).square())
        penalty = self.hp.penalty_weight * weighted_mean(batch, every_q.logsumexp(-1) - q)
        self.optimizer.step(critic_loss + penalty, self.learning_rate())
        follow(self.q_target, self.q, self.hp.tau)
        return {"loss/q": critic_loss, "loss/cql": penalty, "algo/q": q.mean(), "priority": (q - target).abs()}


class CQL(Soft[CQLSettings]):
    Settings = CQLSettings
    for_discrete = DiscreteCQL
    offline = True

    def __init__(self, values: CQLSettings, task: Task) -> None:
        super().__init__(values, task)
        size = task.actions.size
        self.critics = Network(task.observations.shape, values.hidden, 1, size, copies=2)  # gives [2, rows, 1]
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        # For the next action, for the present one, and for the penalty's three kinds of sample.
        self.update_noise = Noise("normal", (2 + 3 * values.action_samples, size))

    @torch.no_grad()
    def proposals(self, batch: TensorDict) -> tuple[Tensor, Tensor]:
        """Actions [samples, rows, size] with their log-densities: uniform, and the policy's here and one step on."""
        uniform, here, onward = batch["noise"][:, 2:].movedim(1, 0).chunk(3)
        drawn = [self.actor(batch["observation"], here), self.actor(batch["next", "observation"], onward)]
        density = torch.full_like(drawn[0][1], -self.task.actions.size * math.log(2))
        drawn.append(((uniform / math.sqrt(2)).erf(), density))  # the normal distribution's CDF, stretched to [-1, 1]
        return torch.cat([actions for actions, _ in drawn]), torch.cat([densities for _, densities in drawn])

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, next_observation = self.hp, batch["observation"], batch["next", "observation"]
        next_noise, noise, lr = batch["noise"][:, 0], batch["noise"][:, 1], self.learning_rate()
        with torch.no_grad():  # no entropy bonus in the backup
            next_q = self.critics_target(next_observation, self.actor(next_observation, next_noise)[0])
            target = self.bootstrap(batch, torch.minimum(*next_q.squeeze(-1)))

        proposed, log_density = self.proposals(batch)
        actions, features = torch.cat([batch["action"][None], proposed]), self.critics.encoder(observation)
        inputs = torch.cat([features.expand(len(actions), -1, -1), actions], -1)
        every_q = self.critics.mlp(inputs.flatten(0, 1)).view(2, len(actions), -1)
        q = every_q[:, 0]
        critic_loss = weighted_mean(batch, (q - target).square()).sum()
        soft_maximum = (every_q[:, 1:] - log_density).logsumexp(1)  # by importance sampling
        penalty = hp.penalty_weight * weighted_mean(batch, soft_maximum - q).sum()
        self.critic_optimizer.step(critic_loss + penalty, lr)

        metrics = self.actor.improve(
            observation, noise, lambda action: torch.minimum(*self.critics(observation, action).squeeze(-1)), lr
        )
        follow(self.critics_target, self.critics, hp.tau)
        losses = {"loss/q": critic_loss, "loss/cql": penalty}
        return losses | metrics | {"algo/q": q.mean(), "priority": (q - target).abs().mean(0)}
