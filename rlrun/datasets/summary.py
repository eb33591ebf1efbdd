"""What one pass over a dataset tells: its returns, and a hash of its content."""

import hashlib
from array import array
from typing import Any

import numpy as np

from rlrun.config.dataset import recorded_env
from rlrun.datasets.episodes import Dataset, Episode, leaves


class Summary:
    def __init__(self) -> None:
        self.returns, self.lengths = array("d"), array("q")
        self.terminated = 0
        self._digest = hashlib.sha256()

    def add(self, episode: Episode) -> None:
        self.returns.append(float(episode.rewards.sum(dtype=np.float64)))
        self.lengths.append(len(episode))
        self.terminated += episode.terminated
        self._digest.update(f"{episode.terminated} {episode.transitions}".encode())
        for path, column in leaves((episode.observations, episode.actions, episode.rewards)):
            # Training sees float32, and the bits below that may depend on the machine that made the data.
            seen = column.astype(np.float32) if column.dtype.kind == "f" else column
            self._digest.update(f"{path} {seen.shape}".encode() + seen.tobytes())

    @property
    def hash(self) -> str:
        return self._digest.hexdigest()[:16]


def describe(dataset: Dataset) -> dict[str, Any]:
    """Plain data, for `rlrun dataset info`. It reads every step, so it also finds any damage."""
    summary = Summary()
    for episode in dataset:
        summary.add(episode)
    returns = np.array(summary.returns)
    quantiles = zip(("min", "q25", "median", "q75", "max"), np.quantile(returns, np.linspace(0, 1, 5)), strict=True)
    return {
        "id": dataset.id,
        "path": str(dataset.path),
        "hash": summary.hash,
        "env": (recorded_env(dataset.id) or {}).get("id"),
        "episodes": dataset.episodes,
        "steps": dataset.steps,
        "terminated": summary.terminated,
        "observation_space": " ".join(str(dataset.observation_space).split()),
        "action_space": " ".join(str(dataset.action_space).split()),
        "length": {"min": min(summary.lengths), "mean": dataset.steps / dataset.episodes, "max": max(summary.lengths)},
        "return": {
            name: float(value) for name, value in [("mean", returns.mean()), ("std", returns.std()), *quantiles]
        },
        "source": dataset.source,
    }
