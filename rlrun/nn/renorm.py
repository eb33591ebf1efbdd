"""Batch renormalisation: Ioffe (2017), https://arxiv.org/abs/1702.03275."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.01
_EPS = 1e-3
_MAX_SCALE, _MAX_SHIFT = 3.0, 5.0


class BatchRenorm(nn.Module):
    """[rows, size], or with `ensemble_size` that many layers at once. For `warmup` batches it is plain batch norm."""

    def __init__(self, size: int, warmup: int, ensemble_size: int | None = None) -> None:
        super().__init__()
        shape = (1, size) if ensemble_size is None else (ensemble_size, 1, size)
        self.warmup = warmup
        self.gain, self.bias = nn.Parameter(torch.ones(shape)), nn.Parameter(torch.zeros(shape))
        self.mean, self.variance = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.ones(shape))
        self.batches = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def forward(self, x: Tensor, batch_statistics: bool) -> Tensor:
        """With `batch_statistics` it normalises by those, and moves the running ones towards them."""
        running_scale = (self.variance + _EPS).rsqrt()
        if not batch_statistics:
            return (x - self.mean) * running_scale * self.gain + self.bias
        mean = x.mean(-2, keepdim=True)
        variance = (x - mean).square().mean(-2, keepdim=True)
        scale = (variance + _EPS).rsqrt()
        with torch.no_grad():
            warm = self.batches >= self.warmup
            r = torch.where(warm, (running_scale / scale).clamp(1 / _MAX_SCALE, _MAX_SCALE), 1.0)
            d = torch.where(warm, ((mean - self.mean) * running_scale).clamp(-_MAX_SHIFT, _MAX_SHIFT), 0.0)
            self.mean.add_(_MOMENTUM * (mean - self.mean))
            self.variance.add_(_MOMENTUM * (variance - self.variance))
            self.batches.add_(1)
        return ((x - mean) * scale * r + d) * self.gain + self.bias
