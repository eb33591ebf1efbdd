"""Write a trace as C++. Every shape and stride is a constant, so the C++ compiler can vectorise and unroll."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from rlrun.nn.compile.lowering import C_TYPES, Gather, Matmul, lower
from rlrun.nn.compile.schedule import Loop, fuse, place_buffers, writes
from rlrun.nn.compile.tracing import Operation, Trace, View


@dataclass(frozen=True)
class Code:
    """Each function of `source` takes the addresses of the trace's inputs, and then that of the scratch memory.

    It returns whether an index was out of range.
    """

    source: str
    stages: list[str | Operation]  # in order: a function's name, or a call into torch
    offsets: dict[int, int]  # of the temporary buffers in the scratch memory
    scratch_bytes: int


def _stored_as(dtype: torch.dtype) -> str:
    return "uint8_t" if dtype == torch.bool else C_TYPES[dtype]  # GCC vectorises no loop over `bool`


def _coalesced(views: Sequence[View]) -> list[View]:
    """Views of one shape, in the first one's memory order, with axes merged wherever all of them allow it."""
    order = sorted(range(len(views[0].shape)), key=lambda axis: -views[0].strides[axis])
    views = [view.along(order) for view in views]
    for axis in reversed(range(1, len(order))):
        shape = views[0].shape
        if all(view.strides[axis - 1] == view.strides[axis] * shape[axis] for view in views):
            shape = (*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :])
            views = [replace(it, shape=shape, strides=it.strides[: axis - 1] + it.strides[axis:]) for it in views]
    return views


def _for_each(shape: Sequence[int]) -> str:
    return "".join(f"for (int64_t i{axis} = 0; i{axis} < {size}; i{axis}++) " for axis, size in enumerate(shape))


def _position(view: View) -> str:
    return " + ".join([f"{stride} * i{axis}" for axis, stride in enumerate(view.strides) if stride] or ["0"])


class _Writer:
    def __init__(self, inputs: Sequence[int], offsets: dict[int, int]) -> None:
        self._addresses = {buffer: f"at[{number}]" for number, buffer in enumerate(inputs)}
        self._addresses |= {buffer: f"at[{len(inputs)}] + {offset}" for buffer, offset in offsets.items()}
        self.loops: dict[str, str] = {}  # each function's name, by its text

    def pointer(self, view: View) -> str:
        return f"({_stored_as(view.dtype)}*)({self._addresses[view.buffer]}) + {view.offset}"

    def statement(self, kernel: Loop | Gather | Matmul) -> str:
        if isinstance(kernel, Loop):
            return self._loop(kernel)
        if isinstance(kernel, Gather):
            return self._gather(kernel)
        out, a, b = kernel.out, kernel.a, kernel.b
        constants = (*out.shape[1:], a.shape[2], *a.strides[1:], *b.strides[1:], *out.strides[1:])
        pointers = ", ".join(f"{self.pointer(view)} + {view.strides[0]} * i0" for view in (a, b, out))
        return f"{_for_each(out.shape[:1])}matmul<{', '.join(map(str, constants))}>({pointers});"

    def _call(self, body: str, views: Sequence[View]) -> str:
        """`body` has a pointer for each view. Different views in one loop share no element that it writes."""
        parameters = ", ".join(f"{_stored_as(view.dtype)}* __restrict p{number}" for number, view in enumerate(views))
        name = self.loops.setdefault(f"({parameters}) {{\n{body}\n}}", f"loop{len(self.loops)}")
        return f"{name}({', '.join(map(self.pointer, views))})"

    def _loop(self, loop: Loop) -> str:
        stored = [view for view in dict.fromkeys(writes(loop)) if view.buffer in self._addresses]
        views = list(dict.fromkeys([*stored, *loop.loads]))
        flat = _coalesced(views) if views else []
        elements = {view: f"p{number}[{_position(flat[number])}]" for number, view in enumerate(views)}
        values: dict[View, str] = {}
        lines: list[str] = []

        def define(view: View, expression: str) -> None:
            values[view] = f"v{len(lines)}"
            lines.append(f"  const {C_TYPES[view.dtype]} {values[view]} = {expression};")

        for view in loop.loads:
            define(view, elements[view])
        for step in loop.maps:
            define(step.out, step.expression.format(*(values[view] for view in step.inputs)))
        lines += [f"  {elements[view]} = {values[view]};" for view in stored]
        body = "\n".join([f"{_for_each(flat[0].shape if flat else ())}{{", *lines, "}"])
        return f"{self._call(body, views)};"

    def _gather(self, gather: Gather) -> str:
        out, table, index = gather.out, gather.table, gather.index
        row = replace(table, strides=(0, *table.strides[1:]))
        chosen = f"{table.strides[0]} * p2[{_position(index)}]"
        body = f"{_for_each(out.shape)}p0[{_position(out)}] = p1[{chosen} + {_position(row)}];"
        check = f"out_of_range({self.pointer(index)}, {index.size}, {index.strides[0]}, {table.shape[0]})"
        return f"if ({check}) return true;\n  {self._call(body, [out, table, index])};"


def generate(traced: Trace, threads: int) -> Code:
    steps, sizes = lower(traced, threads)
    kernels = fuse(steps, traced.inputs)
    offsets = place_buffers(kernels, sizes, traced.inputs)
    writer, functions = _Writer(list(traced.inputs), offsets), []
    stages: list[str | Operation] = []
    for _, group in itertools.groupby(kernels, lambda it: isinstance(it, Operation)):
        statements = []
        for kernel in group:
            if isinstance(kernel, Operation):
                stages.append(kernel)
            else:
                statements.append(writer.statement(kernel))
        if statements:
            stages.append(name := f"stage{len(stages)}")
            functions.append("\n  ".join([f'extern "C" bool {name}(char** at) {{', *statements, "return false;\n}"]))
    loops = [f"KERNEL void {name}{text}" for text, name in writer.loops.items()]
    scratch = max((offset + sizes[buffer] for buffer, offset in offsets.items()), default=0)
    return Code("\n\n".join([*loops, *functions]) + "\n", stages, offsets, scratch)
