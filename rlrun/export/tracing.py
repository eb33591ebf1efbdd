"""Trace a `PolicyModule` for any batch size, with only the weights that acting uses."""

import contextlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from tensordict import TensorDictBase
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from rlrun.errors import UsageError
from rlrun.export.interface import BATCH
from rlrun.export.module import PolicyModule

_FIX = "`act` has to be torch operations alone, for any number of rows: no .item(), NumPy, or `if` on a tensor."


def trace(module: PolicyModule, example: Sequence[Tensor]) -> ExportedProgram:
    """`example` needs at least two rows, since torch takes a size of 1 to be fixed."""
    name, batch = type(module.agent.algorithm).__name__, Dim(BATCH, min=1)
    try:
        used = _tensors_used(module, example)
        with _only(used, module), _symbolic_len(module), torch.no_grad():
            shapes = tuple({0: batch} for _ in example)
            program = torch.export.export(_Named(module), tuple(example), dynamic_shapes=shapes, strict=False)
    except UsageError:
        raise
    except Exception as error:  # torch raises many kinds, and a user's `act` any
        raise UsageError(f"Cannot export {name}: {_cause(error, module)}\n{_FIX}") from error
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names folders of this machine, and the file is for others
    return program


class _Named(nn.Module):
    """A program takes the names of its inputs from the signature of `forward`."""

    def __init__(self, policy: PolicyModule) -> None:
        super().__init__()
        self.policy = policy
        names = [
            port.name if port.name == port.role else f"{port.role}_{place}_{re.sub('[^A-Za-z0-9]', '_', port.name)}"
            for place, port in enumerate(policy.interface.inputs)
        ]

        def forward(*inputs: Tensor) -> Any:
            return self.policy(*inputs)

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.forward = forward


class _NotingTensors(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        self.ids.update(map(id, tree_leaves((args, kwargs))))
        return func(*args, **kwargs or {})


@torch.no_grad()
def _tensors_used(module: PolicyModule, example: Sequence[Tensor]) -> set[int]:
    """Their ids. It refuses a policy whose action would depend on more than the file's inputs."""
    name = type(module.agent.algorithm).__name__
    buffers, generator = dict(module.agent.named_buffers()), torch.get_rng_state()
    versions = {key: buffer._version for key, buffer in buffers.items()}
    with _NotingTensors() as noted:
        module(*example)
    if not generator.equal(torch.get_rng_state()):
        raise UsageError(
            f"Cannot export {name}: its `act` draws random numbers when it is not exploring, so no file can be checked "
            'against it. Take randomness from step["noise"], and only if `explore` is true.'
        )
    for key, buffer in module.agent.named_buffers():
        if buffer is not buffers.get(key) or buffer._version != versions[key]:
            raise UsageError(
                f"Cannot export {name}: its `act` changes {key.removeprefix('algorithm.')!r} when it is not exploring, "
                'and a file cannot change itself. Keep memory in step["state"], with a `state_shape`.'
            )
    return noted.ids


@contextlib.contextmanager
def _only(used: set[int], module: nn.Module) -> Iterator[None]:
    """A program stores every parameter and buffer, so critics, target networks and moments become plain attributes."""
    with contextlib.ExitStack() as stack:
        for part in list(module.modules()):
            for tensors in (part._parameters, part._buffers):
                unused = {key: it for key, it in tensors.items() if it is not None and id(it) not in used}
                kept = {key: it for key, it in tensors.items() if key not in unused}
                stack.enter_context(mock.patch.dict(tensors, kept, clear=True))
                stack.enter_context(mock.patch.dict(vars(part), unused))
        yield


def _sources(module: PolicyModule) -> list[ModuleType]:
    """The Python modules that define the algorithm and its networks."""
    names = {cls.__module__ for part in module.agent.modules() for cls in type(part).__mro__}
    own = [name for name in names if name.partition(".")[0] not in ("torch", *sys.stdlib_module_names)]
    return [sys.modules[name] for name in own if name in sys.modules]


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Tensor | TensorDictBase) and value.ndim else len(value)


@contextlib.contextmanager
def _symbolic_len(module: PolicyModule) -> Iterator[None]:
    """Python turns `len(rows)` into a plain int, which would fix the batch size. Algorithms get one that does not."""
    with contextlib.ExitStack() as stack:
        for source in _sources(module):
            if not hasattr(source, "len"):
                stack.enter_context(mock.patch.object(source, "len", _len, create=True))
        yield


def _cause(error: Exception, module: PolicyModule) -> str:
    """One line, with the place in the algorithm if the error came from there."""
    if "Constraints violated" in str(error):
        return "its `act` holds for only some batch sizes."
    files = {getattr(source, "__file__", None) for source in _sources(module)}
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename in files]
    place = f" (at {Path(frames[-1].filename).name}:{frames[-1].lineno}: {frames[-1].line})" if frames else ""
    if "data-dependent" in str(error):
        return f"its `act` depends in Python on a tensor's value{place}."
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}{place}."
