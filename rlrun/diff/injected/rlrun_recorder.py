"""Record what a script hands to its environments and to torch's optimisers, and what comes back.

It runs in the script's own Python, which may be 3.9 and has no rlrun. A reset with a seed starts a new stream, so that
it is all the same whether an environment is kept or made anew.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from rlrun_events import (
    ACTION,
    GRADIENT,
    OBSERVATION,
    OPTIMISER_STEP,
    REWARD,
    SETTINGS,
    WEIGHTS,
    Stream,
    forced,
    open_stream,
    record,
)

# These pass steps on to other environments, which are recorded.
_DELEGATING = {"Wrapper", "VectorWrapper", "VectorEnvWrapper", "SyncVectorEnv", "AsyncVectorEnv"}

_thread = threading.local()
_unopened: dict[int, list[Any]] = {}  # by process, the optimisers whose first weights have yet to be recorded
_loss = {"sum": 0.0, "is_used": False}  # of what was differentiated for the next gradient


def _intercept(cls: Any, name: str, around: Callable[..., Any]) -> None:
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
        record(env._rlrun_stream, OBSERVATION, outcome[0])
    else:
        open_stream(env, OBSERVATION, outcome[0], kwargs.get("seed"))
    return outcome


def _env_step(step: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
    _open_optimizers()
    if "_rlrun_stream" not in vars(env):
        open_stream(env, OBSERVATION, ())
    stream, action = env._rlrun_stream, [*args, *kwargs.values()][0]
    record(stream, ACTION, action, steps=vars(env).get("num_envs", 1))
    if args and isinstance(action, np.ndarray) and action.dtype.kind == "f":
        kept = forced(stream, action)
        args = args if kept is None or kept.size != action.size else (kept.reshape(action.shape), *args[1:])
    outcome = step(env, *args, **kwargs)
    record(stream, OBSERVATION, outcome[0])
    record(stream, REWARD, outcome[1:-1])
    return outcome


def _watch_subclasses(base: Any) -> None:
    def init_subclass(cls: Any, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        if cls.__name__ != "VectorEnv" and _DELEGATING.isdisjoint(it.__name__ for it in cls.__mro__):
            _intercept(cls, "reset", _env_reset)
            _intercept(cls, "step", _env_step)

    base.__init_subclass__ = classmethod(init_subclass)


def watch_gymnasium() -> None:
    import gymnasium

    _watch_subclasses(gymnasium.Env)
    _watch_subclasses(gymnasium.vector.VectorEnv)


def watch_pettingzoo() -> None:
    _watch_subclasses(sys.modules["pettingzoo.utils.env"].ParallelEnv)


def watch_vmas() -> None:
    _intercept(sys.modules["vmas.simulator.environment.environment"].Environment, "step", _env_step)


def _gradients(stream: Stream, gradients: list[Any]) -> list[Any]:
    """Record them, and return those to go on with."""
    import torch

    values, table = record(stream, GRADIENT, gradients, loss=_loss["sum"])
    _loss["is_used"] = True
    if not (SETTINGS["keep_in"] or SETTINGS["follow"]):
        return gradients
    is_double = any(it.dtype == torch.float64 for it in gradients)
    kept_table, kept = forced(stream, table), forced(stream, values if is_double else values.astype(np.float32))
    if kept_table is None or kept is None or kept.size != values.size:
        return gradients
    if len(table) and sorted(table[:, 0]) == sorted(kept_table[:, 0]):  # its parameters may be in another order
        apart = np.linalg.norm(table[:, None, 2:] - kept_table[:, 2:], axis=2)
        nearest = np.where(table[:, :1] == kept_table[:, 0], np.nan_to_num(apart), np.inf).argmin(1)
        theirs = np.split(kept, kept_table[:-1, 0].cumsum().astype(int))
        kept = np.concatenate([theirs[it] for it in nearest])
    parts = torch.from_numpy(kept).split([it.numel() for it in gradients])
    return [own if own.is_sparse else part.view(own.shape).to(own) for part, own in zip(parts, gradients)]  # noqa: B905


def _note_loss(losses: Any) -> None:
    if _loss["is_used"]:
        _loss.update(sum=0.0, is_used=False)
    for loss in losses if isinstance(losses, (list, tuple)) else [losses]:
        if hasattr(loss, "numel") and loss.numel() == 1:
            _loss["sum"] += loss.item()


def _backward(backward: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
    _note_loss(tensors)
    return backward(tensors, *args, **kwargs)


def _weights(optimizer: Any) -> list[Any]:
    """Those that are trained, and have their values yet."""
    weights = [it for group in optimizer.param_groups for it in group["params"]]
    return [it for it in weights if it.requires_grad and not (it.is_meta or "Uninitialized" in type(it).__name__)]


def _optimizer_init(init: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    """The first weights count once they are used, since a script may yet initialise or load them."""
    import torch

    def before_forward(*_: Any) -> None:
        hook.remove()
        _open_optimizers()

    init(optimizer, *args, **kwargs)
    _intercept(type(optimizer), "step", _optimizer_step)
    _unopened.setdefault(os.getpid(), []).append(optimizer)
    hook = torch.nn.modules.module.register_module_forward_pre_hook(before_forward)


def _open_optimizers() -> None:
    for optimizer in _unopened.pop(os.getpid(), ()):
        open_stream(optimizer, WEIGHTS, _weights(optimizer))


def _optimizer_step(step: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    _open_optimizers()
    weights = _weights(optimizer)
    if "_rlrun_stream" not in vars(optimizer):  # a copy
        open_stream(optimizer, WEIGHTS, weights)
    own = [it.new_zeros(it.shape) if it.grad is None else it.grad for it in weights]
    for weight, gradient in zip(weights, _gradients(optimizer._rlrun_stream, own)):  # noqa: B905
        if weight.grad is not None and weight.grad is not gradient:
            weight.grad.detach().copy_(gradient)
    loss = step(optimizer, *args, **kwargs)
    record(optimizer._rlrun_stream, OPTIMISER_STEP, weights)
    return loss


def watch_torch() -> None:
    import torch

    _intercept(torch.optim.Optimizer, "__init__", _optimizer_init)
    _intercept(torch.autograd, "backward", _backward)


def _adam_init(init: Any, adam: Any, parameters: Any, *args: Any, **kwargs: Any) -> None:
    init(adam, weights := list(parameters), *args, **kwargs)
    adam._rlrun_weights = weights
    open_stream(adam, WEIGHTS, weights)


def _adam_step(step: Any, adam: Any, *args: Any, **kwargs: Any) -> Any:
    import torch

    def recorded(outputs: Any, *more: Any, **options: Any) -> tuple[Any, ...]:
        _note_loss(outputs)
        return tuple(_gradients(adam._rlrun_stream, list(grad(outputs, *more, **options))))

    autograd: Any = torch.autograd
    grad, autograd.grad = autograd.grad, recorded
    try:
        result = step(adam, *args, **kwargs)
    finally:
        autograd.grad = grad
    record(adam._rlrun_stream, OPTIMISER_STEP, adam._rlrun_weights)
    return result


def watch_rlrun() -> None:
    """rlrun's Adam is no torch optimiser, and takes the gradient itself. Every release of rlrun has it at this path."""
    from rlrun.nn.adam import Adam

    _intercept(Adam, "__init__", _adam_init)
    _intercept(Adam, "step", _adam_step)
