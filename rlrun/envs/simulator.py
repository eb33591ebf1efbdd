"""What every library's adapter offers: a batch of environments that read and write fixed NumPy arrays.

Nothing at this level imports torch, so a worker process starts in a fraction of the time.
"""

import math
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from rlrun.envs.spaces import Actions, DiscreteActions, Observations
from rlrun.envs.team import Team, TeamSpaces, agents_axis

DEFAULT_FPS = 30.0
_ALIGNMENT = 64


@dataclass(frozen=True, kw_only=True)
class Description:
    observations: Observations
    actions: Actions
    team: Team | None = None  # if there are several agents. `observations` and `actions` are then each one's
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


Layout = tuple[tuple[int, ...], type]  # the shape and dtype of one environment's row


class ArraySpec(NamedTuple):
    key: tuple[str, ...] | None  # in a transition. One that is also under "next" takes that value after each step
    layout: Callable[[Description], Layout]


def _seen(observations: Observations, *axes: int) -> Layout:
    return (*axes, *observations.shape), observations.dtype


def _observation(env: Description) -> Layout:
    return _seen(env.observations, *agents_axis(env.team))


def _action(env: Description) -> Layout:
    agents = agents_axis(env.team)
    return (agents, np.int64) if isinstance(env.actions, DiscreteActions) else ((*agents, env.actions.size), np.float32)


def _mask(env: Description) -> Layout:
    return (*agents_axis(env.team), env.actions.size if isinstance(env.actions, DiscreteActions) else 0), np.bool_


def _each_agent(dtype: type) -> Callable[[Description], Layout]:
    return lambda env: (agents_axis(env.team) or (0,), dtype)


def _global_state(env: Description) -> Layout:
    return _seen((env.team and env.team.global_state) or Observations((0,)))


@dataclass(frozen=True, kw_only=True, slots=True)
class Arrays:
    """One transition of a batch, with a row for each environment.

    A field that is declared here is allocated, shared with workers, passed through `Observed`, and put in
    `BatchedEnv.transition`, unless it is empty. An adapter only has to write it.

    With a team, observations, actions and masks have an axis of agents. `reward` is then their mean, and `terminated`
    and `truncated` are the whole episode's.
    """

    observation: Annotated[NDArray[Any], ArraySpec(("observation",), _observation)]
    action: Annotated[NDArray[Any], ArraySpec(("action",), _action)]
    next_observation: Annotated[NDArray[Any], ArraySpec(("next", "observation"), _observation)]
    reward: Annotated[NDArray[np.float64], ArraySpec(("next", "reward"), lambda _: ((), np.float64))]
    terminated: Annotated[NDArray[np.bool_], ArraySpec(("next", "terminated"), lambda _: ((), np.bool_))]
    truncated: Annotated[NDArray[np.bool_], ArraySpec(("next", "truncated"), lambda _: ((), np.bool_))]
    # The legal actions. An environment without a mask leaves both false, and its transition lacks them.
    action_mask: Annotated[NDArray[np.bool_], ArraySpec(("action_mask",), _mask)]
    next_action_mask: Annotated[NDArray[np.bool_], ArraySpec(("next", "action_mask"), _mask)]
    # What the episode has last said of itself: 1 for a success, -1 for a failure, and 0 for nothing.
    success: Annotated[NDArray[np.int8], ArraySpec(None, lambda _: ((), np.int8))]
    # The rest are empty without a team. An agent is alive if it acts, and terminated if it has no future to value: it
    # has terminated, or it is absent. One that has just been truncated is neither.
    agent_reward: Annotated[NDArray[np.float64], ArraySpec(None, _each_agent(np.float64))]
    alive: Annotated[NDArray[np.bool_], ArraySpec(("alive",), _each_agent(np.bool_))]
    next_alive: Annotated[NDArray[np.bool_], ArraySpec(("next", "alive"), _each_agent(np.bool_))]
    agent_terminated: Annotated[NDArray[np.bool_], ArraySpec(("next", "agent_terminated"), _each_agent(np.bool_))]
    global_state: Annotated[NDArray[Any], ArraySpec(("global_state",), _global_state)]
    next_global_state: Annotated[NDArray[Any], ArraySpec(("next", "global_state"), _global_state)]

    def rows(self, chosen: slice) -> "Arrays":
        """A view of some environments."""
        return Arrays(**{name: getattr(self, name)[chosen] for name in ARRAY_SPECS})


ARRAY_SPECS: dict[str, ArraySpec] = {name: hint.__metadata__[0] for name, hint in Arrays.__annotations__.items()}


def allocate(description: Description, count: int, memory: Callable[[int], mmap.mmap] | None = None) -> Arrays:
    """Zeroed arrays in one block, which `memory` provides given its size."""
    places, size = [], 0
    for name, spec in ARRAY_SPECS.items():
        shape, dtype = spec.layout(description)
        places.append((name, (count, *shape), dtype, size))
        size += math.ceil(count * math.prod(shape) * np.dtype(dtype).itemsize / _ALIGNMENT) * _ALIGNMENT
    block = memory(size) if memory else mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    return Arrays(**{name: np.ndarray(shape, dtype, block, start) for name, shape, dtype, start in places})


class Simulator(ABC):
    """An episode must be a function of its seed and its actions. Nothing is ever reset unasked."""

    description: Description
    arrays: Arrays

    def use_arrays(self, arrays: Arrays) -> None:
        """Read and write these from now on. A worker passes its rows of shared memory, before the first reset."""
        self.arrays = arrays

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

    def team_spaces(self) -> TeamSpaces | None:
        """Each agent's own spaces. None without a team, and across worker processes."""
        return None

    def snapshot(self) -> str | None:
        """The whole batch as it is now, for `load`, if replaying its episodes would not restore it."""
        return None

    def load(self, snapshot: str) -> None:
        """Go back to a `snapshot`, and write its `observation`."""
        raise NotImplementedError

    def doubts(self) -> list[str]:
        """Warnings about the environment that have come up since the last call."""
        return []

    def attributes(self) -> list[dict[str, str]]:
        """For each environment, values that a replayed episode must also reproduce."""
        return [{} for _ in self.arrays.reward]

    @abstractmethod
    def close(self) -> None: ...
