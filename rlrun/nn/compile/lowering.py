"""Rewrite a trace as three kinds of step: element-wise maps, matrix products, and calls back into torch.

Only the cheap, frequent operations are rewritten, for which a call into torch costs more than the work. Any other one
stays a call, so an operation that is missing here costs a few microseconds, and nothing else.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from rlrun.nn.compile.tracing import Operation, Trace, View, leaves

C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.uint8: "uint8_t",
    torch.bool: "bool",
}

# C++ expressions of an operator's arguments. An in-place operator shares its entry.
_ARITHMETIC = {
    **dict.fromkeys(("clone", "_to_copy"), "{self}"),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "0"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "1"),
    **dict.fromkeys(("full", "full_like", "new_full"), "{fill_value}"),
    **dict.fromkeys(("sign", "sgn"), "({self} > 0) - ({self} < 0)"),
    "copy": "{src}",
    "fill": "{value}",
    "scalar_tensor": "{s}",
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "div": "{self} / {other}",
    "neg": "-{self}",
    "abs": "std::abs({self})",
    "reciprocal": "1 / {self}",
    "sqrt": "std::sqrt({self})",
    "rsqrt": "1 / std::sqrt({self})",
    "lerp": "lerp({self}, {end}, {weight})",
    "minimum": "minimum({self}, {other})",
    "maximum": "maximum({self}, {other})",
    "clamp": "minimum(maximum({self}, {min}), {max})",
    "clamp_min": "maximum({self}, {min})",
    "clamp_max": "minimum({self}, {max})",
    "relu": "{self} < 0 ? 0 : {self}",
    "threshold_backward": "{self} <= {threshold} ? 0 : {grad_output}",
    "tanh": "fast_tanh({self})",
    "tanh_backward": "{grad_output} * (1 - {output} * {output})",
    "sigmoid_backward": "{grad_output} * {output} * (1 - {output})",
    "where": "{condition} ? {self} : {other}",
    "masked_fill": "{mask} ? {value} : {self}",
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
    "logical_not": "!{self}",
    "logical_and": "bool({self}) & bool({other})",
    "logical_or": "bool({self}) | bool({other})",
    "bitwise_and": "{self} & {other}",
    "bitwise_or": "{self} | {other}",
    "bitwise_not": "complement({self})",
}
_TRANSCENDENTAL = {
    **{name: f"std::{name}({{self}})" for name in ("exp", "expm1", "log", "log1p", "erf", "sin", "cos")},
    "sigmoid": "1 / (1 + std::exp(-{self}))",
    "softplus": "{self} * {beta} > {threshold} ? {self} : std::log1p(std::exp({self} * {beta})) / {beta}",
    "softplus_backward": "{grad_output} / ({self} * {beta} > {threshold} ? 1 : 1 + std::exp(-{self} * {beta}))",
}
_POWERS = {1: "{self}", 2: "{self} * {self}", 3: "{self} * {self} * {self}"}
_WHOLE_DIVISIONS = {
    "remainder": "({self} % {other} + {other}) % {other}",
    "floor_divide": "{self} / {other} - ({self} % {other} < 0)",
}

_FEW_CALLS = 2048  # of the C library's scalar functions. Beyond that, torch's vectorised ones repay the call
_FEW_TERMS = 4  # a sum of so few becomes a map, and fuses with its neighbours
_UNROLLED_TERMS = 32
_CACHED_ELEMENTS = 2**18  # BLAS blocks larger operands for the caches, which `kernels.h` does not
_LONGEST_INNER = 2**13  # `kernels.h` packs this many rows on the stack
_WORK_FOR_THREADS = 2**22  # multiply-adds


@dataclass(frozen=True)
class Map:
    """`out = expression.format(*inputs)` for each element. All have the same shape."""

    out: View
    expression: str
    inputs: tuple[View, ...]


@dataclass(frozen=True)
class Gather:
    """`out = table[index]`, along the first axis."""

    out: View
    table: View
    index: View


@dataclass(frozen=True)
class Matmul:
    """`out = a @ b`, each with one batch axis."""

    out: View
    a: View
    b: View


Step = Map | Gather | Matmul | Operation


class _LeftToTorchError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _LeftToTorchError


def _literal(number: float) -> str:
    if isinstance(number, float):
        return repr(number).replace("inf", "INFINITY").replace("nan", "NAN")
    return str(int(number))


def _common_type(out: View, operands: Sequence[Any]) -> torch.dtype:
    """What torch computes in: within a kind of number, tensors with axes outrank the other operands."""
    ranked = sorted(operands, key=lambda it: (not isinstance(it, View), isinstance(it, View) and not it.shape))
    stand_ins = [torch.empty([0] * bool(it.shape), dtype=it.dtype) if isinstance(it, View) else it for it in ranked]
    types = [torch.result_type(stand_ins[0], other) for other in stand_ins] if isinstance(ranked[0], View) else []
    return functools.reduce(torch.promote_types, types, out.dtype)


def _merged(view: View, axes: list[int]) -> tuple[int, int]:
    """The size and stride of these axes as one."""
    kept = view.along([axis for axis in axes if view.shape[axis] != 1])
    spans = [size * stride for size, stride in zip(kept.shape, kept.strides, strict=True)]
    _require(list(kept.strides[:-1]) == spans[1:])
    return kept.size, kept.strides[-1] if kept.strides else 0


def _regrouped(view: View, *groups: list[int]) -> View:
    shape, strides = zip(*(_merged(view, axes) for axes in groups), strict=True)
    return replace(view, shape=shape, strides=strides)


class _Lowering:
    def __init__(self, sizes: Sequence[int], threads: int) -> None:
        self.sizes, self.threads = list(sizes), threads
        self.steps: list[Step] = []

    def add(self, operation: Operation) -> None:
        name, arguments = operation.function.overloadpacket.__name__.removesuffix("_"), operation.arguments
        done, views = len(self.steps), list(leaves((arguments, operation.results), View))
        try:
            _require(operation.function.namespace == "aten" and len(operation.results) == 1)
            _require(all(view.dtype in C_TYPES and view.size for view in views))
            (out,) = operation.results
            if rule := _RULES.get(name):
                rule(self, out, arguments)
            else:
                self.map(out, _expression(name, out, arguments), **arguments)
        except _LeftToTorchError:
            self.steps[done:] = [operation]

    def temporary(self, shape: Sequence[int], dtype: torch.dtype) -> View:
        self.sizes.append(math.prod(shape) * dtype.itemsize)
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(len(self.sizes) - 1, dtype, tuple(shape), strides)

    def map(self, out: View, expression: str, /, **arguments: Any) -> View:
        """`expression` names some of `arguments`, which are views or numbers."""
        operands = {name: value for name, value in arguments.items() if f"{{{name}}}" in expression}
        _require(all(isinstance(value, View | int | float) for value in operands.values()))
        ctype = C_TYPES[_common_type(out, list(operands.values())) if operands else out.dtype]
        inputs = [value for value in operands.values() if isinstance(value, View)]
        texts = {
            name: f"{ctype}({{{inputs.index(value)}}})" if isinstance(value, View) else f"{ctype}({_literal(value)})"
            for name, value in operands.items()
        }
        self.steps.append(Map(out, expression.format(**texts), tuple(it.expanded(out.shape) for it in inputs)))
        return out

    def computed(self, like: View, expression: str, /, **arguments: Any) -> View:
        return self.map(self.temporary(like.shape, like.dtype), expression, **arguments)

    def matmul(self, out: View, a: View, b: View) -> None:
        _require({out.dtype, a.dtype, b.dtype} == {torch.float32})
        if len(out.shape) == 2:
            out, a, b = (it.unsqueezed(0) for it in (out, a, b))
        rows, inner, columns = *a.shape[1:], b.shape[2]
        if inner <= 2:
            operands = {f"a{k}": a.sliced(2, k) for k in range(inner)} | {f"b{k}": b.sliced(1, k) for k in range(inner)}
            self.map(out, " + ".join(f"{{a{k}}} * {{b{k}}}" for k in range(inner)), **operands)
            return
        is_dot = columns == 1 and a.strides[2] == 1 and b.strides[1] <= 1
        _require(is_dot or (inner <= _LONGEST_INNER and inner * max(rows, columns) <= _CACHED_ELEMENTS))
        _require(self.threads == 1 or out.size * inner < _WORK_FOR_THREADS)
        self.steps.append(Matmul(out, a, b))

    def affine(self, out: View, bias: View, a: View, b: View, arguments: dict[str, Any]) -> None:
        _require(arguments["alpha"] == arguments["beta"] == 1)
        self.matmul(product := self.temporary(out.shape, out.dtype), a, b)
        self.map(out, "{product} + {bias}", product=product, bias=bias)

    def reduce(self, function: str, x: View, dim: int | Sequence[int] | None, dtype: torch.dtype) -> View:
        """`function` is "sum", or names one in `kernels.h`. The reduced axes are kept."""
        _require(function != "sum" or torch.can_cast(x.dtype, dtype))  # torch casts each term, not the sum
        everything = list(range(len(x.shape)))
        chosen = [dim] if isinstance(dim, int) else dim or everything
        axes = sorted(axis % len(x.shape) for axis in chosen) if x.shape else []
        out = self.temporary([1 if axis in axes else size for axis, size in enumerate(x.shape)], dtype)
        terms = x.size // out.size
        if function == "sum" and terms > _FEW_TERMS and x.dtype == dtype == torch.float32:
            return self._long_sum(out, x, axes)
        _require(terms <= _UNROLLED_TERMS)
        parts = {}
        for number, place in enumerate(itertools.product(*(range(x.shape[axis]) for axis in axes))):
            offset = x.offset + sum(at * x.strides[axis] for at, axis in zip(place, axes, strict=True))
            parts[f"x{number}"] = replace(x, shape=out.shape, offset=offset)
        return self.map(out, f"{function}({', '.join(f'{{{name}}}' for name in parts)})", **parts)

    def _long_sum(self, out: View, x: View, axes: list[int]) -> View:
        """A product with a vector of ones."""
        before = list(range(axes[0]))
        after = [axis for axis in range(axes[0], len(x.shape)) if axis not in axes]
        one = self.map(self.temporary([], x.dtype), "1")
        table, sums = _regrouped(x, before, axes, after), _regrouped(out, before, axes, after)
        if table.shape[2] == 1:
            self.matmul(sums.along([2, 0, 1]), table.along([2, 0, 1]), one.expanded((1, table.shape[1], 1)))
        else:
            self.matmul(sums, one.expanded((table.shape[0], 1, table.shape[1])), table)
        return out

    def sum(self, x: View, dim: int | Sequence[int] | None) -> View:
        return self.reduce("sum", x, dim, x.dtype)


def _expression(name: str, out: View, arguments: dict[str, Any]) -> str:
    _require(arguments.get("rounding_mode") is None)
    if name == "pow" and out.dtype.is_floating_point and arguments["exponent"] in _POWERS:
        return _POWERS[arguments["exponent"]]
    if name == "pow":
        _require(out.dtype.is_floating_point and out.size <= _FEW_CALLS)
        return "std::pow({self}, {exponent})"
    if name == "clamp" and None in (arguments["min"], arguments["max"]):
        name = "clamp_min" if arguments["max"] is None else "clamp_max"
    if name in _WHOLE_DIVISIONS:
        _require(out.dtype == torch.int64 and isinstance(arguments["other"], int) and 0 < arguments["other"] < 2**62)
        return _WHOLE_DIVISIONS[name]
    _require(name in _ARITHMETIC or (name in _TRANSCENDENTAL and out.size <= _FEW_CALLS))
    return _ARITHMETIC.get(name) or _TRANSCENDENTAL[name]


# Each rule gets the output, and the operator's arguments by name.
Rule = Callable[[_Lowering, View, dict[str, Any]], object]


def _like(out: View, reduced: View) -> View:
    """`reduced`, with or without its axes of size 1, as `out` is."""
    strides = iter(stride for size, stride in zip(reduced.shape, reduced.strides, strict=True) if size != 1)
    return replace(reduced, shape=out.shape, strides=tuple(0 if size == 1 else next(strides) for size in out.shape))


def _reduction(function: str, expression: str = "{x}") -> Rule:
    def rule(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
        reduced = to.reduce(function, arguments["self"], arguments.get("dim"), out.dtype)
        to.map(out, expression, x=_like(out, reduced), count=arguments["self"].size // out.size)

    return rule


def _norm(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
    x = arguments["self"]
    _require(arguments["ord"] == 2 and x.dtype == out.dtype)
    squares = to.sum(to.computed(x, "{x} * {x}", x=x), arguments["dim"])
    to.map(out, "std::sqrt({x})", x=_like(out, squares))


def _spread(expression: str) -> Rule:
    def rule(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
        x, dim, correction = arguments["self"], arguments.get("dim"), arguments.get("correction")
        count = x.size // out.size
        freedom = count - (1 if correction is None else correction)
        _require(freedom > 0 and "correction" in arguments)
        errors = to.computed(x, "{x} - {total} / {count}", x=x, total=to.sum(x, dim), count=count)
        squares = to.sum(to.computed(x, "{x} * {x}", x=errors), dim)
        to.map(out, expression, squares=_like(out, squares), freedom=freedom)

    return rule


def _softmax(expression: str) -> Rule:
    def rule(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
        x, dim = arguments["self"], arguments["dim"]
        _require(x.size <= _FEW_CALLS)
        shifted = to.computed(x, "{x} - {top}", x=x, top=to.reduce("maximum", x, dim, x.dtype))
        total = to.sum(powers := to.computed(x, "std::exp({x})", x=shifted), dim)
        log_total = to.computed(total, "std::log({x})", x=total)
        to.map(out, expression, shifted=shifted, powers=powers, total=total, log_total=log_total)

    return rule


def _log_softmax_backward(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
    _require(out.size <= _FEW_CALLS)
    total = to.sum(arguments["grad_output"], arguments["dim"])
    to.map(out, "{grad_output} - std::exp({output}) * {total}", total=total, **arguments)


def _softmax_backward(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
    total = to.sum(to.computed(out, "{grad_output} * {output}", **arguments), arguments["dim"])
    to.map(out, "{output} * ({grad_output} - {total})", total=total, **arguments)


def _concatenate(to: _Lowering, out: View, parts: Sequence[View], axis: int) -> None:
    starts = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    for part, start in zip(parts, starts, strict=False):
        to.map(out.sliced(axis, start, part.shape[axis]), "{x}", x=part)


def _scatter_slice(to: _Lowering, out: View, part: View, axis: int, start: int) -> None:
    """Zeros, but for `part`."""
    to.map(out, "0")
    to.map(out.sliced(axis, slice(start, None).indices(out.shape[axis])[0], part.shape[axis]), "{x}", x=part)


def _slice_backward(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
    _require(arguments["step"] == 1)
    _scatter_slice(to, out, arguments["grad_output"], arguments["dim"], arguments["start"])


def _index_select(to: _Lowering, out: View, arguments: dict[str, Any]) -> None:
    table, index = arguments["self"], arguments["index"]
    _require(table.shape and arguments["dim"] == 0 and len(index.shape) == 1 and index.dtype == torch.int64)
    to.steps.append(Gather(out, table, index))


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"), lambda *_: None),
    "mm": lambda to, out, it: to.matmul(out, it["self"], it["mat2"]),
    "bmm": lambda to, out, it: to.matmul(out, it["self"], it["mat2"]),
    "addmm": lambda to, out, it: to.affine(out, it["self"], it["mat1"], it["mat2"], it),
    "baddbmm": lambda to, out, it: to.affine(out, it["self"], it["batch1"], it["batch2"], it),
    "sum": _reduction("sum"),
    "mean": _reduction("sum", "{x} / {count}"),
    "amax": _reduction("maximum"),
    "amin": _reduction("minimum"),
    "argmax": _reduction("argmax"),
    "linalg_vector_norm": _norm,
    "std": _spread("std::sqrt({squares} / {freedom})"),
    "var": _spread("{squares} / {freedom}"),
    "_softmax": _softmax("{powers} / {total}"),
    "_log_softmax": _softmax("{shifted} - {log_total}"),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "cat": lambda to, out, it: _concatenate(to, out, it["tensors"], it["dim"]),
    "stack": lambda to, out, it: _concatenate(to, out, [x.unsqueezed(it["dim"]) for x in it["tensors"]], it["dim"]),
    "select_backward": lambda to, out, it: _scatter_slice(
        to, out, it["grad_output"].unsqueezed(it["dim"]), it["dim"], it["index"]
    ),
    "slice_backward": _slice_backward,
    "index_select": _index_select,
}


def lower(traced: Trace, threads: int) -> tuple[list[Step], list[int]]:
    """The steps, and the sizes of the trace's buffers and of those that the steps add."""
    lowering = _Lowering(traced.sizes, threads)
    for operation in traced.operations:
        lowering.add(operation)
    return lowering.steps, lowering.sizes
