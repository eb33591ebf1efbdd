"""Read and set all that a VMAS scenario holds, which VMAS has no call for.

Replaying episodes would not restore it: its noise is drawn for the whole batch, and whether it looks for a collision
in one environment depends on the others.
"""

import json
from collections.abc import Iterator, Mapping
from enum import Enum
from types import ModuleType
from typing import Any

from torch import Tensor

Route = tuple[Any, ...]  # attributes, keys and positions, from the scenario down


def _parts(holder: Any) -> Any:
    """Where an object keeps its values."""
    return holder if isinstance(holder, list | tuple | dict) else vars(holder)


def _walk(holder: Any, route: Route, seen: set[int]) -> Iterator[tuple[Route, Any]]:
    seen.add(id(holder))
    parts = _parts(holder)
    for key, value in parts.items() if isinstance(parts, dict) else enumerate(parts):
        if not isinstance(key, str | int):
            continue
        if isinstance(value, Tensor | int | float):
            yield from [((*route, key), value)] * (not isinstance(holder, tuple))
        elif id(value) not in seen and _holds_state(value):
            yield from _walk(value, (*route, key), seen)


def _holds_state(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return True
    return hasattr(value, "__dict__") and not (callable(value) or isinstance(value, Enum | ModuleType))


def values_of(scenario: Any) -> tuple[dict[str, Tensor], dict[str, float]]:
    """Its tensors and its plain numbers, each under the route to it."""
    found = {json.dumps(route): value for route, value in _walk(scenario, (), set())}
    tensors = {route: value.detach() for route, value in found.items() if isinstance(value, Tensor)}
    return tensors, {route: value for route, value in found.items() if route not in tensors}


def assign(scenario: Any, values: Mapping[str, Any]) -> None:
    """Raises `LookupError` or `TypeError` if the scenario has no such place, as in a list that has grown since."""
    for route, value in values.items():
        *way, last = json.loads(route)
        holder = scenario
        for key in way:
            holder = _parts(holder)[key]
        _parts(holder)[last] = value
