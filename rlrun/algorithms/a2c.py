"""Advantage Actor-Critic, the synchronous form of Mnih et al. (2016), https://arxiv.org/abs/1602.01783.

Departures from the paper: Adam replaces RMSProp, and a `gae_lambda` below 1 replaces its n-step returns with
generalised advantages.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import rollout_values
from rlrun.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings
from rlrun.config.checking import Fraction, settings
from rlrun.nn.estimators import td_lambda


@settings
class A2CSettings(PolicyGradientSettings):
    gae_lambda: Fraction


class A2C(PolicyGradient[A2CSettings]):
    Settings = A2CSettings

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = rollout_values(self.network.value, rollout)
        target = td_lambda(
            after["reward"], next_value, after["terminated"], after["truncated"], hp.gamma, hp.gae_lambda
        )
        return {"advantage": target - value, "value_target": target}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        policy, value = self.network(batch["observation"])
        policy_loss = -(policy.log_prob(batch["action"]) * batch["advantage"]).mean()
        return self.network.descend(self, policy_loss, value - batch["value_target"], policy.entropy())
