"""Turn a traced program into the bytes of a file, and those bytes into a function again."""

import importlib.util
import io
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from rlrun import __version__
from rlrun.errors import UsageError, install_line

if TYPE_CHECKING:  # a wrong name or a missing extra is refused before torch is imported
    from torch.export import ExportedProgram

    from rlrun.export.interface import Interface

OPSET = 18  # the oldest that torch's exporter writes, so the one that most runtimes read
METADATA = "rlrun.json"

Runner = Callable[[Sequence[NDArray[Any]]], list[NDArray[Any]]]  # a batch for each input, to one for each output


class Format(NamedTuple):
    name: str
    runtime: str
    dump: Callable[["ExportedProgram", "Interface"], bytes]
    load: Callable[[bytes], Runner]


def format_of(path: Path) -> Format:
    if path.suffix == ".pt2":
        return Format("pt2", "torch", _dump_pt2, _load_pt2)
    if path.suffix != ".onnx":
        raise UsageError(f"--out {path}: end the name in .onnx for ONNX, or in .pt2 for a torch.export program.")
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        line = install_line("export")
        raise UsageError(f"ONNX needs the 'export' extra, which a .pt2 file does not. Install it with:\n  {line}")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else onnxruntime reports to Microsoft once it is imported
    return Format("onnx", "onnxruntime", _dump_onnx, _load_onnx)


def _metadata(interface: "Interface") -> str:
    return json.dumps({"version": __version__} | interface.to_json())


def _dump_pt2(program: "ExportedProgram", interface: "Interface") -> bytes:
    import torch

    torch.export.save(program, file := io.BytesIO(), extra_files={METADATA: _metadata(interface)})
    return file.getvalue()


def _load_pt2(content: bytes) -> Runner:
    import torch

    module = torch.export.load(io.BytesIO(content)).module()

    def run(inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = module(*map(torch.from_numpy, inputs))
        return [it.numpy() for it in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def _dump_onnx(program: "ExportedProgram", interface: "Interface") -> bytes:
    import torch

    from rlrun.export.interface import BATCH

    converted: Any = torch.onnx.export(program, dynamo=True, opset_version=OPSET, verbose=False)
    graph, ports = converted.model.graph, [*interface.inputs, *interface.outputs]
    taken, batch = {port.name for port in ports}, graph.inputs[0].shape[0]
    for value in [*graph.initializers.values(), *(value for node in graph for value in node.outputs)]:
        value.metadata_props.clear()
        if value.name in taken:  # names are unique in a graph, and a Dict's key may be one that torch gave out
            value.name = f"inner/{value.name}"
        if value.shape is not None:
            value.shape = type(value.shape)([BATCH if size == batch else size for size in value.shape])
    for value, port in zip([*graph.inputs, *graph.outputs], ports, strict=True):
        value.name, value.doc_string, value.shape = port.name, port.meaning, type(value.shape)([BATCH, *port.shape])
    for part in (graph, *graph):
        part.metadata_props.clear()  # torch's notes for debugging, which are most of a small file
    converted.model.metadata_props[METADATA] = _metadata(interface)
    return bytes(converted.model_proto.SerializeToString())


def _load_onnx(content: bytes) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors are raised, and need no log as well
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [it.name for it in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))
