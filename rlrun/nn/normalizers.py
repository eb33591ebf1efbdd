"""Running normalisers. Experience is stored raw, and normalised each time that it is used."""

import torch
from torch import Tensor, nn

from rlrun.nn.estimators import discounted_sums

CLIP = 10.0


class RunningMoments(nn.Module):
    """Mean and variance of all rows so far, merged a batch at a time (Chan, Golub and LeVeque, 1979)."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.count = nn.Buffer(torch.tensor(1e-4, dtype=torch.float64))  # a faint prior: one row has no variance
        self.mean = nn.Buffer(torch.zeros(shape, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(shape, dtype=torch.float64))
        self.shift = nn.Buffer(torch.zeros(shape))
        self.scale = nn.Buffer(torch.ones(shape))

    def observe(self, values: Tensor) -> None:
        rows = values.reshape(-1, *self.mean.shape).double()
        variance, mean = torch.var_mean(rows, 0, correction=0)
        self.count.add_(len(rows))
        weight, delta = len(rows) / self.count, mean - self.mean
        self.mean.add_(weight * delta)
        self.variance.lerp_(variance, weight).add_(weight * (1 - weight) * delta.square())
        self.shift.copy_(self.mean)
        self.scale.copy_((self.variance + 1e-8).rsqrt())


class ObservationNormalizer(RunningMoments):
    def __init__(self, size: int, chosen: Tensor | None = None, agents: tuple[int, ...] = ()) -> None:
        """With `chosen`, the other entries are left as they are. Each of several `agents` has its own moments."""
        super().__init__(*agents, size)
        self.chosen = None if chosen is None else nn.Buffer(chosen, persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        normalised = ((observation - self.shift) * self.scale).clamp(-CLIP, CLIP)
        return normalised if self.chosen is None else torch.where(self.chosen, normalised, observation)


class RewardNormalizer(nn.Module):
    """Divides rewards by the standard deviation of each environment's running discounted sum of them."""

    def __init__(self, num_envs: int | tuple[int, ...], gamma: float) -> None:
        """With several agents, `num_envs` is (envs, agents). They share one scale."""
        super().__init__()
        self.gamma = nn.Buffer(torch.tensor(gamma), persistent=False)  # an input of compiled code, not a constant
        self.moments = RunningMoments()
        self.carried = nn.Buffer(torch.zeros(num_envs))  # what the last step hands to the next

    def observe(self, reward: Tensor, done: Tensor) -> None:
        """Both are [steps, envs], but for any axis of agents in `reward`."""
        discounts = self.gamma * ~(done if done.ndim == reward.ndim else done[..., None].expand_as(reward))
        terms = torch.cat([reward[:1] + self.carried, reward[1:]])
        sums = discounted_sums(terms.flip(0), discounts.roll(1, 0).flip(0)).flip(0)  # the scan, forwards in time
        self.carried.copy_(sums[-1] * discounts[-1])
        self.moments.observe(sums)

    def forward(self, reward: Tensor) -> Tensor:
        return (reward * self.moments.scale).clamp(-CLIP, CLIP)
