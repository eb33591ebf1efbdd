"""Order the steps of a program: drop the unused, fuse maps into loops, and let buffers share memory."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from rlrun.nn.compile.lowering import Gather, Map, Matmul, Step
from rlrun.nn.compile.tracing import Operation, View, leaves

_ALIGNMENT = 64
_SMALL_LOOP = 256  # elements. Such loops are fused even if they share no value, to save on their number


@dataclass
class Loop:
    """Maps of one shape, taken in turn for each element."""

    maps: list[Map]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.maps[0].out.shape

    @property
    def loads(self) -> list[View]:
        """What it reads without having computed it."""
        loaded: dict[View, None] = {}
        computed: set[View] = set()
        for step in self.maps:
            loaded |= dict.fromkeys(view for view in step.inputs if view not in computed)
            computed.add(step.out)
        return list(loaded)


Kernel = Loop | Gather | Matmul | Operation


def reads(step: Step | Loop) -> list[View]:
    match step:
        case Map():
            return list(step.inputs)
        case Loop():
            return step.loads
        case Gather():
            return [step.table, step.index]
        case Matmul():
            return [step.a, step.b]
    return list(leaves((step.args, step.kwargs, step.results), View))  # torch needs memory for its results too


def writes(step: Step | Loop) -> list[View]:
    if isinstance(step, Loop):
        return [it.out for it in step.maps]
    return [] if isinstance(step, Operation) else [step.out]


def _used(steps: Sequence[Step], inputs: Collection[int]) -> list[Step]:
    """A call into torch is always kept: not every operator declares what it changes."""
    live, kept = set(inputs), []
    for step in reversed(steps):
        if isinstance(step, Operation) or step.out.buffer in live:
            live |= {view.buffer for view in reads(step)}
            kept.append(_squeezed(step) if isinstance(step, Map) else step)
    return kept[::-1]


def _squeezed(step: Map) -> Map:
    axes = [axis for axis, size in enumerate(step.out.shape) if size != 1]
    return replace(step, out=step.out.along(axes), inputs=tuple(view.along(axes) for view in step.inputs))


def fuse(steps: Sequence[Step], inputs: Collection[int]) -> list[Kernel]:
    """A map joins the loop that it depends on last, if each element needs only the same element of that loop."""
    kernels: list[Kernel] = []
    accesses: dict[int, list[tuple[int, View, bool]]] = defaultdict(list)  # by buffer: kernel, view, is a write
    barrier = 0  # nothing moves above a call into torch
    for step in _used(steps, inputs):
        own = [*((view, False) for view in reads(step)), *((view, True) for view in writes(step))]
        first, place = barrier, None
        if isinstance(step, Map):
            conflicts = [
                at + (view != other)
                for view, is_write in own
                for at, other, was_write in accesses[view.buffer]
                if (is_write or was_write) and view.overlaps(other)
            ]
            first = max([first, *conflicts])
            places = range(first, len(kernels) if step.out.size <= _SMALL_LOOP else min(first + 1, len(kernels)))
            place = next(
                (at for at in places if isinstance(it := kernels[at], Loop) and it.shape == step.out.shape), None
            )
        if place is None:
            place = len(kernels)
            kernels.append(Loop([]) if isinstance(step, Map) else step)
        if isinstance(loop := kernels[place], Loop) and isinstance(step, Map):
            loop.maps.append(step)
        if isinstance(step, Operation):
            barrier = len(kernels)
        for view, is_write in own:
            accesses[view.buffer].append((place, view, is_write))
    return kernels


def place_buffers(kernels: Sequence[Kernel], sizes: Sequence[int], inputs: Collection[int]) -> dict[int, int]:
    """Each temporary buffer's offset in one block, small enough to stay in the CPU's caches.

    A value that never leaves its loop gets none.
    """
    touched = [[view.buffer for view in reads(kernel) + writes(kernel)] for kernel in kernels]
    stored = {view.buffer for it in kernels for view in reads(it) + ([] if isinstance(it, Loop) else writes(it))}
    last = {buffer: at for at, buffers in enumerate(touched) for buffer in stored.intersection(buffers)}
    offsets: dict[int, int] = {}
    for at, buffers in enumerate(touched):
        for buffer in buffers:
            if buffer in stored and buffer not in inputs and buffer not in offsets:
                offset = 0
                for start, other in sorted((start, it) for it, start in offsets.items() if last[it] >= at):
                    if offset + sizes[buffer] <= start:
                        break
                    offset = max(offset, -(-(start + sizes[other]) // _ALIGNMENT) * _ALIGNMENT)
                offsets[buffer] = offset
    return offsets
