"""Find an environment's action mask, and read it as one flag for each action that algorithms number."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.envs.checks import MisfitError, brief

KEY = "action_mask"
METHOD = "action_masks"  # sb3-contrib's name
IGNORE = "To ignore the mask, set env.action_mask=false."

Mask = NDArray[np.bool_]
Source = Callable[[Any, Any, Any], Any]  # (environment, observation, info) -> its mask, or None


def _entry(values: Any) -> Any:
    return values.get(KEY) if isinstance(values, Mapping) else None


def given(observation: Any, info: Any) -> Any:
    """The mask in one agent's info or else in its observation, or None."""
    return _entry(observation) if (mask := _entry(info)) is None else mask


def mask_source(env: Any, observation: Any, info: Any) -> Source | None:
    """Where an environment that returned these keeps its mask, if it has one."""
    if _entry(info) is not None:
        return lambda env, observation, info: _entry(info)
    if _entry(observation) is not None:
        return lambda env, observation, info: _entry(observation)
    if env.has_wrapper_attr(METHOD) and callable(env.get_wrapper_attr(METHOD)):
        return lambda env, observation, info: env.get_wrapper_attr(METHOD)()
    return None


def as_mask(value: Any, counts: Sequence[int], is_over: bool = False) -> Mask:
    """`counts` has the options of each choice that an action is made of.

    With several choices, `value` has a flag for each option of each, or else for each of their combinations. Once an
    episode `is_over` no action follows, so the mask may be missing or empty, and then allows all.
    """
    size = int(np.prod(counts)) if len(counts) > 1 else counts[0]
    if value is None and not is_over:
        raise MisfitError("an action mask came with the first reset, but not since", f"Always give one. {IGNORE}")
    mask = np.ones(size, np.bool_) if value is None else _flags(value)
    if value is not None and len(counts) > 1 and len(mask) == sum(counts):
        mask = functools.reduce(np.logical_and.outer, np.split(mask, np.cumsum(counts)[:-1])).ravel()
    if len(mask) != size:
        wanted = size if len(counts) == 1 else f"{sum(counts)}, one for each option of each choice"
        raise MisfitError(f"the action mask has {len(mask)} flags, and should have {wanted}", IGNORE)
    if mask.any():
        return mask
    if is_over:
        return ~mask
    fix = "End the episode in that step, or always allow an action that does nothing."
    raise MisfitError(f"the action mask {brief(value)} allows no action, but the episode goes on", fix)


def _flags(value: Any) -> Mask:
    try:
        flags = np.concatenate(value, axis=None) if isinstance(value, tuple) else np.ravel(value)
        if flags.dtype == np.bool_ or ((flags == 0) | (flags == 1)).all():
            return flags.astype(np.bool_)
    except (TypeError, ValueError):
        pass
    raise MisfitError(f"the action mask is {brief(value)}", f"Give 1 for each legal action, and else 0. {IGNORE}")


def legal_actions(mask: Mask, draws: NDArray[Any]) -> NDArray[np.int64]:
    """A uniform choice among each row's legal actions, given a number from [0, 1) for each row."""
    so_far = mask.cumsum(-1)
    return (so_far <= (draws * so_far[..., -1])[..., None]).sum(-1)
