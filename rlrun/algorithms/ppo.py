"""Proximal Policy Optimization: Schulman et al. (2017), https://arxiv.org/abs/1707.06347.

Additions to the paper, all usual: advantages are standardised in each batch, the gradient's norm is clipped, and
weights start orthogonal. The value loss is not clipped.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, compilable, mask_of, rollout_values
from rlrun.algorithms.settings import (
    AnnealLr,
    Clip,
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
from rlrun.nn.estimators import gae
from rlrun.nn.losses import clipped_surrogate, standardize
from rlrun.nn.policies import ActorCritic


@settings
class PPOSettings(OnPolicySettings):
    entropy_weight: EntropyWeight
    value_weight: ValueWeight
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr
    gae_lambda: GaeLambda
    clip: Clip
    memory: Memory = "none"
    memory_size: MemorySize = 64
    sequence_steps: SequenceSteps = None


class PPO(Algorithm[PPOSettings]):
    Settings = PPOSettings
    uses_masks = True

    def __init__(self, settings: PPOSettings, task: Task) -> None:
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
        ends = after["terminated"], after["truncated"]
        advantage = gae(after["reward"], value, next_value, *ends, hp.gamma, hp.gae_lambda)
        return {"advantage": advantage, "value_target": advantage + value}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, advantage = self.hp, standardize(batch["advantage"])
        policy, value = self.network(self.rnn(batch), mask_of(batch))
        log_ratio = policy.log_prob(batch["action"]) - batch["log_prob"]
        ratio = log_ratio.exp()
        surrogate, clipped = clipped_surrogate(ratio, advantage, hp.clip)  # equation 7
        policy_loss = -surrogate.mean()
        value_error, entropies, lr = value - batch["value_target"], policy.entropy(), self.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropies.mean()

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy  # equation 9
        self.network.optimizer.step(loss, lr, hp.max_grad_norm)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
        return metrics | {
            "algo/approx_kl": (ratio - 1 - log_ratio).mean(),
            "algo/clip_fraction": (clipped != ratio).float().mean(),
        }
