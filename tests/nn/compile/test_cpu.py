"""Compiled code gives what torch gives. Each test compiles one program of many operations, to save time."""

import itertools
import random

import pytest
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.testing import assert_close

from rlrun.nn.compile.codegen import generate
from rlrun.nn.compile.programs import accelerate
from rlrun.nn.compile.tracing import Operation, trace

pytestmark = pytest.mark.usefixtures("compiler")

UNARY = "neg abs reciprocal sqrt rsqrt relu tanh sigmoid exp expm1 log log1p erf sin cos sign square"
BINARY = "add sub mul div minimum maximum eq ne lt le gt ge logical_and logical_or pow"
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 30.0, -30.0, torch.inf, -torch.inf, torch.nan]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def compare(compute, *tensors, calls=(), **tolerance):
    """Trace `compute` on zeros, and then run both forms on `tensors`. `calls` are the operations left to torch."""
    given = [torch.zeros_like(tensor).requires_grad_(tensor.requires_grad) for tensor in tensors]
    results = [torch.zeros_like(result) for result in compute(*given)]

    def function():
        for result, value in zip(results, compute(*given), strict=True):
            result.copy_(value.detach())

    stages = generate(trace(function), threads=1).stages
    assert {it.function.overloadpacket.__name__ for it in stages if isinstance(it, Operation)} == set(calls)
    program = accelerate("it", function, [*results, *given], torch.device("cpu"))
    for own, tensor in zip(given, tensors, strict=True):
        own.detach().copy_(tensor)
    program()
    assert_close(results, [value.detach() for value in compute(*tensors)], equal_nan=True, **tolerance)
    assert_close(given, list(tensors), equal_nan=True, **tolerance)


def test_element_wise_operations_on_special_values():
    def compute(x, y):
        return [
            *(getattr(torch, name)(x) for name in UNARY.split()),
            *(getattr(torch, name)(x, y) for name in BINARY.split()),
            *(torch.add(x, y, alpha=3), 2 - x, x**3, x**1.5, 2**x, x.clamp(-1, 2), x.clamp(min=y), x.clamp(max=0.5)),
            *(x.clamp(y, y + 1), torch.where(x > y, x, 7.0), x.masked_fill(y < 0, -torch.inf), F.softplus(x, 2, 5)),
            *(x.bool(), ~(x > 0) & (y > 0) | (x == y), x.logical_not(), x.double() * 0.1, torch.full_like(x, 0.25)),
        ]

    compare(compute, *torch.tensor(list(itertools.product(SPECIAL, repeat=2))).T.contiguous())


