"""What the on-policy algorithms share: an actor-critic that acts, and takes a step on its three losses."""

from typing import Any, TypeVar

from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, Noise, OnPolicySettings, Task
from rlrun.config.checking import NonNegative, Positive, settings
from rlrun.nn.adam import Adam
from rlrun.nn.policies import ActorCritic


@settings
class PolicyGradientSettings(OnPolicySettings):
    entropy_weight: NonNegative
    value_weight: NonNegative
    max_grad_norm: Positive
    anneal_lr: bool


P = TypeVar("P", bound=PolicyGradientSettings)


def standardised(advantage: Tensor) -> Tensor:
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8) if len(advantage) > 1 else advantage


def sampled(network: ActorCritic, step: TensorDict, explore: bool) -> dict[str, Tensor]:
    """An action, and while exploring its "log_prob" under the weights that chose it."""
    policy = network.policy(step["observation"])
    if not explore:
        return {"action": policy.mode()}
    action = policy.sample(step["noise"])
    return {"action": action, "log_prob": policy.log_prob(action)}


class LearningActorCritic(ActorCritic):
    def __init__(self, values: PolicyGradientSettings, task: Task) -> None:
        super().__init__(task.observations.shape, values.hidden, task.actions.size, task.discrete)
        self.optimizer = Adam(self.parameters(), eps=1e-5)
        self.noise = Noise("gumbel" if task.discrete else "normal", (task.actions.size,))

    def descend(
        self, owner: Algorithm[Any], policy_loss: Tensor, value_error: Tensor, entropy: Tensor
    ) -> dict[str, Tensor]:
        """One step, with the weights and the learning rate of `owner`. Returns the metrics."""
        hp, lr = owner.hp, owner.learning_rate()
        value_loss, entropy = value_error.square().mean(), entropy.mean()
        loss = policy_loss + hp.value_weight * value_loss - hp.entropy_weight * entropy
        self.optimizer.step(loss, lr, hp.max_grad_norm)
        return {"loss/policy": policy_loss, "loss/value": value_loss, "algo/entropy": entropy, "algo/lr": lr}


class PolicyGradient(Algorithm[P]):
    """It lacks `prepare` and `update`, which are what these algorithms differ in."""

    def __init__(self, values: P, task: Task) -> None:
        super().__init__(values, task)
        self.network = LearningActorCritic(values, task)
        self.act_noise = self.network.noise

    def act(self, step: TensorDict, explore: bool) -> dict[str, Tensor]:
        return sampled(self.network, step, explore)
