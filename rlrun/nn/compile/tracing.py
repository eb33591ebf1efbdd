"""Record the operations of one real call of a function, as reads and writes of plain memory.

A tensor is recorded as a strided view of a buffer. So reshaping, slicing and transposing leave no operation behind, and
an in-place operation is one whose output is a view of an older buffer.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__index__"}
_CONSTANTS = (aten.lift_fresh, aten.arange)  # the first is `torch.tensor([...])`


class NotCompilableError(Exception):
    """The function does something that a compiled copy would not repeat."""


@dataclass(frozen=True)
class View:
    """Strides and the offset count elements."""

    buffer: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def along(self, axes: list[int]) -> "View":
        """With only these axes, in this order."""
        return replace(self, shape=tuple(self.shape[it] for it in axes), strides=tuple(self.strides[it] for it in axes))

    def sliced(self, axis: int, start: int, length: int = 1) -> "View":
        shape = list(self.shape)
        shape[axis] = length
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def unsqueezed(self, axis: int) -> "View":
        shape, strides, axis = self.shape, self.strides, axis % (len(self.shape) + 1)
        return replace(self, shape=(*shape[:axis], 1, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:]))

    def expanded(self, shape: tuple[int, ...]) -> "View":
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))

    def overlaps(self, other: "View") -> bool:
        """Whether the two may share a byte."""
        return self.buffer == other.buffer and self._start < other._end and other._start < self._end

    @property
    def _start(self) -> int:
        return self.offset * self.dtype.itemsize

    @property
    def _end(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self._start + (last + 1) * self.dtype.itemsize


@dataclass(frozen=True)
class Operation:
    function: Any  # an ATen operator
    args: tuple[Any, ...]  # with a `View` for each tensor
    kwargs: dict[str, Any]
    results: tuple[View, ...]

    @property
    def arguments(self) -> dict[str, Any]:
        """All of them by name, with the defaults."""
        declared = self.function._schema.arguments
        given = dict(zip((it.name for it in declared), self.args, strict=False)) | self.kwargs
        return {it.name: given.get(it.name, it.default_value) for it in declared}

    @property
    def changed(self) -> list[View]:
        """The arguments that it writes to."""
        names = [it.name for it in self.function._schema.arguments if it.alias_info and it.alias_info.is_write]
        return list(leaves([self.arguments[name] for name in names], View))


@dataclass(frozen=True)
class Trace:
    """No tensor's values are in the operations: constants too are inputs."""

    operations: list[Operation]
    sizes: list[int]  # of each buffer, in bytes
    inputs: dict[int, UntypedStorage]  # the buffers that exist before the call, and outlive it


def leaves(value: Any, kind: type) -> Iterator[Any]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from leaves(part, kind)


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """`value`, with `change` applied to each of its `leaves`."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {name: mapped(part, kind, change) for name, part in value.items()}
    return [mapped(part, kind, change) for part in value] if isinstance(value, list | tuple) else value


class _PythonCalls(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) in _READS:
            raise NotCompilableError(f"it reads a tensor into Python ({name})")
        if name == "matmul" and [it.ndim for it in args] == [2, 3]:  # an ensemble's first layer
            args = (args[0].expand(len(args[1]), -1, -1), args[1])  # torch would make one product, and transpose it
        return func(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.trace = Trace([], [], {})
        self._buffers: dict[int, int] = {}  # by address
        self._kept: list[UntypedStorage] = []  # so that no address is used twice

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        _refuse(func, args)
        if func.overloadpacket in _CONSTANTS and not func._schema.is_mutable:
            # The function gets a copy, which it may change.
            return self.__torch_dispatch__(aten.clone.default, types, (func(*args, **kwargs),))
        views, named = mapped((args, kwargs), Tensor, lambda it: self._view(it, is_input=True))
        returned, known = func(*args, **kwargs), len(self._kept)
        results = tuple(map(self._view, leaves(returned, Tensor)))
        if len(self._kept) > known or (func._schema.is_mutable and torch.Tag.inplace_view not in func.tags):
            self.trace.operations.append(Operation(func, tuple(views), named, results))
        return returned

    def _view(self, tensor: Tensor, is_input: bool = False) -> View:
        if tensor.layout != torch.strided or tensor.is_complex() or tensor._is_zerotensor():
            raise NotCompilableError("it uses a sparse, complex or symbolic tensor")
        storage = tensor.untyped_storage()
        if (buffer := self._buffers.setdefault(storage.data_ptr(), len(self._kept))) == len(self._kept):
            self._kept.append(storage)
            self.trace.sizes.append(storage.nbytes())
            if is_input:
                self.trace.inputs[buffer] = storage
        return View(buffer, tensor.dtype, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def _refuse(func: Any, args: Any) -> None:
    if torch.Tag.nondeterministic_seeded in func.tags:
        raise NotCompilableError(f"it draws random numbers itself ({func}) instead of reading 'noise'")
    if torch.Tag.data_dependent_output in func.tags:
        raise NotCompilableError(f"it reads a tensor into Python ({func})")
    by_numbers = func is aten.index.Tensor and all(it.dtype != torch.bool for it in leaves(args[1], Tensor))
    if torch.Tag.dynamic_output_shape in func.tags and not by_numbers:
        raise NotCompilableError(f"the shape of a result depends on values ({func})")
    if func.overloadpacket in (aten.set_, aten.resize_):
        raise NotCompilableError(f"it gives a tensor other memory ({func})")


def trace(function: Callable[[], object]) -> Trace:
    """Record one real call of `function`, which works in place on tensors that it already holds."""
    with _PythonCalls(), _Recorder() as recorder:
        function()
    traced: Trace = recorder.trace
    spans = sorted((it.data_ptr(), it.data_ptr() + it.nbytes()) for it in traced.inputs.values())
    if any(later < end for (_, end), (later, _) in itertools.pairwise(spans)):
        raise NotCompilableError("it holds two tensors that share a NumPy array")
    return traced
