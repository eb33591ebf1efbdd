"""IMPALA: Espeholt et al. (2018), https://arxiv.org/abs/1802.01561.

Departures from the paper: actors use the weights of exactly `actor_lag` gradient steps ago, not whichever arrived last,
so a run can be repeated. Adam replaces RMSProp, the network has no memory, and the value loss lacks the factor of 1/2.
V-trace is worked out once for a rollout, which is the paper's update if the batch is the whole rollout.
"""

from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Task, rollout_values
from rlrun.algorithms.policy_gradient import PolicyGradient, PolicyGradientSettings, sampled
from rlrun.config.checking import NonNegativeInt, Positive, settings
from rlrun.nn.estimators import vtrace
from rlrun.nn.networks import follow
from rlrun.nn.policies import ActorCritic


@settings
class IMPALASettings(PolicyGradientSettings):
    actor_lag: NonNegativeInt
    max_rho: Positive
    max_c: Positive


class IMPALA(PolicyGradient[IMPALASettings]):
    Settings = IMPALASettings

    def __init__(self, values: IMPALASettings, task: Task) -> None:
        super().__init__(values, task)
        older = [
            ActorCritic(task.observations.shape, values.hidden, task.actions.size, task.discrete).requires_grad_(False)
            for _ in range(values.actor_lag)
        ]
        for network in older:
            follow(network, self.network, 1.0)
        self.older = nn.ModuleList(older)
        self._versions = [*older, self.network]  # oldest first

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return sampled(self._versions[0] if explore else self.network, step, explore)

    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = rollout_values(self.network.value, rollout)
        log_ratio = self.network.policy(rollout["observation"]).log_prob(rollout["action"]) - rollout["log_prob"]
        ends = after["terminated"], after["truncated"]
        target, advantage = vtrace(after["reward"], value, next_value, *ends, log_ratio, hp.gamma, hp.max_rho, hp.max_c)
        return {"advantage": advantage, "value_target": target}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        for old, newer in zip(self._versions, self._versions[1:], strict=False):
            follow(old, newer, 1.0)
        policy, value = self.network(batch["observation"])
        log_prob = policy.log_prob(batch["action"])
        policy_loss = -(log_prob * batch["advantage"]).mean()  # section 4.2; the advantage already holds rho
        metrics = self.network.descend(self, policy_loss, value - batch["value_target"], policy.entropy())
        return metrics | {"algo/log_ratio": (log_prob - batch["log_prob"]).abs().mean()}
