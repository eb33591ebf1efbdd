"""Read D4RL's layout: one HDF5 file of flat columns, with flags where episodes end."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlrun.datasets.episodes import Dataset, Episode
from rlrun.errors import UsageError

log = logging.getLogger(__name__)

_NEEDED = ("observations", "actions", "rewards", "terminals")
_COLUMNS = (*_NEEDED, "timeouts", "next_observations")
_FLAGS = ("terminals", "timeouts")
_BLOCK_BYTES = 2**23


class D4RLDataset(Dataset):
    """An episode ends at a flag, or where `next_observations` is not what the next row observes."""

    knows_spaces = False

    def __init__(self, path: Path) -> None:
        self.id, self.path = str(path), path
        if not path.is_file():
            raise UsageError(f"There is no dataset file {path}.")
        try:
            with h5py.File(path, "r") as file:
                self._scan(file)
        except OSError as error:
            raise UsageError(f"{path} is cut off, damaged or not an HDF5 file: {error}") from None

    def _scan(self, file: h5py.File) -> None:
        columns = {name: file[name] for name in _COLUMNS if isinstance(file.get(name), h5py.Dataset)}
        if missing := [name for name in _NEEDED if name not in columns]:
            raise UsageError(f"{self.id} is not in D4RL's layout: it lacks the arrays {', '.join(missing)}.")
        if odd := [name for name, column in columns.items() if not column.ndim or column.dtype.kind not in "biuf"]:
            raise UsageError(f"{self.id} is not in D4RL's layout: {odd[0]} is not a column of numbers.")
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            listing = ", ".join(f"{length:,} {name}" for name, length in lengths.items())
            raise UsageError(f"{self.id} is cut off: it has {listing}.")
        observations, actions = columns["observations"], columns["actions"]
        self.steps = len(observations)
        self._discrete = actions.dtype.kind in "iu" and actions.size == self.steps
        ends, highest = [np.array([0, self.steps])], 0
        block = max(1, _BLOCK_BYTES * self.steps // max(1, observations.nbytes))
        for start in range(0, self.steps, block):
            ends.append(start + 1 + np.flatnonzero(_ends(columns, start, start + block)))
            highest = max(highest, int(actions[start : start + block].max())) if self._discrete else 0
        self._bounds = np.unique(np.concatenate(ends))
        self.episodes = len(self._bounds) - 1
        # Where episodes run into a time limit, the file's last row has no flag either.
        unmarked = self.steps and not any(columns[name][-1].any() for name in _FLAGS if name in columns)
        if unmarked and (self.episodes == 1 or columns.keys().isdisjoint(("timeouts", "next_observations"))):
            log.warning(
                "%s does not mark where its episodes end by a time limit, so it reads as %s of up to %s steps. If it "
                "holds more, returns are added up and learned across resets: add an array 'timeouts' that is true on "
                "each episode's last step.",
                self.id, "one episode" if self.episodes == 1 else f"{self.episodes:,} episodes",
                f"{np.diff(self._bounds).max():,}",
            )  # fmt: skip
        self.observation_space = _unbounded(observations)
        self.action_space = spaces.Discrete(highest + 1) if self._discrete else _unbounded(actions)

    def _read(self, indices: Sequence[int], infos: bool) -> Iterator[Episode]:
        with h5py.File(self.path, "r") as file:
            columns = {name: file[name] for name in _COLUMNS if name in file}
            others = self._other_columns(file) if infos else {}
            for index in indices:
                rows = slice(*self._bounds[index : index + 2])
                last, actions = slice(rows.stop - 1, rows.stop), columns["actions"][rows]
                final = columns.get("next_observations", columns["observations"])[last]
                observations = np.concatenate([columns["observations"][rows], final])
                yield Episode(
                    observations=observations if observations.ndim > 1 else observations[:, None],
                    actions=actions.reshape(len(actions), *self.action_space.shape or ()),
                    rewards=columns["rewards"][rows].reshape(len(actions)),
                    terminated=bool(columns["terminals"][last].any()),
                    infos={name: column[rows] for name, column in others.items()},
                    knows_last="next_observations" in columns,
                )

    def _other_columns(self, file: h5py.File) -> dict[str, h5py.Dataset]:
        names: list[str] = []
        file.visit(names.append)
        found = {name: file[name] for name in names if name not in _COLUMNS and isinstance(file[name], h5py.Dataset)}
        return {name.removeprefix("infos/"): it for name, it in found.items() if it.shape[:1] == (self.steps,)}


def _ends(columns: dict[str, h5py.Dataset], start: int, stop: int) -> NDArray[Any]:
    ends = columns["terminals"][start:stop].reshape(-1) != 0
    if "timeouts" in columns:
        ends |= columns["timeouts"][start:stop].reshape(-1) != 0
    if "next_observations" in columns:
        following = columns["observations"][start + 1 : stop + 1].astype(np.float32)
        differs = following != columns["next_observations"][start : start + len(following)].astype(np.float32)
        ends[: len(following)] |= differs.any(tuple(range(1, differs.ndim)))
    return ends


def _unbounded(column: h5py.Dataset) -> spaces.Box:
    shape = column.shape[1:] or (1,)
    return spaces.Box(0, 255, shape, np.uint8) if column.dtype == np.uint8 else spaces.Box(-np.inf, np.inf, shape)
