"""Store each frame of image observations once, however many stacks and transitions it is in."""

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.data.storage import Storage

KEY = "frame_numbers"
_SPARE = 0.1  # for the frames that episodes start from, which belong to no step


def frames_needed(rows: int, rollout_rows: int, stack: int) -> int:
    return int(rows * (1 + _SPARE)) + (rollout_rows + 1) * (stack + 1) * 2


class FramePool:
    """A transition keeps `stack` + 1 frame numbers: all but the last are its observation, all but the first its next.

    If episodes are very short, the pool wraps before the rows do. The oldest rows are then given up early.
    """

    def __init__(self, storage: Storage, rollout: TensorDict, stack: int, capacity: int) -> None:
        """`rollout`, [steps, envs], is refilled by its owner. `capacity` is that of the rows."""
        self.storage, self._stack = storage, stack
        steps, envs = rollout.batch_size
        self._present, self._next = (
            rollout[key].unflatten(2, (stack, -1)).numpy() for key in ("observation", ("next", "observation"))
        )
        self._flags = (rollout["next", "terminated"].numpy(), rollout["next", "truncated"].numpy())
        self._incoming = TensorDict(frame=torch.zeros(1, *self._next.shape[3:], dtype=torch.uint8), batch_size=[1])
        self._frame = self._incoming["frame"].numpy()
        storage.reserve(self._incoming)
        self._feed = storage.feeder(self._incoming)
        self.numbers = torch.zeros(steps, envs, stack + 1, dtype=torch.int64)  # of the latest rollout
        self.stacks = torch.full((envs, stack), -1)  # each environment's present one; -1 after an episode's end
        self.earliest = torch.zeros(capacity, dtype=torch.int64)  # the first frame needed by a row, or any after it

    def _push(self, frame: np.ndarray) -> int:
        self._frame[0] = frame
        self._feed()
        return self.storage.written - 1

    def take_rollout(self, oldest: int, written: int) -> int:
        """Store the rollout that is to follow rows `oldest` to `written`. Returns the oldest that stays whole."""
        stacks, numbers, earliest = self.stacks.numpy(), self.numbers.numpy(), self.earliest.numpy()
        for step, env in np.ndindex(*numbers.shape[:2]):
            if stacks[env, 0] < 0:
                frames = self._present[step, env]
                for place, frame in enumerate(frames):
                    repeated = place and np.array_equal(frame, frames[place - 1])
                    stacks[env, place] = stacks[env, place - 1] if repeated else self._push(frame)
            numbers[step, env] = [*stacks[env], self._push(self._next[step, env, -1])]
            stacks[env] = -1 if any(flag[step, env] for flag in self._flags) else numbers[step, env, 1:]
        first = np.minimum.accumulate(numbers[..., 0].min(1)[::-1])[::-1].repeat(len(stacks))
        earliest[(written + np.arange(len(first))) % len(earliest)] = first
        oldest = max(oldest, written + len(first) - len(earliest))
        while earliest[oldest % len(earliest)] < self.storage.written - self.storage.capacity:
            oldest += 1
        return oldest

    def observation(self, numbers: Tensor, following: bool) -> Tensor:
        """The stacks that rows with these frame numbers observe, or with `following` observe next."""
        chosen = numbers[:, 1:] if following else numbers[:, :-1]
        return self.storage.column("frame", chosen % self.storage.capacity).flatten(1, 2)
