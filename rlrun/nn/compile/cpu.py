"""Compile a trace for this machine's CPU, and bind the result to the trace's tensors."""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlrun.native.compiler import CompilerError, library_key, load_library
from rlrun.nn.compile.codegen import Code, generate
from rlrun.nn.compile.tracing import NotCompilableError, Operation, Trace, View, leaves, mapped

# No flag reorders a sum or assumes that values are finite.
_FLAGS = ("-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing")

# By key and thread. The seeds in a process share the code, and the scratch memory that is already in the CPU's caches.
_loaded: dict[tuple[str, int], tuple[ctypes.CDLL, Tensor]] = {}


def whole_source(code: Code) -> str:
    return f"{Path(__file__).with_name('kernels.h').read_text(encoding='utf-8')}\n{code.source}"


def cache_key(code: Code) -> str:
    return library_key(whole_source(code), _FLAGS)


def _load(name: str, code: Code) -> tuple[ctypes.CDLL, Tensor]:
    key = (cache_key(code), threading.get_ident())
    if key not in _loaded or len(_loaded[key][1]) < code.scratch_bytes:
        try:
            library = load_library(name, whole_source(code), _FLAGS)
        except CompilerError as error:
            raise NotCompilableError(str(error)) from error
        _loaded[key] = library, torch.empty(code.scratch_bytes, dtype=torch.uint8)
    return _loaded[key]


def _call_back(operation: Operation, tensor_of: Callable[[View], Tensor]) -> Callable[[], bool]:
    function, (args, kwargs) = operation.function, mapped((operation.args, operation.kwargs), View, tensor_of)
    changed = operation.changed
    fresh = [(at, tensor_of(view)) for at, view in enumerate(operation.results) if view not in changed]

    def call() -> bool:
        results = list(leaves(function(*args, **kwargs), Tensor))
        for at, tensor in fresh:
            tensor.copy_(results[at])
        return False

    return call


def compile_trace(name: str, traced: Trace) -> Callable[[], None]:
    code = generate(traced, torch.get_num_threads())
    library, scratch = _load(name, code)
    memory = [*traced.inputs.values(), scratch.untyped_storage()]
    addresses = (ctypes.c_void_p * len(memory))(*(storage.data_ptr() for storage in memory))

    def tensor_of(view: View) -> Tensor:
        start = view.offset + code.offsets.get(view.buffer, 0) // view.dtype.itemsize
        storage = traced.inputs.get(view.buffer, memory[-1])
        return torch.empty(0, dtype=view.dtype).set_(storage, start, view.shape, view.strides)

    def native(function: Any) -> Callable[[], bool]:
        function.restype = ctypes.c_bool
        return functools.partial(function, addresses)

    stages = [native(library[it]) if isinstance(it, str) else _call_back(it, tensor_of) for it in code.stages]

    def program(_kept_alive: object = memory) -> None:
        for stage in stages:
            if stage():
                raise IndexError(f"An index_select in {name} is out of range.")

    return program
