"""Cheaper forms of a few operations, put in their place when a function is traced for the CPU compiler."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

_FEW_ROWS = 8
_FEW_COLUMNS = 32
_FEW_PRODUCTS = 128 * 128

# tanh(x) = x P(x^2) / Q(x^2): a minimax fit of the relative error over |x| <= 8, highest power first.
_TANH_LIMIT = 8.0
_TANH_P = (1.52924275e-08, 2.19391012e-05, 0.00357431195, 0.134467942, 1.0)
_TANH_Q = (8.54768104e-07, 0.000341571635, 0.0261747986, 0.467801235, 1.0)


def _matmul(a: Tensor, b: Tensor) -> Any:
    rows, inner, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    # The thinnest products become sums, which fuse with their neighbours and end before BLAS would have begun.
    if inner <= 2:
        terms = [a[..., k, None] * b[..., None, k, :] for k in range(inner)]
        return sum(terms[1:], terms[0])
    if columns == 1 or (rows < _FEW_ROWS and rows * inner * columns <= _FEW_PRODUCTS):
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2)
    if columns < min(rows, _FEW_COLUMNS):  # BLAS is two to four times as fast when the result is wide
        return (b.mT @ a.mT).mT
    return NotImplemented


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    value = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value


def _tanh(x: Tensor) -> Any:
    """Within 4e-7 of the library's tanh, which takes longer than the matrix products around it."""
    if x.dtype != torch.float32:
        return NotImplemented
    x = x.clamp(-_TANH_LIMIT, _TANH_LIMIT)
    square = x * x
    return x * _polynomial(_TANH_P, square) / _polynomial(_TANH_Q, square)


REWRITES: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _matmul,
    aten.bmm.default: _matmul,
    aten.tanh.default: _tanh,
}
