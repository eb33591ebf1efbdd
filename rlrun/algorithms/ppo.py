"""Proximal Policy Optimization: Schulman et al. (2017), https://arxiv.org/abs/1707.06347.

Additions to the paper, all usual: advantages are standardised in each batch, the gradient's norm is clipped, and
weights start orthogonal. The value loss is not clipped. Policy and value have separate networks.
"""

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Noise, OnPolicySettings, Task
from rlrun.config.checking import Fraction, NonNegative, Positive, settings
from rlrun.envs.spaces import DiscreteActions
from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, Gaussian
from rlrun.nn.estimators import gae, successor_values
from rlrun.nn.networks import MLP


@settings
class PPOSettings(OnPolicySettings):
    gae_lambda: Fraction
    clip: Positive
    entropy_weight: NonNegative
    value_weight: NonNegative
    max_grad_norm: Positive
    anneal_lr: bool


class PPO(Algorithm[PPOSettings]):
    Settings = PPOSettings

    def __init__(self, values: PPOSettings, task: Task) -> None:
        super().__init__(values, task)
        inputs, outputs = task.observation_size, task.actions.size
        discrete = isinstance(task.actions, DiscreteActions)
        self.actor = MLP(inputs, values.hidden, outputs, activation=torch.tanh, output_gain=0.01)
        self.critic = MLP(inputs, values.hidden, 1, activation=torch.tanh, output_gain=1.0)
        self.log_std = None if discrete else nn.Parameter(torch.zeros(outputs))
        self.optimizer = Adam(self.parameters(), eps=1e-5)
        self.act_noise = Noise("gumbel" if discrete else "normal", (outputs,))

    def policy(self, observation: Tensor) -> Categorical | Gaussian:
        output = self.actor(observation)
        return Categorical(output) if self.log_std is None else Gaussian(output, self.log_std)

    def value(self, observation: Tensor) -> Tensor:
        return self.critic(observation).squeeze(-1)

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = self.policy(step["observation"])
        return {"action": policy.sample(step["noise"]) if explore else policy.mode()}

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        # The weights are still those that acted, so one large batch here replaces two small ones at every step.
        hp, after = self.hp, rollout["next"]
        terminated, truncated = after["terminated"], after["truncated"]
        value = self.value(rollout["observation"])
        next_value = successor_values(self.value, value, after["observation"], terminated | truncated)
        advantage = gae(after["reward"], value, next_value, terminated, truncated, hp.gamma, hp.gae_lambda)
        log_prob = self.policy(rollout["observation"]).log_prob(rollout["action"])
        return {"advantage": advantage, "value_target": advantage + value, "log_prob": log_prob}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, observation, advantage = self.hp, batch["observation"], batch["advantage"]
        if len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

        policy = self.policy(observation)
        log_ratio = policy.log_prob(batch["action"]) - batch["log_prob"]
        ratio = log_ratio.exp()
        clipped = ratio.detach().clamp(1 - hp.clip, 1 + hp.clip)  # where it is the smaller term, it is constant
        surrogate = torch.where(clipped * advantage < ratio * advantage, clipped, ratio) * advantage  # equation 7

        policy_loss = -surrogate.mean()
        value_loss = (self.value(observation) - batch["value_target"]).square().mean()
        entropy = policy.entropy().mean()
        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy  # equation 9
        lr = hp.lr * (1 - self.progress) if self.settings.anneal_lr else hp.lr
        self.optimizer.step(loss, lr, hp.max_grad_norm)
        return {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "algo/entropy": entropy,
            "algo/approx_kl": (ratio - 1 - log_ratio).mean(),
            "algo/clip_fraction": (clipped != ratio).float().mean(),
            "algo/lr": lr,
        }
