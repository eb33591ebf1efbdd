"""REINFORCE with a learned baseline: Williams (1992), in the form of Sutton and Barto (2018), section 13.4.

Departures: rollouts have a fixed length, so the baseline stands in for the rest of an episode that a rollout or a time
limit cuts off. Steps are not weighted by gamma ** t, and advantages are standardised in each batch.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import rollout_values
from rlrun.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings, standardised
from rlrun.nn.estimators import td1


class Reinforce(PolicyGradient[PolicyGradientSettings]):
    Settings = PolicyGradientSettings

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        after = rollout["next"]
        baseline, next_value = rollout_values(self.network.value, rollout)
        returns = td1(after["reward"], next_value, after["terminated"], after["truncated"], self.hp.gamma)
        return {"advantage": returns - baseline, "value_target": returns}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        policy, baseline = self.network(batch["observation"])
        policy_loss = -(policy.log_prob(batch["action"]) * standardised(batch["advantage"])).mean()
        return self.network.descend(self, policy_loss, baseline - batch["value_target"], policy.entropy())
