"""Read what a Gymnasium environment returns, and hold it to its spaces and to Gymnasium's interface.

A value with only one possible meaning is taken. One that would be misread is an error. One that is outside its space,
but reaches the algorithm unchanged, is a doubt: real environments overstep their bounds, and are learned all the same.
"""

import math
import re
import reprlib
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.errors import UsageError

OBSERVATION_FIX = "Return observations that lie in observation_space, or correct that space."
_STEP_FIX = (
    "Return (observation, reward, terminated, truncated, info): in place of the old Gym's `done`, terminated is for "
    "the task's own end, and truncated for a time limit."
)
_RESET_FIX = "Define it as `def reset(self, *, seed=None, options=None)`, and return (observation, info)."
_SLACK = 0.1  # of a Box's width, by which an observation may pass its bounds unremarked


class MisfitError(UsageError, ValueError):
    """The environment returned something that cannot be read."""

    def __init__(self, problem: str, fix: str = OBSERVATION_FIX) -> None:
        super().__init__(problem)
        self.fix = fix


def brief(value: Any) -> str:
    """A value or a space, on one short line."""
    with np.printoptions(threshold=8, edgeitems=2, precision=4):
        text = " ".join((repr(value) if isinstance(value, Space | np.ndarray) else reprlib.repr(value)).split())
    return text if len(text) <= 200 else f"{text[:197]}..."


def _misfit(name: str, value: Any, problem: str, space: Space[Any]) -> MisfitError:
    return MisfitError(f"{name} is {brief(value)}, which {problem}. Its space is {brief(space)}")


def _numbers(value: Any) -> NDArray[Any] | None:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        if array.dtype.kind == "O":
            return np.reshape([float(each) for each in array.flat], array.shape)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def as_array(value: Any, space: Any, name: str = "the observation") -> NDArray[Any]:
    """In the shape of `space`. Axes of length 1 may come and go, and the numbers may come in one row."""
    if type(value) is np.ndarray and value.shape == space.shape and value.dtype.kind in "biuf":
        return value
    if (array := _numbers(value)) is None:
        raise _misfit(name, value, "is not made of numbers", space)
    if array.shape == space.shape:
        return array
    wanted = tuple(length for length in space.shape if length != 1)
    if array.squeeze().shape not in (wanted, (np.prod(wanted),)):
        raise _misfit(name, value, f"has the shape {array.shape} and not {space.shape}", space)
    return array.reshape(space.shape)


def as_image(value: Any, space: spaces.Box) -> NDArray[Any]:
    """Pixels are stored as bytes, in which 256 wraps around and 0.9 is black."""
    image = as_array(value, space)
    if image.dtype != np.uint8:
        low, high = image.min(), image.max()
        if not 0 <= low <= high <= 255 or (high <= 1 and (image % 1).any()):
            raise MisfitError(
                f"the observation has {image.dtype} pixels from {low:g} to {high:g}. Its space is {brief(space)}",
                "Scale the pixels to whole numbers from 0 to 255.",
            )
    return image


def as_choices(value: Any, space: Any, ranges: list[range], name: str) -> list[int]:
    """For each element of a Discrete or a MultiDiscrete, its place in its range."""
    places = []
    for number, options in zip(as_array(value, space, name).ravel().tolist(), ranges, strict=True):
        if not options.start <= number < options.stop or number % 1:
            problem = f"is outside its space: {number} is not a whole number from {options[0]} to {options[-1]}"
            raise _misfit(name, value, problem, space)
        places.append(int(number) - options.start)
    return places


def as_parts(value: Any, space: Any, name: str) -> list[Any]:
    """Of a Dict or a Tuple, in its order."""
    keyed = not isinstance(space.spaces, tuple)  # quicker than asking the space's abstract class
    keys = space.spaces if keyed else range(len(space.spaces))
    try:
        if not keyed and len(value) != len(keys):
            raise IndexError
        return [value[key] for key in keys]
    except (KeyError, IndexError, TypeError) as error:
        lacks = f"lacks the key {error}" if isinstance(error, KeyError) else "is not a dict"
        problem = lacks if keyed else f"is not a tuple of {len(space)} parts"
        raise _misfit(name, value, problem, space) from None


