"""Between an episode as it is stored, in the environment's own spaces, and as rlrun's algorithms see it."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.datasets.episodes import Dataset, Episode, Nested, one_by_one, stacked
from rlrun.envs.batched import BatchedEnv
from rlrun.envs.observing import CHANGES, Change, changes_of
from rlrun.envs.simulator import Native
from rlrun.envs.spaces import (
    DiscreteActions,
    action_decoder,
    action_encoder,
    observation_decoder,
    observation_encoder,
)
from rlrun.errors import UsageError

_SLACK = 1e-3  # by which a stored action may pass its bound, for rounding


def _outline(space: Space[Any]) -> Any:
    """What two spaces must share for the values of one to be read as the other's."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return {
            key: _outline(part) for key, part in (space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        }
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # Minari forgets their dtypes
        return (
            "choices",
            np.ravel(getattr(space, "n", None) or getattr(space, "nvec", 0)).tolist(),
            np.ravel(space.start).tolist(),
        )
    return space.shape if isinstance(space, spaces.Box) else repr(space)


def _as_observed(env: BatchedEnv) -> spaces.Box:
    shape = env.observations.shape
    return spaces.Box(0, 255, shape, np.uint8) if env.observations.is_image else spaces.Box(-np.inf, np.inf, shape)


def own_spaces(env: BatchedEnv) -> Native:
    """For a library without Gymnasium's spaces, they are those that algorithms see."""
    size = env.actions.size
    actions: Space[Any] = (
        spaces.Discrete(size) if isinstance(env.actions, DiscreteActions) else spaces.Box(-1, 1, (size,))
    )
    return env.simulator.native() or Native(_as_observed(env), actions)


class Writer:
    """Observations that rlrun's transforms have changed are stored as they were observed."""

    def __init__(self, env: BatchedEnv, settings: EnvSettings) -> None:
        self.native = own_spaces(env)
        if settings.from_pixels or settings.listed(*CHANGES):
            self.native = Native(_as_observed(env), self.native.action_space)
        elif (spec := self.native.spec) and (limits := [each.value for each in settings.listed("step_limit")]):
            limit = min([*limits, spec.max_episode_steps or limits[0]])
            self.native = self.native._replace(spec=dataclasses.replace(spec, max_episode_steps=limit))
        self._observation = observation_decoder(self.native.observation_space)
        self._decode = action_decoder(self.native.action_space, settings.action_encoding)[1]

    def observations(self, observed: NDArray[Any]) -> Nested:
        return stacked([self._observation(each) for each in observed])

    def actions(self, chosen: NDArray[Any]) -> Nested:
        return stacked(list(self._decode(chosen)))


class Reader:
    """Refuses a dataset whose spaces are not the environment's."""

    def __init__(self, dataset: Dataset, env: BatchedEnv, settings: EnvSettings) -> None:
        self._dataset, self._env, self._id = dataset, env, settings.id
        native, stored = own_spaces(env), dataset.observation_space
        self.clipped = 0  # steps read so far whose action was past a bound by over half of the Box's width
        self._encode = None
        self._changes: list[Change] = []
        if _outline(stored) == _outline(native.observation_space) and not settings.from_pixels:
            observations, self._encode = observation_encoder(native.observation_space, settings.find_images)
            if env.simulator.native():  # otherwise the spaces are those after the changes
                self._changes = changes_of(observations, settings.listed(*CHANGES), False)[1]
        elif _outline(stored) != env.observations.shape:
            raise self._mismatch("observations", stored, _as_observed(env) if settings.from_pixels else native[0])

        ours, theirs = native.action_space, dataset.action_space
        if not dataset.knows_spaces:
            fits = type(ours) is type(theirs) and ours.shape == theirs.shape
        else:
            fits = _outline(ours) == _outline(theirs) if not isinstance(ours, spaces.Box) else _same_box(ours, theirs)
        if not fits:
            raise self._mismatch("actions", theirs, ours)
        self._action_space, self._encode_actions = ours, action_encoder(ours, settings.action_encoding)

    def _mismatch(self, part: str, stored: Space[Any], wanted: Space[Any]) -> UsageError:
        return UsageError(
            f"The dataset's spaces are not the environment's: the {part} of {self._dataset.id} are {stored}, and those "
            f"of {self._id} are {wanted}. Name the environment that it was recorded in, with env= or env.id=."
        )

    def observations(self, episode: Episode) -> NDArray[Any]:
        rows, wanted = episode.observations, self._env.observations
        try:
            if self._encode:
                rows = [self._encode(each) for each in one_by_one(rows, len(episode) + 1)]
            for change in self._changes:
                rows = [change(each, 0, step == 0) for step, each in enumerate(rows)]
            return np.asarray(rows, wanted.dtype).reshape(len(episode) + 1, *wanted.shape)
        except (ValueError, IndexError, TypeError, KeyError) as error:
            raise UsageError(f"{self._dataset.id} holds observations that do not fit its own space: {error}") from None

    def actions(self, episode: Episode) -> NDArray[Any]:
        """Continuous ones are clipped to their bounds, as the environment would have."""
        wanted = self._env.actions
        try:
            encoded = self._encode_actions(episode.actions)
            if not isinstance(wanted, DiscreteActions):
                self._count_clipped(episode)
                return encoded.reshape(len(episode), wanted.size).astype(np.float32)
            if encoded.min() < 0 or encoded.max() >= wanted.size:
                raise ValueError("one is out of range")
            return encoded.reshape(len(episode)).astype(np.int64)
        except (ValueError, IndexError, TypeError, KeyError) as error:
            space = f"the space of {self._id}, {self._action_space}"
            raise UsageError(f"{self._dataset.id} holds actions that do not fit {space}: {error}.") from None

    def _count_clipped(self, episode: Episode) -> None:
        if isinstance(box := self._action_space, spaces.Box):
            actions, low, high = np.reshape(episode.actions, (len(episode), -1)), box.low.ravel(), box.high.ravel()
            excess = np.abs(actions - actions.clip(low, high))
            self.clipped += int((excess > high / 2 - low / 2 + _SLACK).any(1).sum())


def _same_box(ours: spaces.Box, theirs: Space[Any]) -> bool:
    if not isinstance(theirs, spaces.Box) or ours.shape != theirs.shape:
        return False
    return np.allclose(ours.low, theirs.low, atol=_SLACK) and np.allclose(ours.high, theirs.high, atol=_SLACK)
