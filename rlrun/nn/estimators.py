"""Value estimators, as pure functions. Time is the first axis, and any batch axes follow it."""

from collections.abc import Callable

import torch
from torch import Tensor


def discounted_sums(terms: Tensor, discounts: Tensor) -> Tensor:
    """Solve x[t] = terms[t] + discounts[t] * x[t + 1], with nothing after the last step.

    Each pass doubles the span that an entry covers (Hillis and Steele's scan), so T steps take log2(T) passes.
    """
    sums, discounts = terms.clone(), discounts.clone()
    span = 1
    while span < len(sums):
        sums[:-span] += discounts[:-span] * sums[span:]
        discounts[:-span] = discounts[:-span] * discounts[span:]
        span *= 2
    return sums


def successor_values(
    critic: Callable[[Tensor], Tensor], value: Tensor, next_observation: Tensor, done: Tensor
) -> Tensor:
    """`critic(next_observation)`. Within an episode that is the next step's `value`, so few rows are computed."""
    unknown = done.clone()
    unknown[-1] = True
    next_value = value.roll(-1, 0)
    next_value[unknown] = critic(next_observation[unknown])
    return next_value


def td_target(reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: Tensor | float) -> Tensor:
    """One-step target. A time limit bootstraps from the last observation; only a termination does not."""
    return reward + gamma * torch.where(terminated, 0.0, next_value)


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: Tensor | float,
    lam: Tensor | float,
) -> Tensor:
    """Advantages of Schulman et al. (2016), "High-Dimensional Continuous Control Using Generalized Advantage
    Estimation". `next_value` is the value of the true successor, and no sum crosses an episode's end.
    """
    error = td_target(reward, next_value, terminated, gamma) - value
    return discounted_sums(error, gamma * lam * (~(terminated | truncated)).to(error.dtype))
