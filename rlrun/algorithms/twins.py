"""What TD3 and TD3+BC share: twin critics that learn from a smoothed target, and a delayed deterministic actor."""

from typing import Any, Protocol

import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.algorithms.base import Hyperparameters, weighted_mean
from rlrun.config.checking import Fraction, NonNegative, PositiveInt, settings
from rlrun.nn.adam import Adam
from rlrun.nn.networks import Network, follow


@settings
class TwinSettings:
    tau: Fraction
    target_noise: NonNegative
    target_noise_clip: NonNegative
    policy_delay: PositiveInt


class Twins(Protocol):
    hp: Hyperparameters
    actor: Network
    actor_target: Network
    actor_optimizer: Adam
    critics: Network  # gives [2, rows, 1]
    critics_target: Network
    critic_optimizer: Adam

    def bootstrap(self, batch: TensorDict, next_value: Tensor) -> Any: ...


def step_critics(owner: Twins, batch: TensorDict) -> dict[str, Tensor]:
    hp, next_observation = owner.hp, batch["next", "observation"]
    with torch.no_grad():
        smoothing = (hp.target_noise * batch["noise"]).clamp(-hp.target_noise_clip, hp.target_noise_clip)
        next_action = (owner.actor_target(next_observation).tanh() + smoothing).clamp(-1, 1)
        next_q = torch.minimum(*owner.critics_target(next_observation, next_action).squeeze(-1))
        target = owner.bootstrap(batch, next_q)
    q = owner.critics(batch["observation"], batch["action"]).squeeze(-1)
    loss = weighted_mean(batch, (q - target).square()).sum()
    owner.critic_optimizer.step(loss, hp.lr)
    return {"loss/q": loss, "algo/q": q.mean(), "priority": (q - target).abs().mean(0)}


def step_actor(owner: Twins, loss: Tensor) -> None:
    """The targets move only with the actor."""
    owner.actor_optimizer.step(loss, owner.hp.lr)
    follow(owner.actor_target, owner.actor, owner.hp.tau)
    follow(owner.critics_target, owner.critics, owner.hp.tau)
