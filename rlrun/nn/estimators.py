"""Value estimators, as pure functions. Time is the first axis, and any batch axes follow it.

`next_value` is the value of each step's true successor. A termination is worth nothing more, a truncation and the last
step bootstrap from `next_value`, and no sum crosses an episode's end.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from rlrun.nn.compile.programs import is_compiling

Rate = Tensor | float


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
    if is_compiling():
        return critic(next_observation)
    unknown = done.clone()
    unknown[-1] = True
    next_value = value.roll(-1, 0)
    next_value[unknown] = critic(next_observation[unknown])
    return next_value


def td_target(reward: Tensor, next_value: Tensor, terminated: Tensor, gamma: Rate) -> Tensor:
    """TD(0), the one-step return."""
    future = torch.where(terminated, 0.0, next_value)
    return reward + gamma * future if isinstance(gamma, Tensor) else torch.add(reward, future, alpha=gamma)


def td_lambda(
    reward: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: Rate, lam: Rate
) -> Tensor:
    """The lambda-return: Sutton and Barto (2018), "Reinforcement Learning: An Introduction", chapter 12."""
    onward = lam * _goes_on(terminated, truncated).to(reward.dtype)
    return discounted_sums(td_target(reward, (1 - onward) * next_value, terminated, gamma), gamma * onward)


def td1(reward: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: Rate) -> Tensor:
    """TD(1): the discounted rewards up to the end of the episode, or of the steps given."""
    return td_lambda(reward, next_value, terminated, truncated, gamma, 1.0)


def gae(
    reward: Tensor, value: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: Rate, lam: Rate
) -> Tensor:
    """Generalised advantages: Schulman et al. (2016), https://arxiv.org/abs/1506.02438."""
    error = td_target(reward, next_value, terminated, gamma) - value
    return discounted_sums(error, gamma * lam * (~(terminated | truncated)).to(error.dtype))


def n_step(reward: Tensor, next_value: Tensor, terminated: Tensor, truncated: Tensor, gamma: Rate, n: int) -> Tensor:
    """The return over n steps, or over fewer where the episode or the steps given end sooner."""
    goes_on = _goes_on(terminated, truncated)
    target = td_target(reward, next_value, terminated, gamma)
    for _ in range(min(n, len(reward)) - 1):
        target = td_target(reward, torch.where(goes_on, target.roll(-1, 0), next_value), terminated, gamma)
    return target


def n_step_window(reward: Tensor, stops: Tensor, gamma: Rate) -> tuple[Tensor, Tensor, Tensor]:
    """For one window of n steps, up to and including the first that `stops`, the parts of its n-step return.

    They are the discounted sum of rewards, the discount of the value after them, and the last step's position.
    """
    total, last = reward[0], torch.zeros_like(stops[0], dtype=torch.int64)
    discount, goes_on = gamma * torch.ones_like(stops[0], dtype=total.dtype), ~stops[0]
    for step in range(1, len(reward)):
        total = torch.where(goes_on, total + discount * reward[step], total)
        discount = torch.where(goes_on, discount * gamma, discount)
        last, goes_on = last + goes_on, goes_on & ~stops[step]
    return total, discount, last


def vtrace(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    log_ratio: Tensor,
    gamma: Rate,
    max_rho: Rate = 1.0,
    max_c: Rate = 1.0,
) -> tuple[Tensor, Tensor]:
    """Value targets and policy advantages of Espeholt et al. (2018), https://arxiv.org/abs/1802.01561, section 4.

    `log_ratio` is each action's log-probability under the learned policy, less that under the one that acted.
    """
    ratio, goes_on = log_ratio.exp(), _goes_on(terminated, truncated)
    rho, c = ratio.clamp(max=max_rho), ratio.clamp(max=max_c)
    error = rho * (td_target(reward, next_value, terminated, gamma) - value)
    target = value + discounted_sums(error, gamma * c * goes_on)
    next_target = torch.where(goes_on, target.roll(-1, 0), next_value)
    return target, rho * (td_target(reward, next_target, terminated, gamma) - value)


def _goes_on(terminated: Tensor, truncated: Tensor) -> Tensor:
    """Where the following step is given, and belongs to the same episode."""
    goes_on = ~(terminated | truncated)
    goes_on[-1] = False
    return goes_on