def test_types_are_promoted_as_in_torch():
    def compute(whole, byte, flag, x, scalar):
        return [
            *(whole / 2, whole * 0.5, whole // 3, whole % 3, whole + flag, whole > 0.5, whole == x, ~whole, whole & 6),
            *(byte + byte, byte / 255, byte + whole, flag + flag, flag * x, flag.sum(), flag.float().mean()),
            *(x * scalar, x > scalar, whole * scalar, x.long(), (whole * 2**40).double(), whole.abs(), whole.sum()),
        ]

    whole, x = torch.arange(-6, 6), torch.arange(12) / 10
    compare(compute, whole, (whole * 40).byte(), whole % 2 == 0, x, torch.tensor(0.1, dtype=torch.float64))
    compare(lambda x: [x.sum(dtype=torch.int64)], x, calls=["sum"])


@pytest.mark.parametrize("transposed", list(itertools.product((False, True), repeat=2)))
def test_products_of_every_shape_and_layout(transposed):
    shapes = [(1, 17, 64), (64, 64, 1), (64, 2, 64), (37, 40, 3), (50, 130, 44), (5, 9, 7), (2, 33, 70), (1, 300, 1)]

    def compute(*operands):
        return [a @ b for a, b in zip(operands[::2], operands[1::2], strict=True)]

    def matrix(rows, columns, is_transposed, *stack):
        return torch.randn(*stack, columns, rows).mT if is_transposed else torch.randn(*stack, rows, columns)

    operands = [
        matrix(*size, flag) for m, k, n in shapes for size, flag in zip([(m, k), (k, n)], transposed, strict=True)
    ]
    operands += [matrix(9, 5, transposed[0]), matrix(5, 20, transposed[1], 3)]
    compare(compute, *operands, atol=1e-4, rtol=1e-5)


def test_reductions_along_any_axes():
    def compute(x):
        sums = [x.sum(dim) for dim in (0, 1, -1, (0, 1), (1, 2), None)] + [x.mean(1, keepdim=True), x[:, ::2].sum(1)]
        spreads = [x.std(), x.var(1, correction=0), x.std(-1, keepdim=True), x.norm(), x.norm(dim=1), x.mT.sum(1)]
        extremes = [x.amax(0), x.amin((0, 1)), x.argmax(1), x[0].argmax(0, keepdim=True), x[:, :2, :2].mT.argmax()]
        return [*sums, *spreads, *extremes, x.softmax(1), x.log_softmax(-1), x[0, 0, 0].sum(), x.double().sum(1)]

    x = torch.randn(3, 7, 40).round(decimals=1)  # with ties
    for x[1, 2, 3] in (0, torch.nan):
        compare(compute, x, calls=["_log_softmax"], atol=1e-4, rtol=1e-5)  # its axis is too long to unroll


def test_gradients_of_layers_and_slices():
    def compute(x, weight, bias):
        y = F.linear(x, weight, bias)
        parts = [y.relu()[:, 1:4], y.tanh()[:, -2:], y.sigmoid()[:, 0, None], F.softplus(y), y.softmax(1)]
        loss = (torch.cat([*parts, y.log_softmax(0)], 1) ** 2).mean() + torch.stack([y[0], y[-1]], 1).std()
        return [loss, *torch.autograd.grad(loss, [x, weight, bias])]

    tensors = [torch.randn(*shape, requires_grad=True) for shape in [(10, 6), (5, 6), (5,)]]
    compare(compute, *tensors, atol=1e-5, rtol=1e-5)


def test_writes_in_place_keep_their_order():
    def compute(x, y):
        before, column = x * 2, x[:, 1].clone()
        x[:, 1] += y
        x[1:] = x[:-1].clone()
        x.T[0].lerp_(y, 0.75)
        y.copy_(x.sum(1)).mul_(column)
        constant = torch.tensor([1.0, 2.0]).add_(y[:2]) + torch.arange(2).add_(1)
        torch._foreach_mul_([x, y], 3)
        return [before + x, (x @ x).copy_(before) + 1, column, constant, y - y.flip(0), x.sort(0).values.add_(1)]

    compare(compute, torch.randn(6, 6), torch.randn(6), calls=["flip", "sort", "_foreach_mul_"])


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_of_views_and_writes(seed):
    def compute(*given):
        rng, pool = random.Random(seed), list(given)

        def part():
            x, start = rng.choice(pool), rng.randrange(3)
            return rng.choice([x, x.T])[start : start + 4, rng.choice([slice(4), slice(2, 6), slice(1, 5)])]

        for _ in range(80):
            a, b = part(), part()
            value = rng.choice([a + b, a.tanh() * b[:1], a @ b / 4, a - b.mean(0), a.maximum(b.sum() / 16), b.clone()])
            if rng.random() < 0.5:
                rng.choice([Tensor.copy_, Tensor.sub_])(part(), value.clamp(-2, 2))
            else:
                pool.append(torch.cat([torch.cat([value, a[:2]]), rng.choice(pool)[:, :2]], 1))
        return pool

    compare(compute, *(torch.randn(6, 6) for _ in range(3)), calls=["sum"], atol=1e-4, rtol=1e-4)


def test_an_index_out_of_range_is_refused():
    table, index, out = torch.arange(6.0).view(3, 2), torch.tensor([2, 0]), torch.zeros(2, 2)
    program = accelerate("it", lambda: out.copy_(table.index_select(0, index)), [out], out.device)
    program()
    assert out.tolist() == [[4, 5], [0, 1]]
    for index[1] in (3, -1):
        with pytest.raises(IndexError):
            program()


def test_the_fast_tanh_is_tanh():
    x = torch.cat([torch.linspace(-12, 12, 100_001), torch.tensor([1e-20, 1e30, -torch.inf, torch.nan])])
    y = torch.zeros_like(x)
    accelerate("it", lambda: y.copy_(x.tanh()), [y], x.device)()
    assert_close(y.double(), x.double().tanh(), atol=0, rtol=5e-7, equal_nan=True)
    assert y.nan_to_num().abs().max() <= 1
