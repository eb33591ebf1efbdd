"""Make a function fast without changing it: compiled ahead of time on a CPU, or as a CUDA graph on a GPU.

Such a function takes no arguments. It works in place on tensors whose addresses never change.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from rlrun.errors import RlrunError
from rlrun.nn.compile.cpu import compile_trace
from rlrun.nn.compile.mapping import map_traces
from rlrun.nn.compile.tracing import NotCompilableError, trace

Program = Callable[[], object]

_compiling = ContextVar("compiling", default=False)


@contextmanager
def preserving(state: Sequence[Tensor]) -> Iterator[None]:
    """Undo whatever the block does to these tensors."""
    saved = [tensor.detach().clone() for tensor in state]
    try:
        yield
    finally:
        for tensor, value in zip(state, saved, strict=True):
            tensor.detach().copy_(value)


def is_compiling() -> bool:
    """For a function with a quicker eager form, whose shapes depend on values."""
    return _compiling.get()


@contextmanager
def _preparing(state: Sequence[Tensor]) -> Iterator[None]:
    token = _compiling.set(True)
    try:
        with preserving(state):
            yield
    except (NotCompilableError, RlrunError, OSError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # it runs eagerly, so this is the compiler's fault: torch's operators change
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise NotCompilableError(f"with torch {torch.__version__}, compiling raised {cause}") from error
    finally:
        _compiling.reset(token)


def accelerate(name: str, function: Program, state: Sequence[Tensor], device: torch.device) -> Program:
    """A faster `function`. `state` is all that it changes, and is left as it was. May raise `NotCompilableError`."""
    with _preparing(state):
        traced = trace(function)  # on a GPU too: it refuses what a CUDA graph would get wrong in silence
        if device.type == "cuda":
            return _CudaGraph(function, device)
        (program := compile_trace(name, traced))()  # what it leaves to torch may fail too
        return program


def accelerate_together(
    name: str, functions: Sequence[Callable[[], None]], state: Sequence[Tensor], device: torch.device
) -> Program:
    """Like `accelerate`, for one function of each of several seeds. The program does the work of them all."""
    if len(functions) == 1:
        return accelerate(name, functions[0], state, device)
    with _preparing(state):
        traces = [trace(function) for function in functions]
        if maps_seeds(device):
            (program := map_traces(traces, device))()
            return _CudaGraph(program, device) if device.type == "cuda" else program
    programs = [compile_trace(name, traced) for traced in traces]

    def in_turn() -> None:
        for program in programs:
            program()

    return in_turn


def maps_seeds(device: torch.device) -> bool:
    """Not on a CPU. There a compiled program is bound by arithmetic, and a batch of them would spill the caches."""
    return device.type != "cpu"


class _CudaGraph:
    def __init__(self, function: Program, device: torch.device) -> None:
        self._function = function  # the graph reads tensors by their addresses, and only this may hold some of them
        self._graph = torch.cuda.CUDAGraph()
        own, stream = torch.cuda.current_stream(device), torch.cuda.Stream(device)
        stream.wait_stream(own)
        collects = gc.isenabled()
        gc.disable()  # freeing an older graph is a CUDA call that would spoil the capture
        try:
            with torch.cuda.stream(stream):  # `graph` does not go back to the earlier stream if it fails
                for _ in range(3):  # cuBLAS and autograd set themselves up on first use, which cannot be captured
                    function()
                # By default, any CUDA call of another thread, such as one of JAX's, would spoil the capture.
                with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                    function()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error.__context__ or error).partition("\n")[0]  # ending a failed capture raises again
            raise NotCompilableError(f"capturing it as a CUDA graph failed ({cause})") from error
        finally:
            own.wait_stream(stream)
            if collects:
                gc.enable()

    def __call__(self) -> None:
        self._graph.replay()
