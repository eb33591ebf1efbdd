"""What every library's adapter offers: a batch of environments that read and write fixed NumPy arrays.

Nothing at this level imports torch, so a worker process starts in a fraction of the time.
"""

import math
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from rlrun.envs.spaces import Actions, DiscreteActions, Observations

DEFAULT_FPS = 30.0
_ALIGNMENT = 64


@dataclass(frozen=True, kw_only=True)
class Description:
    observations: Observations
    actions: Actions
    module: str  # of the environment's class
    has_limit: bool = False  # it ends long episodes by itself
    step_limit: int | None = None  # it leaves that to its caller
    renders: bool = True
    uses_gl: bool = False
    fps: float = DEFAULT_FPS


class Native(NamedTuple):
    """An environment's own spaces, and the `EnvSpec` that makes it again if it has one."""

    observation_space: Space[Any]
    action_space: Space[Any]
    spec: EnvSpec | None = None


class Arrays(NamedTuple):
    """One row for each environment."""

    observation: NDArray[Any]
    action: NDArray[Any]
    next_observation: NDArray[Any]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


def allocate(description: Description, count: int, memory: Callable[[int], mmap.mmap] | None = None) -> Arrays:
    """Zeroed arrays in one block, which `memory` provides given its size."""
    observations, actions = description.observations, description.actions
    observation = (observations.shape, np.uint8 if observations.is_image else np.float32)
    action = ((), np.int64) if isinstance(actions, DiscreteActions) else ((actions.size,), np.float32)
    layout: list[Any] = [observation, action, observation, ((), np.float64), ((), np.bool_), ((), np.bool_)]
    sizes = [count * math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout]
    starts = np.cumsum([0, *(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)]).tolist()
    block = memory(starts[-1]) if memory else mmap.mmap(-1, starts[-1], access=mmap.ACCESS_COPY)
    placed = zip(layout, starts, strict=False)
    return Arrays(*(np.ndarray((count, *shape), dtype, block, start) for (shape, dtype), start in placed))


class Simulator(ABC):
    """An episode must be a function of its seed and its actions. Nothing is ever reset unasked."""

    description: Description
    arrays: Arrays  # a worker replaces them with its rows of shared memory

    @abstractmethod
    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        """Begin an episode in these environments, in ascending order: write their `observation`."""

    def foresee(self, next_seed: Callable[[int], int]) -> None:  # noqa: B027
        """`next_seed(index)` is the seed that an environment's next reset will probably get."""

    def warm_up(self) -> None:  # noqa: B027
        """Compile now whatever `step` needs, so that it does not count as training time."""

    def send(self) -> None:  # noqa: B027
        """Start the next `step` in the background, if this simulator can."""

    @abstractmethod
    def step(self) -> list[int]:
        """Apply `action`, and write the arrays after it. Returns the environments whose episode is over."""

    @abstractmethod
    def render(self, index: int) -> NDArray[Any]:
        """One environment as it is now: uint8 [height, width, 3]."""

    def save(self) -> list[bytes]:
        """Each environment as it is now, for a `Model`. Only those that `open_model` accepts are asked."""
        raise NotImplementedError

    def native(self) -> Native | None:
        """None for a library without Gymnasium's spaces, and across worker processes."""
        return None

    def doubts(self) -> list[str]:
        """Warnings about the environment that have come up since the last call."""
        return []

    def attributes(self) -> list[dict[str, str]]:
        """For each environment, values that a replayed episode must also reproduce."""
        return [{} for _ in self.arrays.reward]

    @abstractmethod
    def close(self) -> None: ...
