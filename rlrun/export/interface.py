"""The names, shapes and types of an exported file's inputs and outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.envs import masks
from rlrun.envs.checks import brief
from rlrun.export.episodes import Step
from rlrun.export.fields import fields_of

BATCH = "batch"


class Port(NamedTuple):
    """An input or an output."""

    name: str
    role: str  # observation, action_mask, last_reward, state, action or next_state
    shape: tuple[int, ...]  # of one row
    dtype: str
    meaning: str

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"shape": [BATCH, *self.shape]}


class Interface:
    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        steps: Sequence[Step],
        sees_reward: bool,
        state_size: int,
    ) -> None:
        """No space declares a mask, so `steps` show its size and whether the observation holds it."""
        self.observations, self.actions = list(fields_of(observation_space)), list(fields_of(action_space))
        self.state_size = state_size
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.mask_size = 0 if steps[0].mask is None else len(_flags(steps[0].mask))
        held = self._held_mask(steps)
        self.mask_inputs = held  # the places of the inputs that make up the mask

        prefix = [] if isinstance(observation_space, spaces.Dict) else ["observation"]
        for place, field in enumerate(self.observations):
            name = ".".join(map(str, [*prefix, *field.path])) or "observation"
            meaning = brief(field.space) + ", which is also the mask" * (place in held)
            self._add(self.inputs, "observation", field.shape, meaning, name)
        if self.mask_size and not held:
            self.mask_inputs = [len(self.inputs)]
            self._add(self.inputs, masks.KEY, (self.mask_size,), "1 where legal, and else 0")
        if sees_reward:
            self._add(self.inputs, "last_reward", (), "the reward of the step before; 0 at an episode's start")
        if state_size:
            self._add(self.inputs, "state", (state_size,), "the memory; zeros at an episode's start")
        for field in self.actions:
            name = ".".join(map(str, ["action", *field.path]))
            self._add(self.outputs, "action", field.shape, brief(field.space), name, field.dtype.name)
        if state_size:
            self._add(self.outputs, "next_state", (state_size,), f"the next step's {self.inputs[-1].name}")

    def _held_mask(self, steps: Sequence[Step]) -> list[int]:
        named = {place: it for place, it in enumerate(self.observations) if it.path[:1] == (masks.KEY,)}
        if not (self.mask_size and named):
            return []
        held = (_flags(tuple(field.read(step.observation) for field in named.values())) for step in steps)
        # Training prefers a mask in the info, which need not be the same.
        return list(named) if all(map(np.array_equal, held, (_flags(step.mask) for step in steps))) else []

    def _add(
        self, ports: list[Port], role: str, shape: tuple[int, ...], meaning: str, name: str = "", dtype: str = "float32"
    ) -> None:
        name = name or role
        while any(name == port.name for port in (*self.inputs, *self.outputs)):  # a Dict may have the key "state"
            name += "_"
        ports.append(Port(name, role, tuple(map(int, shape)), dtype, meaning))

    def row(self, step: Step, state: NDArray[Any]) -> list[NDArray[np.float32]]:
        """The inputs for one step, without a batch axis."""
        others = {masks.KEY: _flags(step.mask) if self.mask_size else None, "last_reward": step.reward, "state": state}
        values: list[Any] = [field.read(step.observation) for field in self.observations]
        values += [others[port.role] for port in self.inputs[len(values) :]]
        return [np.array(value, np.float32) for value in values]

    def to_json(self) -> dict[str, Any]:
        return {"inputs": [it.to_json() for it in self.inputs], "outputs": [it.to_json() for it in self.outputs]}


def _flags(mask: Any) -> NDArray[np.bool_]:
    return (np.concatenate(mask, axis=None) if isinstance(mask, tuple) else np.ravel(mask)) != 0
