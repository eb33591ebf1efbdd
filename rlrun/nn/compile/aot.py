"""Trace a function, compile it ahead of time with AOTInductor, and load the result.

Several of these torch entry points are not public, so they are all used from this file alone.
"""

import functools
import hashlib
import json
import os
import platform
import shutil
import subprocess
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from rlrun.nn.compile.rewrites import REWRITES
from rlrun.runs.provenance import cpu_info

LIBRARY = "program.so"

_OPTIONS = {
    "pattern_matcher": False,  # it would move each bias out of a fused loop and into a slower BLAS call
    "cpp.vec_isa_ok": True,  # trust the CPU's flags: the check takes as long as compiling does
    "aot_inductor.precompile_headers": False,
    "compile_threads": 1,
    "size_asserts": False,
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-add
    "joint_graph_constant_folding": False,
    "fx_graph_cache": False,
}
_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__index__"}


class NotCompilableError(Exception):
    """The function does something that a compiled copy would not repeat."""


@dataclass(frozen=True)
class Trace:
    """Every operation of one call, and every tensor that it reads or changes. No tensor is baked into the graph."""

    graph: fx.GraphModule
    inputs: list[Tensor]

    def key(self) -> str:
        """Names the compiled code. Whatever Python ran, and wherever it lives, its whole effect is in the graph."""
        cpu = cpu_info()
        identity = [
            self.graph.code,
            [(str(tensor.dtype), tensor.shape, tensor.stride()) for tensor in self.inputs],
            (torch.__version__, torch.version.git_version, torch.get_num_threads(), compiler_version()),
            (platform.machine(), platform.libc_ver(), torch.backends.cpu.get_cpu_capability()),
            [cpu.get(name) for name in ("model name", "cpu family", "model", "flags", "Features")],
            Path(__file__).read_text(encoding="utf-8"),
        ]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:40]


class _RefuseReads(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) in _READS:
            raise NotCompilableError(f"it reads a tensor into Python ({name})")
        return func(*args, **(kwargs or {}))


def trace(function: Callable[[], None]) -> Trace:
    """Record one real call of `function`, which works in place on tensors that it already holds."""

    def guarded() -> None:
        with _RefuseReads():
            function()

    try:
        module = make_fx(guarded, decomposition_table=REWRITES)()
    except RuntimeError as error:
        raise NotCompilableError(str(error).splitlines()[0]) from error
    graph = module.graph
    for node in graph.nodes:
        tags = getattr(node.target, "tags", ())
        if torch.Tag.nondeterministic_seeded in tags:
            raise NotCompilableError(f"it draws random numbers itself ({node.target}) instead of reading 'noise'")
        if torch.Tag.dynamic_output_shape in tags and _has_dynamic_shape(node):
            raise NotCompilableError(f"the shape of a result depends on values ({node.target})")
    graph.eliminate_dead_code()

    # The tracer stores the tensors that it met as constants. Make each one an input instead.
    found: dict[int, tuple[Tensor, fx.Node]] = {}
    with graph.inserting_before(next(iter(graph.nodes))):
        for node in (constants := graph.find_nodes(op="get_attr")):
            tensor = getattr(module, node.target)
            if id(tensor) not in found:
                found[id(tensor)] = (tensor, graph.placeholder(f"input_{len(found)}"))
            node.replace_all_uses_with(found[id(tensor)][1])
    for node in constants:
        graph.erase_node(node)
    inputs = [tensor.detach() for tensor, _ in found.values()]
    memory = [tensor.untyped_storage().data_ptr() for tensor in inputs if tensor.numel()]
    if len(set(memory)) < len(memory):
        raise NotCompilableError("it holds two views of one tensor")
    return Trace(fx.GraphModule({}, graph), inputs)


def _has_dynamic_shape(node: fx.Node) -> bool:
    if node.target is not torch.ops.aten.index.Tensor:
        return True
    indices: Any = node.args[1]
    return any(index is not None and index.meta["val"].dtype == torch.bool for index in indices)


@functools.cache
def compiler_version() -> str | None:
    """The version of the C++ compiler that torch would use, or None if there is none."""
    path = shutil.which(os.environ.get("CXX") or ("clang++" if platform.system() == "Darwin" else "g++"))
    if path is None:
        return None
    done = subprocess.run([path, "--version"], capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


def build(traced: Trace, folder: Path) -> None:
    """Compile into `folder`, leaving there only what `load` needs."""
    from torch._inductor import aot_compile
    from torch._inductor.utils import fresh_cache

    options = _OPTIONS | {"aot_inductor.output_path": str(folder / LIBRARY)}
    try:
        # Inductor's own cache has no size limit, and must not answer in place of ours.
        with fresh_cache(), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exported = torch.export.export(traced.graph, tuple(traced.inputs))
            aot_compile(exported.module(), tuple(traced.inputs), options=options)
    except Exception as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        raise NotCompilableError(next((line for line in lines if "error:" in line), lines[0])) from error
    for path in list(folder.iterdir()):
        if path.name.endswith(".wrapper.json"):  # the operations that the code calls torch back for
            path.rename((folder / LIBRARY).with_suffix(".json"))
        elif path.is_dir():
            shutil.rmtree(path)
        elif path.name != LIBRARY:
            path.unlink()


def load(folder: Path, inputs: Sequence[Tensor]) -> Callable[[], object]:
    """The compiled function, bound to the tensors of a trace with the same key. `folder` may then be removed."""
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(folder / LIBRARY), 1)
    return functools.partial(runner.run, list(inputs))