def as_reward(value: Any) -> float:
    if isinstance(value, int | float | np.floating):
        return float(value)
    if (array := _numbers(value)) is None:
        raise MisfitError(f"the reward is {brief(value)}, which is not a number", "Return a float at every step.")
    if array.size != 1:
        problem = f"the reward is {brief(value)}, which has the shape {array.shape}"
        raise MisfitError(problem, "Return one float, such as the sum of its parts.")
    return float(array.item())


def as_flag(value: Any, name: str) -> bool:
    if value is True or value is False or value is None or type(value) is np.bool_:
        return bool(value)
    if (array := _numbers(value)) is None or array.size != 1:
        raise MisfitError(f"{name} is {brief(value)}, which is not one truth value", "Return True or False.")
    return bool(array.item())


def non_finite(observations: NDArray[Any], rewards: NDArray[Any]) -> str | None:
    """Names any NaN or infinity among these float32 values, with the fix. Images cannot hold one."""
    # A dot product is NumPy's quickest pass over an array. It also overflows for large values, which are then let by.
    if not math.isfinite(np.vdot(rewards, rewards)) and len(found := rewards[~np.isfinite(rewards)]):
        return f"a reward is {found[0]}. Return finite rewards that fit a float32."
    if observations.dtype == np.uint8 or math.isfinite(np.vdot(observations, observations)):
        return None
    if not len(places := np.argwhere(~np.isfinite(observations))):
        return None
    *row, entry = places[0]
    return (
        f"entry {entry} of an observation is {observations[*row, entry]}, in {brief(observations[*row])}. Return "
        "finite values that fit a float32. For infinite ones, 'env.transforms=[{clip_observations:10}]' would do."
    )


def first_observation(result: Any, space: Space[Any]) -> Any:
    """Of what `reset` returned."""
    if type(result) is tuple and len(result) == 2 and type(result[1]) is dict:
        return result[0]
    paired = isinstance(result, tuple | list) and len(result) == 2
    if not paired or (not isinstance(result[1], Mapping) and _is_observation(result, space)):
        raise MisfitError(f"reset returned {brief(result)}, and not an observation with its info", _RESET_FIX)
    return result[0]


def _is_observation(pair: Any, space: Space[Any]) -> bool:
    two_parts = len(space) == 2 if isinstance(space, spaces.Tuple) else space.shape == (2,)
    return two_parts and np.isscalar(pair[0])


def old_interface(error: Exception) -> MisfitError | None:
    """The mistake in `reset` or `step` that `error` shows, if any. It may surface in any wrapper around them."""
    if found := re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
        return MisfitError(f"reset takes no argument {found[1]!r}", _RESET_FIX)
    *outer, (frame, _) = traceback.walk_tb(error.__traceback__)
    if outer and not isinstance(frame.f_locals.get("self"), gym.Wrapper):  # the environment's own code raised it
        return None
    if frame.f_code.co_name == "reset" and re.search(r"unpack (\(expected 2|non-iterable)", str(error)):
        return MisfitError("reset did not return an observation with its info", _RESET_FIX)
    if found := re.search(r"unpack (?:\(expected 5(?:, got (\d+))?\)|non-iterable (\w+))", str(error)):
        returned = found[2] or f"{found[1] or 'over 5'} values"
        return MisfitError(f"step returned {returned}, and not 5 values", _STEP_FIX)
    return None


def doubt(value: Any, space: Any, name: str = "the observation") -> str | None:
    """How an observation that can be read is nevertheless outside its space, if it clearly is."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space))
        if isinstance(value, Mapping) and (extra := [key for key in value if key not in parts]):
            return f"{name} has the key {extra[0]!r}, which its space {brief(space)} lacks, so the agent never sees it"
        return next(filter(None, (doubt(value[key], part, f"{name}[{key!r}]") for key, part in parts.items())), None)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return None
    array = as_array(value, space, name)
    bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)
    low, high = (np.broadcast_to(bound, array.shape) for bound in bounds)
    with np.errstate(over="ignore", invalid="ignore"):
        outside = (array < low) | (array > high)
        if outside.any():
            width = high.astype(np.float64) - low
            slack = _SLACK * np.where(width < 1e30, width, 1)
            outside = (array < low - slack) | (array > high + slack)
        if array.dtype.kind == "f" and np.dtype(space.dtype).kind != "f" and array.ndim < 2:
            outside |= array % 1 > 0
    if not outside.any():
        return None
    return f"{name} holds {array[outside][0]:g}, which is outside its space {brief(space)}. It is used as it is"
