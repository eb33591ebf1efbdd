"""What every kind of dataset offers: checked episodes, one at a time, in the spaces that they were recorded in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray
from PIL import UnidentifiedImageError

from rlrun.errors import UsageError

Nested = Any  # an array whose first axis is time, or a dict or tuple of the same


@dataclass(frozen=True, kw_only=True)
class Episode:
    observations: Nested  # one more than there are steps
    actions: Nested
    rewards: NDArray[Any]
    terminated: bool
    seed: int | None = None
    infos: dict[str, Nested] = field(default_factory=dict)
    knows_last: bool = True  # whether the last observation is true, and not a repeat of the one before

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def transitions(self) -> int:
        """The steps that can be learned from. Only a termination needs no successor."""
        return len(self) - (not self.knows_last and not self.terminated)


def leaves(nested: Nested, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], NDArray[Any]]]:
    """Each array with its keys, in sorted order. A tuple's keys are "0", "1" and so on."""
    if isinstance(nested, dict | tuple):
        for key, part in sorted(nested.items()) if isinstance(nested, dict) else enumerate(nested):
            yield from leaves(part, (*path, str(key)))
    else:
        yield path, np.asarray(nested)


def mapped(function: Callable[..., Any], *nested: Nested) -> Nested:
    """`function` of the leaves that lie at the same place in each of `nested`."""
    if isinstance(nested[0], dict):
        return {key: mapped(function, *(each[key] for each in nested)) for key in nested[0]}
    if isinstance(nested[0], tuple):
        return tuple(mapped(function, *parts) for parts in zip(*nested, strict=True))
    return function(*nested)


def one_by_one(nested: Nested, count: int) -> Iterator[Any]:
    for step in range(count):
        yield mapped(lambda column, step=step: column[step], nested)


def stacked(values: Sequence[Any]) -> Nested:
    return mapped(lambda *column: np.stack(column), *values)


class Dataset(ABC):
    """Iterate over it for its episodes. Only one is in memory at a time."""

    id: str
    path: Path
    episodes: int
    steps: int
    observation_space: Space[Any]
    action_space: Space[Any]
    knows_spaces = True  # False where they are only guessed from the arrays
    source: dict[str, Any] | None = None  # what rlrun recorded of its making

    @abstractmethod
    def _read(self, indices: Sequence[int], infos: bool) -> Iterator[Episode]: ...

    def __iter__(self) -> Iterator[Episode]:
        """Every episode, without its `infos`."""
        steps = 0
        for episode in self.read(range(self.episodes), infos=False):
            if (steps := steps + len(episode)) > self.steps:
                break
            yield episode
        if steps != self.steps:
            raise UsageError(f"{self.id} is cut off or damaged: its episodes do not add up to {self.steps:,} steps.")

    def read(self, indices: Sequence[int], infos: bool = True) -> Iterator[Episode]:
        if missing := [index for index in indices if not 0 <= index < self.episodes]:
            raise UsageError(f"{self.id} has no episode {missing[0]}. They are numbered 0 to {self.episodes - 1}.")
        found = self._read(indices, infos)
        for index in indices:
            try:
                episode = next(found)
                problem = _problem(episode)
            except UnidentifiedImageError:
                fix = 'If they are raw, add "jpeg_encoding": false to its metadata.json.'
                raise UsageError(f"The images of {self.id} are not the JPEG that its metadata implies. {fix}") from None
            except (OSError, KeyError, ValueError, IndexError, TypeError, AssertionError, RuntimeError) as error:
                raise UsageError(f"{self.id} is cut off or damaged: cannot read episode {index}: {error}") from None
            if problem:
                raise UsageError(f"Episode {index} of {self.id} {problem}. Mend the dataset, or collect it again.")
            yield episode


def _problem(episode: Episode) -> str | None:
    steps = len(episode)
    if not steps:
        return "has no steps"
    expected = {"observations": steps + 1, "actions": steps, "rewards": steps}
    for part, length in expected.items():
        for path, column in leaves(getattr(episode, part), (part,)):
            name = "/".join(path)
            if len(column) != length:
                return f"is cut off: it has {steps} rewards, and {len(column)} {name} in place of {length}"
            if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
                kind = "NaN" if np.isnan(column).any() else "an infinite value"
                return f"holds {kind} in {name}, at step {np.argwhere(~finite)[0, 0]}"
    return None
