"""Run the traces of several seeds as one batched model: each operation once, over a leading axis of seeds.

On a GPU a small model's time goes to launching kernels, so this serves many seeds in little more than the time of one.
Each seed keeps its own tensors. They are stacked as a call first reads them, and those that it changed are copied back.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlrun.nn.compile.tracing import NotCompilableError, Operation, Trace, View, leaves, mapped

aten = torch.ops.aten


class _MappedCall:
    """One call. `_stacks` holds each buffer that it has touched, as bytes: [seeds, size]."""

    def __init__(self, traces: Sequence[Trace], inputs: dict[int, list[Tensor]], device: torch.device) -> None:
        self._seeds, self._sizes, self._inputs, self._device = len(traces), traces[0].sizes, inputs, device
        self._stacks: dict[int, Tensor] = {}
        self._changed: set[int] = set()

    def _stacked(self, view: View) -> Tensor:
        if not view.size:
            return torch.empty(self._seeds, *view.shape, dtype=view.dtype, device=self._device)
        if view.buffer in self._inputs and view.buffer not in self._stacks:
            self._stacks[view.buffer] = torch.stack(self._inputs[view.buffer])
        elif view.buffer not in self._stacks:
            size = (self._seeds, self._sizes[view.buffer])
            self._stacks[view.buffer] = torch.empty(size, dtype=torch.uint8, device=self._device)
        stack = self._stacks[view.buffer].view(view.dtype)
        return stack.as_strided((self._seeds, *view.shape), (stack.stride(0), *view.strides), view.offset)

    def _store(self, view: View, result: Tensor) -> None:
        is_whole = view.size * view.dtype.itemsize == self._sizes[view.buffer] and not result.storage_offset()
        if is_whole and view.buffer not in self._stacks and result.stride() == (view.size, *view.strides):
            self._stacks[view.buffer] = result.as_strided((self._seeds, view.size), (view.size, 1)).view(torch.uint8)
        else:
            self._stacked(view).copy_(result)

    def _gathered(self, operation: Operation) -> Tensor:
        """Rows of each seed's own table, which may be a replay buffer that is too large to stack."""
        table, dim, index = operation.args
        own = (
            it.view(table.dtype).as_strided(table.shape, table.strides, table.offset)
            for it in self._inputs[table.buffer]
        )
        return torch.stack([it.index_select(dim, rows) for it, rows in zip(own, self._stacked(index), strict=True)])

    def run(self, operation: Operation) -> None:
        views, changed = list(leaves((operation.args, operation.kwargs), View)), operation.changed
        function = _out_of_place(operation.function) if changed else operation.function

        def for_one_seed(*tensors: Tensor) -> Any:
            given = iter(tensors)
            args, kwargs = mapped((operation.args, operation.kwargs), View, lambda _: next(given))
            if "device" in kwargs:  # a number that was made on the host would have to be copied in every call
                kwargs["device"] = self._device
            return tuple(leaves(function(*args, **kwargs), Tensor))

        results: Sequence[Tensor]
        if function is aten.index_select.default and views[0].buffer in self._inputs.keys() - self._stacks.keys():
            results = [self._gathered(operation)]
        elif function is aten.copy.default:
            results = [self._stacked(views[1].expanded(views[0].shape))]
        elif views:
            results = torch.vmap(for_one_seed)(*map(self._stacked, views))
        else:
            results = [it.expand(self._seeds, *it.shape) for it in for_one_seed()]
        for view, result in zip(changed or operation.results, results, strict=True):
            if changed:
                self._stacked(view).copy_(result)
                self._changed.add(view.buffer)
            elif view.size:
                self._store(view, result)

    def copy_back(self) -> None:
        if changed := sorted(self._changed & self._inputs.keys()):
            own = [tensor for buffer in changed for tensor in self._inputs[buffer]]
            torch._foreach_copy_(own, [tensor for buffer in changed for tensor in self._stacks[buffer]])


def _out_of_place(function: Any) -> Any:
    """`vmap` has rules for more of these than of their in-place forms."""
    name = function.overloadpacket.__name__
    found = getattr(getattr(aten, name[:-1], None), function._overloadname, None) if name.endswith("_") else None
    if found is None:
        raise NotCompilableError(f"{function} cannot be mapped over seeds")
    return found


def map_traces(traces: Sequence[Trace], device: torch.device) -> Callable[[], None]:
    """A function that does what all of the traced ones do. It raises `NotCompilableError` if it finds it cannot."""
    first = traces[0]
    if any((it.operations, it.sizes) != (first.operations, first.sizes) for it in traces):
        raise NotCompilableError("its operations differ from seed to seed")
    if any("batch_norm" in str(it.function) for it in first.operations):
        raise NotCompilableError("torch's batch normalisation changes its statistics without declaring it")
    if any(storage.device.type != device.type for storage in first.inputs.values() if storage.nbytes()):
        raise NotCompilableError("some of its tensors are on another device")
    inputs = {
        buffer: [torch.empty(0, dtype=torch.uint8, device=device).set_(it.inputs[buffer]) for it in traces]
        for buffer, storage in first.inputs.items()
        if storage.nbytes()
    }

    def program() -> None:
        call = _MappedCall(traces, inputs, device)
        for operation in first.operations:
            try:
                call.run(operation)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise NotCompilableError(f"{operation.function} cannot be mapped over seeds: {cause}") from error
        call.copy_back()

    return program
