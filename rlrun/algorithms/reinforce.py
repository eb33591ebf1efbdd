"""REINFORCE with a learned baseline: Williams (1992), in the form of Sutton and Barto (2018), section 13.4.

Departures: rollouts have a fixed length, so the baseline stands in for the rest of an episode that a rollout or a time
limit cuts off. Steps are not weighted by gamma ** t, and advantages are standardised in each batch.
"""

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, Task, compilable, mask_of, rollout_values
from rlrun.algorithms.settings import AnnealLr, EntropyWeight, MaxGradNorm, OnPolicySettings, ValueWeight
from rlrun.config.checking import settings
from rlrun.nn.adam import Adam
from rlrun.nn.estimators import td1
from rlrun.nn.losses import standardize
from rlrun.nn.policies import ActorCritic


@settings
class ReinforceSettings(OnPolicySettings):
    entropy_weight: EntropyWeight
    value_weight: ValueWeight
    max_grad_norm: MaxGradNorm
    anneal_lr: AnnealLr


class Reinforce(Algorithm[ReinforceSettings]):
    Settings = ReinforceSettings
    uses_masks = True

    def __init__(self, settings: ReinforceSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.network = ActorCritic(task.observations.shape, settings.hidden, task.actions.size, task.discrete)
        self.network.optimizer = Adam(self.network.parameters(), eps=1e-5)
        self.act_noise = Noise("gumbel" if task.discrete else "normal", (task.actions.size,))

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        policy = self.network.policy(step["observation"], mask_of(step))
        if not explore:
            return {"action": policy.mode()}
        action = policy.sample(step["noise"])
        return {"action": action, "log_prob": policy.log_prob(action)}

    @compilable
    def prepare(self, rollout: TensorDict) -> dict[str, Tensor]:
        after = rollout["next"]
        baseline, next_value = rollout_values(self.network.value, rollout)
        returns = td1(after["reward"], next_value, after["terminated"], after["truncated"], self.hp.gamma)
        return {"advantage": returns - baseline, "value_target": returns}

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp = self.hp
        policy, baseline = self.network(batch["observation"], mask_of(batch))
        policy_loss = -(policy.log_prob(batch["action"]) * standardize(batch["advantage"])).mean()
        value_error, entropies, lr = baseline - batch["value_target"], policy.entropy(), self.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropies.mean()

        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.network.optimizer.step(loss, lr, hp.max_grad_norm)
        return {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}
