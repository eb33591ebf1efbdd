"""Soft Actor-Critic for several agents: Haarnoja et al. (2018), https://arxiv.org/abs/1812.05905, for each of them.
With `centralized_critic` its critics are those of Lowe et al. (2017), https://arxiv.org/abs/1706.02275.

It has no paper of its own, and follows TorchRL's script: an agent's soft value counts its own entropy alone, and the
team has one temperature, which holds the agents' mean entropy at the target. With discrete actions it follows
Christodoulou (2019), https://arxiv.org/abs/1910.07207, and a centralised critic then sees no other agent's action.
TorchRL's critic loss lacks the factor of 1/2.
"""

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor, nn

from rlrun.algorithms.base import Noise, Task, mask_of
from rlrun.algorithms.settings import (
    AgentIds,
    CentralizedCritic,
    Cooperative,
    FixedAlpha,
    InitialAlpha,
    ReplaySettings,
    ShareParameters,
    TargetEntropy,
    TargetEntropyShare,
    Tau,
)
from rlrun.algorithms.team import TeamAlgorithm, goes_on, row_mean, team_mean
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, pick, squashed_sample
from rlrun.nn.networks import polyak_update, target_of
from rlrun.nn.policies import LOG_STD_RANGE, Temperature


@settings
class MASACSettings(ReplaySettings):
    centralized_critic: CentralizedCritic
    cooperative: Cooperative
    share_parameters: ShareParameters
    agent_ids: AgentIds
    tau: Tau
    initial_alpha: InitialAlpha
    target_entropy: TargetEntropy
    target_entropy_share: TargetEntropyShare
    fixed_alpha: FixedAlpha = None


def _both(critics: nn.ModuleList, *inputs: object) -> Tensor:
    return torch.stack([critic(*inputs) for critic in critics])


class DiscreteMASAC(TeamAlgorithm[MASACSettings]):
    """Expectations over actions are sums, so the critics, the actors and the temperature step at once."""

    Settings = MASACSettings
    needs = "discrete"
    uses_masks = True

    def __init__(self, settings: MASACSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.actor = self.network(size := task.actions.size)
        self.critics = nn.ModuleList(self.critic_network(size) for _ in range(2))
        target_entropy = settings.target_entropy_share * float(self.used.sum(-1).log().mean())
        self.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.optimizer = Adam(self.parameters())
        self.critics_target = target_of(self.critics)
        self.act_noise = Noise("gumbel", (self.agents, size))

    def derived(self) -> dict[str, float]:
        return self.alpha.derived()

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = Categorical(self.actor(step), mask_of(step))
        return {"action": policy.sample(step["noise"]) if explore else policy.mode()}

    def soft_value(self, rows: TensorDictBase, q: Tensor) -> tuple[Tensor, Tensor]:
        """With the lesser of the two critics; and the policy's entropy."""
        policy = Categorical(self.actor(rows), mask_of(rows))
        entropy = policy.entropy()
        return (policy.logits.softmax(-1) * torch.minimum(*q)).sum(-1) + self.alpha() * entropy, entropy

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, after, alpha = self.hp, batch["next"], self.alpha()
        with torch.no_grad():
            target = self.bootstrap(batch, self.soft_value(after, _both(self.critics_target, after))[0])
        all_q = _both(self.critics, batch)
        q = pick(all_q, batch["action"])
        critic_loss = 0.5 * team_mean(batch, (q - target).square(), weighted=True)  # the sum of both critics'

        value, entropies = self.soft_value(batch, all_q.detach())
        actor_loss, entropy = -team_mean(batch, value), team_mean(batch, entropies)
        target_entropy: Tensor = self.alpha.target_entropy
        if (mask := mask_of(batch)) is not None:  # a uniform policy has only the legal actions
            target_entropy = hp.target_entropy_share * team_mean(batch, mask.sum(-1).log())
        alpha_loss = self.alpha.log_alpha * (entropy.detach() - target_entropy)
        self.optimizer.step(critic_loss + actor_loss + alpha_loss, hp.lr)  # they share no parameter

        polyak_update(self.critics_target, self.critics, hp.tau)
        losses = {"loss/q": critic_loss, "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        metrics = {"algo/q": team_mean(batch, q.mean(0)), "algo/alpha": alpha, "algo/entropy": entropy}
        return losses | metrics | {"priority": row_mean(batch, (q - target).abs().mean(0))}


class MASAC(TeamAlgorithm[MASACSettings]):
    Settings = MASACSettings
    needs = "bounded continuous"
    for_discrete = DiscreteMASAC

    def __init__(self, settings: MASACSettings, task: Task) -> None:
        super().__init__(settings, task)
        size, mean_size = task.actions.size, float(self.used.sum(-1).mean())
        target_entropy = -mean_size if settings.target_entropy is None else settings.target_entropy
        self.actor = self.network(2 * size)
        self.alpha = Temperature(settings.initial_alpha, target_entropy, settings.fixed_alpha)
        self.actor_optimizer = Adam(self.parameters())  # alpha's too
        self.critics = nn.ModuleList(self.critic_network(1, action_size=size) for _ in range(2))
        self.critics_target = target_of(self.critics)
        self.critic_optimizer = Adam(self.critics.parameters())
        self.act_noise = Noise("normal", (self.agents, size))
        self.update_noise = Noise("normal", (2, self.agents, size))  # for the next actions, and for the present ones

    def derived(self) -> dict[str, float]:
        return self.alpha.derived()

    def sample(self, rows: TensorDictBase, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(rows).chunk(2, -1)
        return squashed_sample(mean, log_std.clamp(*LOG_STD_RANGE), noise, self.used)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return {"action": self.sample(step, step["noise"])[0] if explore else self.actor(step).chunk(2, -1)[0].tanh()}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, after, alive, alpha = self.hp, batch["next"], batch["alive"], self.alpha()
        next_noise, noise = batch["noise"].unbind(1)

        # The critics.
        with torch.no_grad():
            next_action, next_log_prob = self.sample(after, next_noise)
            next_q = _both(self.critics_target, after, self.taken(next_action, goes_on(batch))).squeeze(-1)
            target = self.bootstrap(batch, torch.minimum(*next_q) - alpha * next_log_prob)
        q = _both(self.critics, batch, self.taken(batch["action"], alive)).squeeze(-1)
        critic_loss = 0.5 * team_mean(batch, (q - target).square(), weighted=True)  # the sum of both critics'
        self.critic_optimizer.step(critic_loss, hp.lr)

        # The actors, and the temperature. With `fixed_alpha` its loss is 0.
        action, log_prob = self.sample(batch, noise)
        new_q = _both(self.critics, batch, self.taken(action, alive), not self.settings.cooperative).squeeze(-1)
        actor_loss, entropy = team_mean(batch, alpha * log_prob - torch.minimum(*new_q)), -team_mean(batch, log_prob)
        alpha_loss = self.alpha.log_alpha * (entropy.detach() - self.alpha.target_entropy)
        self.actor_optimizer.step(actor_loss + alpha_loss, hp.lr)  # the two losses share no parameter

        polyak_update(self.critics_target, self.critics, hp.tau)
        losses = {"loss/q": critic_loss, "loss/policy": actor_loss, "loss/alpha": alpha_loss}
        metrics = {"algo/q": team_mean(batch, q.mean(0)), "algo/alpha": alpha, "algo/entropy": entropy}
        return losses | metrics | {"priority": row_mean(batch, (q - target).abs().mean(0))}
