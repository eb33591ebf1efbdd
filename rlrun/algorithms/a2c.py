"""Advantage Actor-Critic, the synchronous form of Mnih et al. (2016), https://arxiv.org/abs/1602.01783.

Departures from the paper: Adam replaces RMSProp, and a `gae_lambda` below 1 replaces its n-step returns with
generalised advantages.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, compilable, rollout_values
from rlrun.algorithms.settings import AnnealLr, EntropyWeight, GaeLambda, MaxGradNorm, OnPolicySettings, ValueWeight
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


class A2C(Algorithm[A2CSettings]):
    Settings = A2CSettings

    def __init__(self, settings: A2CSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.network = ActorCritic(task.observations.shape, settings.hidden, task.actions.size, task.discrete)
        self.network.optimizer = Adam(self.network.parameters(), eps=1e-5)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (task.actions.size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = self.network.policy(step["observation"])
        if not explore:
            return {"action": policy.mode()}
        action = policy.sample(step["noise"])
        return {"action": action, "log_prob": policy.log_prob(action)}

    @compilable
    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        hp, after = self.hp, rollout["next"]
        value, next_value = rollout_values(self.network.value, rollout)
        target = td_lambda(
            after["reward"], next_value, after["terminated"], after["truncated"], hp.gamma, hp.gae_lambda
        )
        return {"advantage": target - value, "value_target": target}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp = self.hp
        policy, value = self.network(batch["observation"])
        policy_loss = -(policy.log_prob(batch["action"]) * batch["advantage"]).mean()
        value_error, entropies, lr = value - batch["value_target"], policy.entropy(), self.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropies.mean()

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.network.optimizer.step(loss, lr, hp.max_grad_norm)
        return {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
