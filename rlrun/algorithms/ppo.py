"""Proximal Policy Optimization: Schulman et al. (2017), https://arxiv.org/abs/1707.06347.

Additions to the paper, all usual: advantages are standardised in each batch, the gradient's norm is clipped, and
weights start orthogonal. The value loss is not clipped.
"""

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import rollout_values
from rlrun.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings, standardised
from rlrun.config.checking import Fraction, Positive, settings
from rlrun.nn.estimators import gae


@settings
class PPOSettings(PolicyGradientSettings):
    gae_lambda: Fraction
    clip: Positive


class PPO(PolicyGradient[PPOSettings]):
    Settings = PPOSettings

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = rollout_values(self.network.value, rollout)
        ends = after["terminated"], after["truncated"]
        advantage = gae(after["reward"], value, next_value, *ends, hp.gamma, hp.gae_lambda)
        return {"advantage": advantage, "value_target": advantage + value}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, advantage = self.hp, standardised(batch["advantage"])
        policy, value = self.network(batch["observation"])
        log_ratio = policy.log_prob(batch["action"]) - batch["log_prob"]
        ratio = log_ratio.exp()
        clipped = ratio.detach().clamp(1 - hp.clip, 1 + hp.clip)  # where it is the smaller term, it is constant
        surrogate = torch.where(clipped * advantage < ratio * advantage, clipped, ratio) * advantage  # equation 7

        metrics = self.network.descend(self, -surrogate.mean(), value - batch["value_target"], policy.entropy())
        return metrics | {
            "algo/approx_kl": (ratio - 1 - log_ratio).mean(),
            "algo/clip_fraction": (clipped != ratio).float().mean(),
        }
