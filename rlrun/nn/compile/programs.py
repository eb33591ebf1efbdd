"""Make a function fast without changing it: compiled ahead of time on a CPU, or as a CUDA graph on a GPU.

Such a function takes no arguments. It works in place on tensors whose addresses never change.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from rlrun.nn.compile import aot
from rlrun.nn.compile.cache import CompileCache

log = logging.getLogger(__name__)

Program = Callable[[], object]


@contextmanager
def preserving(state: Sequence[Tensor]) -> Iterator[None]:
    """Undo whatever the block does to these tensors."""
    saved = [tensor.detach().clone() for tensor in state]
    try:
        yield
    finally:
        for tensor, value in zip(state, saved, strict=True):
            tensor.detach().copy_(value)


def accelerate(name: str, function: Callable[[], None], state: Sequence[Tensor], device: torch.device) -> Program:
    """A faster `function`. `state` is all that it changes, and is left as it was. May raise `NotCompilableError`."""
    with preserving(state):
        traced = aot.trace(function)  # on a GPU too: it refuses what a CUDA graph would get wrong in silence
        if device.type == "cuda":
            return _capture(function, device)

    def build(folder: Path) -> None:
        log.info("Compiling %s. Later runs with these shapes reuse it.", name)
        aot.build(traced, folder)

    with CompileCache.from_environment().unpacked(traced.key(), build) as folder:
        return aot.load(folder, traced.inputs)


def _capture(function: Callable[[], None], device: torch.device) -> Program:
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuBLAS and autograd set themselves up on first use, which cannot be captured
            function()
    torch.cuda.current_stream(device).wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        function()
    return graph.replay
