"""Compile a trace for this machine's CPU, and bind the result to the trace's tensors."""

import ctypes
import functools
import hashlib
import json
import logging
import os
import platform
import shutil
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlrun.nn.compile.cache import CompileCache
from rlrun.nn.compile.codegen import Code, generate
from rlrun.nn.compile.tracing import NotCompilableError, Operation, Trace, View, leaves, mapped
from rlrun.runs.provenance import cpu_info

log = logging.getLogger(__name__)

_LIBRARY, _SOURCE = "program.so", "program.cpp"
# No flag reorders a sum or assumes that values are finite.
_FLAGS = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"]
_FLAGS += ["-fno-strict-aliasing", "-shared", "-fPIC", "-pipe", "-w"]

# By key and thread. The seeds in a process share the code, and the scratch memory that is already in the CPU's caches.
_loaded: dict[tuple[str, int], tuple[ctypes.CDLL, Tensor]] = {}


def _compiler() -> str | None:
    return shutil.which(os.environ.get("CXX") or ("clang++" if platform.system() == "Darwin" else "g++"))


@functools.cache
def compiler_version() -> str | None:
    """The C++ compiler's version, or None if there is none."""
    if (path := _compiler()) is None:
        return None
    done = subprocess.run([path, "--version"], capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


def whole_source(code: Code) -> str:
    return f"{Path(__file__).with_name('kernels.h').read_text(encoding='utf-8')}\n{code.source}"


def cache_key(code: Code) -> str:
    """It is made of the source itself, so whatever Python ran, an entry is never stale."""
    cpu = cpu_info()
    machine = [cpu.get(name) for name in ("model name", "cpu family", "model", "flags", "Features")]
    identity = [whole_source(code), _FLAGS, compiler_version(), platform.machine(), platform.libc_ver(), machine]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:40]


def _build(name: str, code: Code, folder: Path) -> None:
    log.info("Compiling %s. Later runs with these shapes reuse it.", name)
    (folder / _SOURCE).write_text(whole_source(code), encoding="utf-8")
    command = [_compiler() or "g++", *_FLAGS, _SOURCE, "-o", _LIBRARY]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        errors = (line for line in done.stderr.splitlines() if "error" in line)
        raise NotCompilableError(next(errors, f"the C++ compiler ended with exit code {done.returncode}"))


def _load(name: str, code: Code) -> tuple[ctypes.CDLL, Tensor]:
    key = (cache_key(code), threading.get_ident())
    if key not in _loaded or len(_loaded[key][1]) < code.scratch_bytes:
        with CompileCache.from_environment().unpacked(key[0], functools.partial(_build, name, code)) as folder:
            _loaded[key] = ctypes.CDLL(str(folder / _LIBRARY)), torch.empty(code.scratch_bytes, dtype=torch.uint8)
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
