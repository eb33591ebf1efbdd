"""Parts of losses, as pure functions. Rows are the last axis."""

import torch
from tensordict import TensorDict
from torch import Tensor


def weighted_mean(batch: TensorDict, losses: Tensor) -> Tensor:
    """[..., rows] to [...], with any importance weights of Schaul et al. (2016), https://arxiv.org/abs/1511.05952."""
    weight = batch.get("weight", None)
    return (losses if weight is None else losses * weight).mean(-1)


def standardize(advantage: Tensor) -> Tensor:
    """[rows], with a mean of 0 and a standard deviation of 1. A single row is left as it is."""
    return (advantage - advantage.mean()) / (advantage.std() + 1e-8) if len(advantage) > 1 else advantage


def standardize_columns(advantage: Tensor, counts: Tensor) -> Tensor:
    """The same for each column of [rows, agents], over the rows where `counts` is true."""
    weight = counts.float()
    rows = weight.sum(0)
    centred = advantage - (advantage * weight).sum(0) / rows.clamp(min=1)
    std = ((centred.square() * weight).sum(0) / (rows - 1).clamp(min=1)).sqrt()
    return torch.where(counts & (rows > 1), centred / (std + 1e-8), advantage)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: Tensor) -> tuple[Tensor, Tensor]:
    """PPO's objective for each element, and the clipped ratio: equation 7 of https://arxiv.org/abs/1707.06347."""
    clipped = ratio.detach().clamp(1 - clip, 1 + clip)  # where it is the smaller term, it is constant
    return torch.where(clipped * advantage < ratio * advantage, clipped, ratio) * advantage, clipped


def huber_loss(error: Tensor, delta: Tensor) -> Tensor:
    """Huber (1964), for each element: quadratic up to `delta`, so that its gradient is the clipped error."""
    clipped = error.detach().clamp(-delta, delta)
    return clipped * (error - clipped / 2)


def quantile_huber_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Dabney et al. (2018), https://arxiv.org/abs/1710.10044, with kappa 1, for each pair of quantile and target.

    [..., quantiles, rows] and [targets, rows] to [..., quantiles, targets, rows].
    """
    error, count = targets - quantiles.unsqueeze(-2), quantiles.shape[-2]
    levels = (torch.arange(count, device=error.device)[:, None, None] + 0.5) / count
    clipped = error.detach().clamp(-1, 1)
    return torch.where(clipped < 0, 1 - levels, levels) * clipped * (error - clipped / 2)
