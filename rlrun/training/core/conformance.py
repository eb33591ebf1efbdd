"""Hold an algorithm, which may be a user's first, to what the loop assumes of it."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn

from rlrun.errors import UsageError
from rlrun.runs import metrics

_THE_LOOPS = ("train/", "eval/", metrics.TIME_PREFIX)


def require_tensors(outputs: Any, method: str, example: str) -> None:
    if not isinstance(outputs, Mapping):
        raise UsageError(f"`{method}` should return a dict, such as {example}. It returned {type(outputs).__name__}.")
    for name, value in outputs.items():
        if not isinstance(value, Tensor):
            raise UsageError(f"`{method}` should return tensors, and {name!r} is {type(value).__name__}. Drop .item().")
        if name in (metrics.FRAMES, metrics.UPDATES) or str(name).startswith(_THE_LOOPS):
            raise UsageError(f"`{method}` returns {name!r}, a name that the loop writes. Call it loss/... or algo/...")


def require_action(outputs: Any, expected: Tensor, remembers: bool) -> None:
    require_tensors(outputs, "act", '{"action": action}')
    for name in ("action", "next_state")[: 1 + remembers]:
        if name not in outputs:
            raise UsageError(f"`act` should return {name!r}, and has only {list(outputs)}.")
    shape = outputs["action"].shape
    if len(shape) > expected.ndim or any(
        a not in (1, b) for a, b in zip(shape[::-1], expected.shape[::-1], strict=False)
    ):
        raise UsageError(f"`act` should return actions of the shape {list(expected.shape)}, and not {list(shape)}.")


def python_state(algorithm: nn.Module) -> dict[str, Any]:
    """A mark of each plain attribute, which differs once that has changed. No checkpoint or compiler sees these."""
    marks: dict[str, Any] = {}
    for path, module in algorithm.named_modules(prefix="self"):
        for name, value in vars(module).items():
            if isinstance(value, torch.optim.Optimizer):
                marks[f"{path}.{name}"] = object()  # never equal: it may step only now and then
            elif isinstance(value, Tensor):
                marks[f"{path}.{name}"] = (id(value), value._version)
            elif isinstance(value, int | float | np.number):
                marks[f"{path}.{name}"] = repr(value)
            elif isinstance(value, Sized) and not name.startswith("_"):
                marks[f"{path}.{name}"] = len(value) if not isinstance(value, np.ndarray) else value.tobytes()
    return marks


def unsaved_state(before: Mapping[str, Any], algorithm: nn.Module) -> str | None:
    """What `act` and `update` have changed since `before`, outside parameters and buffers."""
    if changed := [name for name, mark in python_state(algorithm).items() if before.get(name) != mark]:
        names = ", ".join(changed[:3])
        return f"it keeps state in {names}, outside its parameters and buffers (use nn.Buffer and rlrun.Adam)"
    return None


def storages(algorithm: nn.Module) -> dict[str, UntypedStorage]:
    """The memory of each parameter and buffer. While it is held, no other tensor can get its address."""
    tensors = (*algorithm.named_parameters("self"), *algorithm.named_buffers("self"))
    return {name: tensor.untyped_storage() for name, tensor in tensors}


def replaced_tensor(before: Mapping[str, UntypedStorage], algorithm: nn.Module) -> str | None:
    """A compiled program would go on reading the memory that such a tensor had when it was traced."""
    for name, storage in storages(algorithm).items():
        if name not in before or before[name].data_ptr() != storage.data_ptr():
            return f"it gives {name} a new tensor (change it in place, as with copy_)"
    return None
