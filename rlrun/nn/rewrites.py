"""Cheaper forms of a few operations, put in their place when a function is traced for the CPU compiler."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

THIN = 8  # a vector register's floats


def _matmul(a: Tensor, b: Tensor) -> Any:
    """A thin product as a sum, which the compiler fuses with its neighbours. BLAS takes longer to start."""
    rows, inner, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    if rows < THIN or columns <= 2:
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2)
    if inner <= 2:
        terms = [a[..., k, None] * b[..., None, k, :] for k in range(inner)]
        return sum(terms[1:], terms[0])
    return NotImplemented


def _tanh(x: Tensor) -> Any:
    """Within 2e-7 of the library's tanh, which takes longer than the matrix products around it."""
    return 1 - 2 / ((2 * x).exp() + 1) if x.dtype == torch.float32 else NotImplemented


REWRITES: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _matmul,
    aten.bmm.default: _matmul,
    aten.tanh.default: _tanh,
}
