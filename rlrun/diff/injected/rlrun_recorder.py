"""Record what a script hands to Gymnasium and to torch's optimisers, and what comes back.

It runs in the script's own Python, which may be 3.9 and has no rlrun. Each environment and each optimiser makes a
*stream* of *events*. A reset with a seed starts a new one, so that it is all the same whether an environment is kept or
made anew. `recording.py`, in rlrun's `diff` package, reads the files.
"""

from __future__ import annotations

import functools
import itertools
import json
import multiprocessing
import os
import struct
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # NumPy 1.x and 2.x spell its type differently
Stream = tuple[int, int, int, int]  # see `Stream` in `recording.py`

WEIGHTS, OBSERVATION, ACTION, REWARD, GRADIENT, OPTIMISER_STEP = range(6)
_SAMPLES = 32
# These pass steps on to other environments, which are recorded.
_DELEGATING = {"Wrapper", "VectorWrapper", "VectorEnvWrapper", "SyncVectorEnv", "AsyncVectorEnv"}

_FOLDER = Path(os.environ["RLRUN_DIFF"])
_SETTINGS = json.loads((_FOLDER / "settings.json").read_text())
_numbers = itertools.count()
_followed_bytes: dict[Stream, int] = {}
_thread = threading.local()


def _flat(value: Any) -> Array:
    """Without its shape and type, which a refactoring may change. Adding 0 turns -0.0 into 0.0."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, (list, tuple)):
        return np.concatenate([np.zeros(0), *map(_flat, value)])
    if isinstance(value, str):
        value = list(value.encode())
    if hasattr(value, "detach"):
        value = (value.to_dense() if value.is_sparse else value).detach().cpu().double().numpy()
    array = np.asarray(value)
    return np.add(array.ravel(), 0.0, dtype=np.float64) if array.dtype.kind in "biuf" else np.zeros(0)


@functools.lru_cache(maxsize=16)
def _signs(size: int) -> Array:
    return np.random.RandomState(0).randint(2, size=size).astype(np.int8) * 2 - 1


def _summary(values: Array) -> Array:
    """Of many values: some of them, and a count sketch, which keeps the distance between two arrays."""
    if len(values) <= 2 * _SAMPLES:
        return values
    starts = np.arange(_SAMPLES) * len(values) // _SAMPLES
    return np.concatenate([values[starts], np.add.reduceat(values * _signs(len(values)), starts)])


@functools.cache
def _files(process: int) -> tuple[int, ...]:
    """Unbuffered, since workers get killed."""
    name, flags = uuid.uuid4().hex, os.O_WRONLY | os.O_CREAT | os.O_APPEND
    return tuple(os.open(_FOLDER / f"{name}.{kind}", flags, 0o666) for kind in ("values", "events"))


def _record(stream: Stream, stage: int, value: Any, steps: int = 0) -> None:
    values, (values_file, events_file) = _flat(value), _files(os.getpid())
    with np.errstate(all="ignore"):
        summary, norm = _summary(values).astype("<f8").tobytes(), np.sqrt(np.square(values).sum())
    os.write(values_file, summary)
    start = (os.lseek(values_file, 0, os.SEEK_CUR) - len(summary)) // 8
    event = time.time(), *stream, stage, steps, zlib.crc32(values), len(values), start, norm
    os.write(events_file, struct.pack("<d7I2Qd", *event))


def _open_stream(owner: Any, stage: int, value: Any, seed: Any = None) -> None:
    process = zlib.crc32(multiprocessing.current_process().name.encode())
    number = next(_numbers)
    first = owner._rlrun_stream[3] if vars(owner).get("_rlrun_id") == id(owner) else number  # unless it is a copy
    owner._rlrun_stream, owner._rlrun_id = (zlib.crc32(_flat([value, seed])), process, number, first), id(owner)
    _record(owner._rlrun_stream, stage, value)


def _forced(stream: Stream, values: Array) -> Array | None:
    """Keep these values for another run, or return those that another run has kept in their place."""
    name = "-".join(map(str, stream))
    if _SETTINGS["keep_in"]:
        with Path(_SETTINGS["keep_in"], name).open("ab") as file:
            np.save(file, values)
    if not _SETTINGS["follow"]:
        return None
    try:
        with Path(_SETTINGS["follow"], _SETTINGS["partners"].get(name, name)).open("rb") as file:
            file.seek(_followed_bytes.get(stream, 0))
            kept = np.load(file)
            _followed_bytes[stream] = file.tell()
    except (OSError, EOFError, ValueError):  # the other run has no such stream, or ended here
        return None
    return kept.astype(values.dtype).reshape(values.shape) if kept.size == values.size else None


def _intercept(cls: type, name: str, around: Callable[..., Any]) -> None:
    """Have `around(method, self, ...)` take each outermost call, and so none from `super()` or a nested object."""
    method = getattr(cls, name)
    if getattr(method, "_rlrun_intercepted", False):
        return

    @functools.wraps(method)
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        if getattr(_thread, around.__name__, False):
            return method(*args, **kwargs)
        setattr(_thread, around.__name__, True)
        try:
            return around(method, *args, **kwargs)
        finally:
            setattr(_thread, around.__name__, False)

    intercepted._rlrun_intercepted = True  # type: ignore[attr-defined]
    setattr(cls, name, intercepted)


def _env_reset(reset: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
    outcome = reset(env, *args, **kwargs)
    if "_rlrun_stream" in vars(env) and kwargs.get("seed") is None:
        _record(env._rlrun_stream, OBSERVATION, outcome[0])
    else:
        _open_stream(env, OBSERVATION, outcome[0], kwargs.get("seed"))
    return outcome


def _env_step(step: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
    if "_rlrun_stream" not in vars(env):
        _open_stream(env, OBSERVATION, ())
    stream, action = env._rlrun_stream, [*args, *kwargs.values()][0]
    _record(stream, ACTION, action, steps=vars(env).get("num_envs", 1))
    if args and isinstance(action, np.ndarray) and action.dtype.kind == "f":
        kept = _forced(stream, action)
        args = args if kept is None else (kept, *args[1:])
    outcome = step(env, *args, **kwargs)
    _record(stream, OBSERVATION, outcome[0])
    _record(stream, REWARD, outcome[1:-1])
    return outcome


def watch_gymnasium() -> None:
    import gymnasium

    def watch(cls: type) -> None:
        if cls.__name__ != "VectorEnv" and _DELEGATING.isdisjoint(base.__name__ for base in cls.__mro__):
            _intercept(cls, "reset", _env_reset)
            _intercept(cls, "step", _env_step)

    def watch_subclasses(base: Any) -> None:
        def init_subclass(cls: Any, **options: Any) -> None:
            super(base, cls).__init_subclass__(**options)
            watch(cls)

        base.__init_subclass__ = classmethod(init_subclass)

    watch_subclasses(gymnasium.Env)
    watch_subclasses(gymnasium.vector.VectorEnv)


def _gradients(stream: Stream, gradients: list[Any]) -> list[Any]:
    """Record them, and return those to go on with."""
    import torch

    _record(stream, GRADIENT, values := _flat(gradients))
    if not (_SETTINGS["keep_in"] or _SETTINGS["follow"]):
        return gradients
    is_double = any(it.dtype == torch.float64 for it in gradients)
    if (kept := _forced(stream, values if is_double else values.astype(np.float32))) is None:
        return gradients
    parts = torch.from_numpy(kept).split([it.numel() for it in gradients])
    return [own if own.is_sparse else part.view(own.shape).to(own) for part, own in zip(parts, gradients)]  # noqa: B905


def _weights(optimizer: Any) -> list[Any]:
    """Those that are trained, and have their values yet."""
    weights = [it for group in optimizer.param_groups for it in group["params"]]
    return [it for it in weights if it.requires_grad and not (it.is_meta or "Uninitialized" in type(it).__name__)]


def _optimizer_init(init: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    init(optimizer, *args, **kwargs)
    _intercept(type(optimizer), "step", _optimizer_step)
    _open_stream(optimizer, WEIGHTS, _weights(optimizer))


def _optimizer_step(step: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    weights = _weights(optimizer)
    if "_rlrun_stream" not in vars(optimizer):  # a copy
        _open_stream(optimizer, WEIGHTS, weights)
    own = [it.new_zeros(it.shape) if it.grad is None else it.grad for it in weights]
    for weight, gradient in zip(weights, _gradients(optimizer._rlrun_stream, own)):  # noqa: B905
        if weight.grad is not None and weight.grad is not gradient:
            weight.grad.detach().copy_(gradient)
    loss = step(optimizer, *args, **kwargs)
    _record(optimizer._rlrun_stream, OPTIMISER_STEP, weights)
    return loss


def watch_torch() -> None:
    import torch

    _intercept(torch.optim.Optimizer, "__init__", _optimizer_init)


def _adam_init(init: Any, adam: Any, parameters: Any, *args: Any, **kwargs: Any) -> None:
    init(adam, weights := list(parameters), *args, **kwargs)
    adam._rlrun_weights = weights
    _open_stream(adam, WEIGHTS, weights)


def _adam_step(step: Any, adam: Any, *args: Any, **kwargs: Any) -> Any:
    import torch

    autograd: Any = torch.autograd
    grad = autograd.grad
    autograd.grad = lambda *a, **k: tuple(_gradients(adam._rlrun_stream, list(grad(*a, **k))))
    try:
        result = step(adam, *args, **kwargs)
    finally:
        autograd.grad = grad
    _record(adam._rlrun_stream, OPTIMISER_STEP, adam._rlrun_weights)
    return result


def watch_rlrun() -> None:
    """rlrun's Adam is no torch optimiser, and takes the gradient itself. Every release of rlrun has it at this path."""
    from rlrun.nn.adam import Adam

    _intercept(Adam, "__init__", _adam_init)
    _intercept(Adam, "step", _adam_step)
