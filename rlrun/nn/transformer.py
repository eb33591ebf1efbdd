"""A causal transformer with its layer norms before each part, as in GPT-2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.nn.networks import MLP


def sinusoids(position: Tensor, width: int) -> Tensor:
    """[..., width]: the positional encoding of Vaswani et al. (2017), https://arxiv.org/abs/1706.03762."""
    angles = position[..., None] * 1e4 ** (-torch.arange(0, width, 2, device=position.device) / width)
    return torch.cat([angles.sin(), angles.cos()], -1)


class Block(nn.Module):
    def __init__(self, width: int, inner: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        # A key's bias has no gradient but rounding errors, which Adam would blow up into steps.
        self.project, self.merge = nn.Linear(width, 3 * width, bias=False), MLP(width, (), width)
        self.mlp = MLP(width, (inner,), width)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        parts = self.project(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)  # each [rows, heads, tokens, size]
        scores = query @ key.transpose(-1, -2) * query.shape[-1] ** -0.5
        attended = torch.where(visible, scores, -1e9).softmax(-1) @ value
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    """[rows, tokens, width] to the same. A token sees itself, and those before it that `mask` marks as real."""

    def __init__(self, width: int, inner_widths: Sequence[int], heads: int) -> None:
        super().__init__()
        self.first_norm, self.last_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, inner, heads) for inner in inner_widths)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        visible = (position[:, None] == position) | ((position[:, None] > position) & mask[:, None, None, :])
        x = self.first_norm(x)
        for block in self.blocks:
            x = block(x, visible)
        return self.last_norm(x)
