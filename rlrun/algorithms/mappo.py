"""PPO for several agents: IPPO, de Witt et al. (2020), https://arxiv.org/abs/2011.09533, and with `centralized_critic`
MAPPO, Yu et al. (2022), https://arxiv.org/abs/2103.01955.

Each agent learns from its own reward, with its own probability ratio.

Departures from the papers: there is no recurrent network, the value loss is not clipped, and values are not
normalised, although `env.normalize_rewards` scales the rewards. Advantages are standardised for each agent, in each
batch.
"""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Noise, Task, compilable, mask_of
from rlrun.algorithms.settings import (
    AgentIds,
    AnnealLr,
    CentralizedCritic,
    Clip,
    EntropyWeight,
    GaeLambda,
    MaxGradNorm,
    OnPolicySettings,
    ShareParameters,
    ValueWeight,
)
from rlrun.algorithms.team import TeamAlgorithm, team_mean
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, Gaussian
from rlrun.nn.estimators import gae
from rlrun.nn.losses import clipped_surrogate, standardize_columns


@settings
class MAPPOSettings(OnPolicySettings):
    centralized_critic: CentralizedCritic
    share_parameters: ShareParameters
    agent_ids: AgentIds
    entropy_weight: EntropyWeight
    value_weight: ValueWeight
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr
    gae_lambda: GaeLambda
    clip: Clip


class MAPPO(TeamAlgorithm[MAPPOSettings]):
    Settings = MAPPOSettings
    uses_masks = True

    def __init__(self, settings: MAPPOSettings, task: Task) -> None:
        super().__init__(settings, task)
        size, policies = task.actions.size, 1 if settings.share_parameters else self.agents
        self.actor = self.network(size, activation=torch.tanh, output_gain=0.01)
        self.critic = self.critic_network(1, activation=torch.tanh, output_gain=1.0)
        self.log_std = None if task.discrete else nn.Parameter(torch.zeros(policies, size))
        self.optimizer = Adam(self.parameters(), eps=1e-5)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (self.agents, size))

    def policy(self, rows: TensorDict) -> Categorical | Gaussian:
        output = self.actor(rows)
        return Categorical(output, mask_of(rows)) if self.log_std is None else Gaussian(output, self.log_std, self.used)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = self.policy(step)
        if not explore:
            return {"action": policy.mode()}
        action = policy.sample(step["noise"])
        return {"action": action, "log_prob": policy.log_prob(action)}

    @compilable
    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = self.critic(rollout).squeeze(-1), self.critic(after).squeeze(-1)
        leaves = after["truncated"][..., None] | ~after["alive"]
        advantage = gae(after["reward"], value, next_value, after["agent_terminated"], leaves, hp.gamma, hp.gae_lambda)
        return {"advantage": advantage, "value_target": advantage + value}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, policy, lr = self.hp, self.policy(batch), self.learning_rate()
        log_ratio = policy.log_prob(batch["action"]) - batch["log_prob"]
        ratio = log_ratio.exp()
        surrogate, clipped = clipped_surrogate(ratio, standardize_columns(batch["advantage"], batch["alive"]), hp.clip)
        policy_loss, entropy = -team_mean(batch, surrogate), team_mean(batch, policy.entropy())
        value_loss = team_mean(batch, (self.critic(batch).squeeze(-1) - batch["value_target"]).square())

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.optimizer.step(loss, lr, hp.max_grad_norm)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
        return metrics | {
            "algo/approx_kl": team_mean(batch, ratio - 1 - log_ratio),
            "algo/clip_fraction": team_mean(batch, (clipped != ratio).float()),
        }
