"""IMPALA: Espeholt et al. (2018), https://arxiv.org/abs/1802.01561.

Departures from the paper: actors use the weights of exactly `actor_lag` gradient steps ago, not whichever arrived last,
so a run can be repeated. Adam replaces RMSProp, memory is optional, and the value loss lacks the factor of 1/2.
V-trace is worked out once for a rollout, which is the paper's update if the batch is the whole rollout.
"""

from itertools import pairwise
from typing import Annotated

from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.algorithms.base import Algorithm, Noise, Task, compilable, mask_of, rollout_values
from rlrun.algorithms.settings import (
    AnnealLr,
    EntropyWeight,
    MaxGradNorm,
    Memory,
    MemorySize,
    OnPolicySettings,
    SequenceSteps,
    ValueWeight,
)
from rlrun.config.checking import NonNegativeInt, Positive, settings
from rlrun.nn.adam import Adam
from rlrun.nn.estimators import vtrace
from rlrun.nn.networks import polyak_update, target_of
from rlrun.nn.policies import ActorCritic


@settings
class IMPALASettings(OnPolicySettings):
    entropy_weight: EntropyWeight
    value_weight: ValueWeight
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr
    actor_lag: Annotated[NonNegativeInt, "Gradient steps by which the actors' weights are behind the learner's"]
    max_rho: Annotated[Positive, "V-trace's limit on the importance ratio in each TD error"]
    max_c: Annotated[Positive, "V-trace's limit on the importance ratio in the trace"]
    memory: Memory = "none"
    memory_size: MemorySize = 64
    sequence_steps: SequenceSteps = None


class IMPALA(Algorithm[IMPALASettings]):
    Settings = IMPALASettings
    uses_masks = True

    def __init__(self, settings: IMPALASettings, task: Task) -> None:
        super().__init__(settings, task)
        self.rnn = self.make_rnn()
        sizes = self.rnn.shape, settings.hidden, task.actions.size, task.discrete
        self.network = ActorCritic(*sizes)
        self.network.optimizer = Adam([*self.rnn.parameters(), *self.network.parameters()], eps=1e-5)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (task.actions.size,))
        older = [ActorCritic(*sizes).requires_grad_(False) for _ in range(settings.actor_lag)]
        for network in older:
            polyak_update(network, self.network, 1.0)
        self.older = nn.ModuleList(older)
        self._versions = [*older, self.network]  # oldest first
        self.older_rnns = nn.ModuleList(older_rnns := [target_of(self.rnn) for _ in older])
        self._rnns = [*older_rnns, self.rnn]

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        features, memory = (self._rnns[0] if explore else self.rnn).step(step)
        policy = (self._versions[0] if explore else self.network).policy(features, mask_of(step))
        if not explore:
            return {"action": policy.mode(), **memory}
        action = policy.sample(step["noise"])
        return {"action": action, "log_prob": policy.log_prob(action), **memory}

    @compilable
    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after, seen = self.hp, rollout["next"], self.rnn.transitions(rollout)
        value, next_value = rollout_values(self.network.value, seen)
        policy = self.network.policy(seen["observation"], mask_of(rollout))
        log_ratio = policy.log_prob(rollout["action"]) - rollout["log_prob"]
        ends = after["terminated"], after["truncated"]
        target, advantage = vtrace(after["reward"], value, next_value, *ends, log_ratio, hp.gamma, hp.max_rho, hp.max_c)
        return {"advantage": advantage, "value_target": target}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp = self.hp
        for old, newer in (*pairwise(self._versions), *pairwise(self._rnns)):
            polyak_update(old, newer, 1.0)

        policy, value = self.network(self.rnn(batch), mask_of(batch))
        log_prob = policy.log_prob(batch["action"])
        policy_loss = -(log_prob * batch["advantage"]).mean()  # section 4.2; the advantage already holds rho
        value_error, entropies, lr = value - batch["value_target"], policy.entropy(), self.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropies.mean()

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.network.optimizer.step(loss, lr, hp.max_grad_norm)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
        return metrics | {"algo/log_ratio": (log_prob - batch["log_prob"]).abs().mean()}
