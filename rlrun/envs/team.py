"""Lay the agents of a multi-agent environment along one axis, padding those whose spaces are smaller."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gymnasium import Space
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.envs.checks import as_array, brief
from rlrun.envs.spaces import (
    Actions,
    ContinuousActions,
    DiscreteActions,
    Observations,
    action_decoder,
    choice_counts,
    observation_encoder,
)
from rlrun.errors import UsageError


@dataclass(frozen=True)
class Team:
    """The agents of an environment, in the order of their axis. They need not cooperate."""

    names: tuple[Any, ...]
    action_sizes: tuple[int, ...]  # each agent's own. The rest of its row of actions is padding
    global_state: Observations | None = None
    gives_masks: bool = False  # of its own, beside those that hide the padding

    def __len__(self) -> int:
        return len(self.names)


def agents_axis(team: Team | None) -> tuple[int, ...]:
    """What an array's shape has after the axis of environments."""
    return () if team is None else (len(team),)


def reader(space: Space[Any], find_images: bool | None) -> tuple[Observations, Callable[[Any], NDArray[Any]]]:
    observations, encode = observation_encoder(space, find_images)
    return observations, encode or functools.partial(as_array, space=space)


class Member:
    """One agent's own spaces, and the translation between them and its rows."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any], settings: EnvSettings) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self._encode = reader(observation_space, settings.find_images)
        self.actions, self._decode = action_decoder(action_space, settings.action_encoding)
        self.discrete = isinstance(self.actions, DiscreteActions)
        self.choices = choice_counts(action_space)

    def observe(self, observation: Any, row: NDArray[Any]) -> None:
        """Write an observation into the start of the agent's row."""
        encoded = self._encode(observation)
        row[: len(encoded)] = encoded

    def decode(self, actions: NDArray[Any]) -> Any:
        """The agent's own actions, from its rows in several environments."""
        return self._decode(actions if self.discrete else actions[:, : self.actions.size])


class TeamSpaces:
    """`observations` and `actions` are those of one padded row. Spaces that cannot share a row are refused."""

    def __init__(self, spaces: Mapping[Any, tuple[Space[Any], Space[Any]]], settings: EnvSettings) -> None:
        self._id = settings.id
        if not spaces:
            raise UsageError(f"{self._id} has no agents.")
        self.members: dict[Any, Member] = {}
        for name, own in spaces.items():
            try:
                self.members[name] = Member(*own, settings)
            except UsageError as error:
                raise UsageError(f"{self._id}, agent {name!r}: {error}") from None
        self.observations, self.actions = self._observations(), self._actions()
        self.team = Team(tuple(spaces), tuple(it.actions.size for it in self.members.values()))

    def _observations(self) -> Observations:
        every = [it.observations for it in self.members.values()]
        if pictured := [
            name for name, it in self.members.items() if it.observations.is_image or it.observations.images
        ]:
            self._require_same(
                "observation", every, "Only vectors are padded to one size, and images are not", pictured[0]
            )
        return max(every, key=lambda it: it.size)

    def _actions(self) -> Actions:
        members = self.members.values()
        self._require_same("action", [it.discrete for it in members], "All must be discrete, or all continuous")
        widest = max((it.actions for it in members), key=lambda it: it.size)
        unbounded = [it.actions for it in members if not getattr(it.actions, "bounded", True)]
        if unbounded and isinstance(first := unbounded[0], ContinuousActions):
            return dataclasses.replace(first, size=widest.size)
        return widest

    def _require_same(self, role: str, values: list[Any], rule: str, model: Any = None) -> None:
        """Each agent's value is that of the agent `model`, or else of the first."""
        by_name = dict(zip(self.members, values, strict=True))
        model = next(iter(by_name)) if model is None else model
        for name, value in by_name.items():
            if value != by_name[model]:
                first, other = (brief(getattr(self.members[it], f"{role}_space")) for it in (model, name))
                raise UsageError(
                    f"{self._id}: the {role}s of {model!r} are {first}, and those of {name!r} are {other}. {rule}."
                )

    def allow_own_actions(self, mask: NDArray[Any]) -> None:
        """Set a mask [..., agents, actions] to forbid the padding alone."""
        for place, size in enumerate(self.team.action_sizes):
            mask[..., place, :size], mask[..., place, size:] = True, False

    @property
    def pads_choices(self) -> bool:
        """Whether some agents have fewer discrete actions, and so need a mask even if the environment has none."""
        return isinstance(self.actions, DiscreteActions) and len(set(self.team.action_sizes)) > 1
