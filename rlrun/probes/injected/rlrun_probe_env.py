"""The probe environment. It plays the task in $RLRUN_PROBE/task.json, and appends each step to a file beside that.

It runs in the script's own Python, which may be 3.9 with Gymnasium 0.29, and has no rlrun. `tasks.py` in rlrun's
`probes` package describes a task, and `trace.py` reads the files.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import struct
import time
import uuid
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

Array = Any  # NumPy 1.x and 2.x spell its type differently
Data = dict[str, Any]
Outcome = tuple[Array, float, bool, bool, Data]

_copies = itertools.count()


def _folder() -> Path:
    return Path(os.environ["RLRUN_PROBE"])


def _task() -> Data:
    return json.loads((_folder() / "task.json").read_text())


@functools.cache
def _trace_file(process: int) -> int:
    """One for each process, and outside the environment, which may be pickled. Unbuffered, since workers get killed."""
    return os.open(_folder() / f"{uuid.uuid4().hex}.steps", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def register() -> None:
    task = _task()
    entry_point = f"{__name__}:{'Choices' if 'episodes' in task else 'Bandit'}"
    gym.register(task["env_id"], entry_point, max_episode_steps=task["time_limit"], nondeterministic=True)


class _Probe(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **ignored: Any) -> None:
        self.render_mode, self._task, self._copy = render_mode, _task(), next(_copies)
        self._rng: Any = None
        self._draw, self._seedings, self._ended = 0.0, 0, False
        self.observation_space = gym.spaces.Box(0.0, 1.0, (self._task["features"],), np.float32)
        self._choices = self._task["choices"]
        self._low, self._high = (np.array(self._task[end], np.float32) for end in ("low", "high"))
        self.action_space = (
            gym.spaces.Discrete(self._choices) if self._choices else gym.spaces.Box(self._low, self._high)
        )
        _trace_file(os.getpid())

    def reset(self, *, seed: int | None = None, options: Data | None = None) -> tuple[Array, Data]:
        super().reset(seed=seed)
        # The script's seeds are only recorded. Episodes come from a generator that no mistake in seeding can stall.
        self._draw = float(self.np_random.random())
        self._seedings, self._ended = self._seedings + (seed is not None), False
        if self._rng is None:
            fixed = self._task["ignores_seed"]
            self._rng = np.random.default_rng([self._copy] if fixed else [self._task["seed"], self._copy, seed or 0])
        return self._begin(), {}

    def step(self, action: Any) -> Outcome:
        if self._ended:  # some scripts pad an episode to a fixed length
            self._record(action, -1, 0.0)
        else:
            self._outcome = self._play(action)
        observation, reward, terminated, truncated, _ = self._outcome
        reward, self._ended = 0.0 if self._ended else reward, terminated or truncated
        return observation.copy(), reward, terminated, truncated, {}

    def _begin(self) -> Array:
        raise NotImplementedError

    def _play(self, action: Any) -> Outcome:
        raise NotImplementedError

    def render(self) -> Array:
        return np.zeros((64, 64, 3), np.uint8)

    def _record(self, action: Any, question: int, side: float) -> list[float]:
        """The action as numbers. One that is out of range is recorded as it came, for `bounds` to find."""
        values = np.asarray(action, np.float64).ravel().tolist()
        fits = len(values) == (1 if self._choices else len(self._low)) and all(np.isfinite(values))
        if not fits or (self._choices and values[0] not in range(self._choices)):
            raise ValueError(f"The action {action!r} does not belong to {self.action_space}.")
        row = [time.time(), self._copy, self._seedings, self._draw, question, side, *values]
        os.write(_trace_file(os.getpid()), struct.pack(f"<{len(row)}d", *row))
        return values


class Bandit(_Probe):
    def _begin(self) -> Array:
        self._question = int(self._rng.integers(len(self._task["table"])))
        return np.eye(self._task["features"], dtype=np.float32)[self._question]

    def _play(self, action: Any) -> Outcome:
        values, row = self._record(action, self._question, 0.0), self._task["table"][self._question]
        if self._choices:
            reward = row[int(values[0])]
        else:
            distance = np.abs(np.clip(values, self._low, self._high) - row)
            reward = self._task["best"] - np.dot(self._task["weights"], distance ** self._task["power"])
        return np.eye(self._task["features"], dtype=np.float32)[-1], float(reward), True, False, {}


class Choices(_Probe):
    _sequel: tuple[Data, float] | None = None  # what the next episode must be, and its side

    def _begin(self) -> Array:
        if self._sequel:
            self._episode, self._side = self._sequel
        else:
            episodes = self._task["episodes"]
            self._episode = episodes[self._rng.integers(len(episodes))]
            anywhere = not self._choices and self._episode["blends"]
            self._side = self._rng.uniform(-1, 1) if anywhere else 2.0 * self._rng.integers(2) - 1
        self._position = 0
        return self._observe(self._episode["steps"][0])

    def _observe(self, step: Data) -> Array:
        observation = np.zeros(self._task["features"], np.float32)
        share = (1 + step["shows"] * self._side) / 2 if step["shows"] else 0.0
        observation[step["feature"] : step["feature"] + 2] = 1 - share, share
        return observation

    def _play(self, action: Any) -> Outcome:
        episode, steps = self._episode, self._episode["steps"]
        step = steps[self._position]
        (value,) = self._record(action, step["question"], self._side)
        if step["question"] >= 0:
            self._side *= 2 * value - 1 if self._choices else min(max(value, -1.0), 1.0)
        reward = step["pays"] * self._side + step["bonus"] + (step["noise"] and step["noise"] * self._rng.normal())
        reward = float(reward * self._task["scale"])
        self._position += 1
        if self._position < len(steps):
            self._sequel = None
            return self._observe(steps[self._position]), reward, False, False, {}
        self._sequel = episode["then"] and (episode["then"], self._side)
        return self._observe(episode["last"]), reward, episode["terminated"], episode["truncated"], {}
