"""The policies that several algorithms share, and the weight of their entropy."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlrun.nn.adam import Adam
from rlrun.nn.distributions import Categorical, Gaussian, squashed_sample
from rlrun.nn.networks import MLP, Encoder, Network

LOG_STD_RANGE = (-20.0, 2.0)


class ActorCritic(nn.Module):
    """A policy and a value. Their tanh layers are separate and start orthogonal; an image encoder is shared."""

    optimizer: Adam  # set by the algorithm: checkpoints and policies store it under this module's name

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], action_size: int, discrete: bool) -> None:
        super().__init__()
        self.encoder = Encoder(shape)
        self.actor = MLP(self.encoder.size, hidden, action_size, activation=torch.tanh, output_gain=0.01)
        self.critic = MLP(self.encoder.size, hidden, 1, activation=torch.tanh, output_gain=1.0)
        self.log_std = None if discrete else nn.Parameter(torch.zeros(action_size))

    def forward(self, observation: Tensor, mask: Tensor | None = None) -> tuple[Categorical | Gaussian, Tensor]:
        features = self.encoder(observation)
        return self._distribution(features, mask), self.critic(features).squeeze(-1)

    def policy(self, observation: Tensor, mask: Tensor | None = None) -> Categorical | Gaussian:
        return self._distribution(self.encoder(observation), mask)

    def value(self, observation: Tensor) -> Tensor:
        return self.critic(self.encoder(observation)).squeeze(-1)

    def _distribution(self, features: Tensor, mask: Tensor | None) -> Categorical | Gaussian:
        output = self.actor(features)
        return Categorical(output, mask) if self.log_std is None else Gaussian(output, self.log_std)


class SquashedActor(nn.Module):
    """The tanh of a Gaussian whose mean and standard deviation both depend on the observation."""

    # Both are set by the algorithm: checkpoints and policies store them under this module's name.
    alpha: "Temperature"
    optimizer: Adam

    def __init__(self, shape: Sequence[int], hidden: Sequence[int], action_size: int, **options: Any) -> None:
        super().__init__()
        self.network = Network(shape, hidden, 2 * action_size, **options)

    def forward(self, observation: Tensor, noise: Tensor, batch_statistics: bool = False) -> tuple[Tensor, Tensor]:
        """An action, and its log-density."""
        mean, log_std = self.network(observation, None, batch_statistics).chunk(2, -1)
        return squashed_sample(mean, log_std.clamp(*LOG_STD_RANGE), noise)

    def act(self, observation: Tensor, noise: Tensor | None) -> Tensor:
        """Without noise, the greedy action."""
        return self.network(observation).chunk(2, -1)[0].tanh() if noise is None else self(observation, noise)[0]


class Temperature(nn.Module):
    """Alpha of Haarnoja et al. (2018), the weight of the entropy. Calling it gives alpha, without a gradient.

    With `fixed`, alpha is exactly that number. `log_alpha` is then a constant 0, so its loss is 0 and trains nothing.
    """

    def __init__(self, initial: float, target_entropy: float, fixed: float | None) -> None:
        super().__init__()
        self.log_alpha: Tensor
        if fixed is None:
            self.fixed, self.log_alpha = None, nn.Parameter(torch.tensor(math.log(initial)))
        else:
            self.fixed, self.log_alpha = nn.Buffer(torch.tensor(fixed), persistent=False), nn.Buffer(torch.zeros(()))
        self.target_entropy = nn.Buffer(torch.tensor(target_entropy), persistent=False)

    def forward(self) -> Tensor:
        return self.log_alpha.detach().exp() if self.fixed is None else self.fixed

    def derived(self) -> dict[str, float]:
        return {"target_entropy": float(self.target_entropy)} if self.fixed is None else {}
