"""What TD3 and TD3+BC share: twin critics that learn from a smoothed target, and a delayed deterministic actor."""

from typing import TypeVar

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Algorithm, AlgorithmSettings, Noise, Task, weighted_mean
from rlrun.config.checking import Fraction, NonNegative, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, follow, target_of


@settings
class TwinSettings(AlgorithmSettings):
    tau: Fraction
    target_noise: NonNegative
    target_noise_clip: NonNegative
    policy_delay: PositiveInt


T = TypeVar("T", bound=TwinSettings)


class Twins(Algorithm[T]):
    """It lacks `act`, and the `delayed_update` that calls `step_actor`."""

    needs = "bounded continuous"

    def __init__(self, values: T, task: Task) -> None:
        super().__init__(values, task)
        shape, size = task.observations.shape, task.actions.size
        self.actor = Network(shape, values.hidden, size)
        self.critics = Network(shape, values.hidden, 1, size, copies=2)  # gives [2, rows, 1]
        self.actor_target, self.critics_target = target_of(self.actor), target_of(self.critics)
        self.actor_optimizer, self.critic_optimizer = Adam(self.actor.parameters()), Adam(self.critics.parameters())
        self.delay = values.policy_delay
        self.act_noise = self.update_noise = Noise("normal", (size,))

    def update(self, batch: TensorDict) -> dict[str, Tensor]:
        hp, next_observation = self.hp, batch["next", "observation"]
        with torch.no_grad():
            smoothing = (hp.target_noise * batch["noise"]).clamp(-hp.target_noise_clip, hp.target_noise_clip)
            next_action = (self.actor_target(next_observation).tanh() + smoothing).clamp(-1, 1)
            next_q = torch.minimum(*self.critics_target(next_observation, next_action).squeeze(-1))
            target = self.bootstrap(batch, next_q)
        q = self.critics(batch["observation"], batch["action"]).squeeze(-1)
        loss = weighted_mean(batch, (q - target).square()).sum()
        self.critic_optimizer.step(loss, hp.lr)
        return {"loss/q": loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}

    def step_actor(self, loss: Tensor) -> None:
        """The targets move only with the actor."""
        self.actor_optimizer.step(loss, self.hp.lr)
        follow(self.actor_target, self.actor, self.hp.tau)
        follow(self.critics_target, self.critics, self.hp.tau)
