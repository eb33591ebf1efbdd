"""Advantage Actor-Critic, the synchronous form of Mnih et al. (2016), https://arxiv.org/abs/1602.01783.

Departures from the paper: Adam replaces RMSProp, and a `gae_lambda` below 1 replaces its n-step returns with
generalised advantages.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, compilable, mask_of, rollout_values
from rlrun.algorithms.settings import (
    AnnealLr,
    EntropyWeight,
    GaeLambda,
    MaxGradNorm,
    Memory,
    MemorySize,
    OnPolicySettings,
    SequenceSteps,
    ValueWeight,
)
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.estimators import td_lambda
from rlrun.nn.policies import ActorCritic


@settings
class A2CSettings(OnPolicySettings):
    entropy_weight: EntropyWeight
    value_weight: ValueWeight
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr
    gae_lambda: GaeLambda
    memory: Memory = "none"
    memory_size: MemorySize = 64
    sequence_steps: SequenceSteps = None


class A2C(Algorithm[A2CSettings]):
    Settings = A2CSettings
    uses_masks = True

    def __init__(self, settings: A2CSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.rnn = self.make_rnn()
        self.network = ActorCritic(self.rnn.shape, settings.hidden, task.actions.size, task.discrete)
        self.network.optimizer = Adam([*self.rnn.parameters(), *self.network.parameters()], eps=1e-5)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (task.actions.size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        features, memory = self.rnn.step(step)
        policy = self.network.policy(features, mask_of(step))
        if not explore:
            return {"action": policy.mode(), **memory}
        action = policy.sample(step["noise"])
        return {"action": action, "log_prob": policy.log_prob(action), **memory}

    @compilable
    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = rollout_values(self.network.value, self.rnn.transitions(rollout))
        target = td_lambda(
            after["reward"], next_value, after["terminated"], after["truncated"], hp.gamma, hp.gae_lambda
        )
        return {"advantage": target - value, "value_target": target}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp = self.hp
        policy, value = self.network(self.rnn(batch), mask_of(batch))
        policy_loss = -(policy.log_prob(batch["action"]) * batch["advantage"]).mean()
        value_error, entropies, lr = value - batch["value_target"], policy.entropy(), self.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropies.mean()

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.network.optimizer.step(loss, lr, hp.max_grad_norm)
        return {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
