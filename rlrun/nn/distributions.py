"""Action distributions. They sample from noise that they are given, so they hold no generator and can be traced."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_MAX_SQUASHED = 0.999
_ILLEGAL = -1e30  # not infinite, since an entropy multiplies it by 0


def pick(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]` for each row. Unlike `gather`, its gradient needs no scatter."""
    chosen = index.unsqueeze(-1) == torch.arange(values.shape[-1], device=values.device)
    return torch.where(chosen, values, 0.0).sum(-1)


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    """Logits or Q-values, of which those of illegal actions can win no maximum and have no share in a softmax."""
    return values if mask is None else torch.where(mask, values, _ILLEGAL)


def epsilon_greedy(q: Tensor, noise: Tensor, epsilon: Tensor, mask: Tensor | None) -> Tensor:
    """`noise` is [..., 2] and uniform: whether to explore, and with which of the legal actions."""
    whether, which = noise.unbind(-1)
    if mask is None:
        return torch.where(whether < epsilon, (which * q.shape[-1]).long(), q.argmax(-1))
    so_far = mask.cumsum(-1)
    uniform = (so_far <= (which * so_far[..., -1]).unsqueeze(-1)).sum(-1)
    return torch.where(whether < epsilon, uniform, masked(q, mask).argmax(-1))


class Categorical:
    def __init__(self, logits: Tensor, mask: Tensor | None = None) -> None:
        self.logits = masked(logits, mask)

    def sample(self, gumbel: Tensor) -> Tensor:
        return (self.logits + gumbel).argmax(-1)

    def mode(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(self.logits.log_softmax(-1), action)

    def entropy(self) -> Tensor:
        log_probs = self.logits.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum(-1)


class Gaussian:
    """Independent over the last axis. With `used`, its other entries are padding, and count for nothing."""

    def __init__(self, mean: Tensor, log_std: Tensor, used: Tensor | None = None) -> None:
        self.mean, self.log_std, self.used = mean, log_std, used

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * normal

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        return _normal_log_prob((action - self.mean) * (-self.log_std).exp(), self.log_std, self.used)

    def entropy(self) -> Tensor:
        return _total(self.log_std + 0.5 + _HALF_LOG_2PI, self.used)


def squashed_sample(mean: Tensor, log_std: Tensor, normal: Tensor, used: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The tanh of a Gaussian sample, and its log-density."""
    raw = mean + log_std.exp() * normal
    log_slope = _log_slope(raw)
    return raw.tanh(), _normal_log_prob(normal, log_std, used) - _total(log_slope, used)


def squashed_log_prob(mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    """The log-density of a given action, which is first moved off any bound, where it would have none."""
    inside = action.clamp(-_MAX_SQUASHED, _MAX_SQUASHED)
    raw = (inside.log1p() - (-inside).log1p()) / 2
    return Gaussian(mean, log_std).log_prob(raw) - _log_slope(raw).sum(-1)


def _log_slope(raw: Tensor) -> Tensor:
    """log(1 - tanh(raw)^2), finite where tanh rounds to 1."""
    return 2 * (math.log(2) - raw - softplus(-2 * raw))


def _total(terms: Tensor, used: Tensor | None) -> Tensor:
    return (terms if used is None else terms * used).sum(-1)


def _normal_log_prob(standardised: Tensor, log_std: Tensor, used: Tensor | None) -> Tensor:
    return _total(-0.5 * standardised.square() - log_std - _HALF_LOG_2PI, used)
