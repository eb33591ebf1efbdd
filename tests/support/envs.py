"""Small environments whose right values are known. Use them as `env.id=tests.support.envs:Name-v0`."""

import os
import random
import resource
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACTION_SPACES = {
    "discrete": spaces.Discrete(2),
    "from_five": spaces.Discrete(3, start=5),
    "box": spaces.Box(-1, 1, (2,)),
    "uneven": spaces.Box(np.array([[0.0, -3.0]]), np.array([[10.0, -1.0]]), dtype=np.float64),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "multi": spaces.MultiDiscrete([2, 3], start=[-1, 4]),
    "many": spaces.MultiDiscrete([10] * 5),
    "binary": spaces.MultiBinary([2, 2]),
    "integers": spaces.Box(-1, 1, (2,), np.int8),
    "counts": spaces.Box(0, 1000, (4,), np.int64),
    "amounts": spaces.Box(0, 1000, (4,)),
    "count": spaces.Box(-50, 50, (1,), np.int16),
    "switches": spaces.MultiBinary(11),
    "huge": spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (1,)),
    "wide": spaces.Box(-1e8, 1e8, (1,)),
    "text": spaces.Text(3),
}
ACTION_SPACES["tuple"] = spaces.Tuple([ACTION_SPACES["from_five"], spaces.Dict(a=spaces.MultiDiscrete([2, 2]))])
ACTION_SPACES["mixed"] = spaces.Dict(gear=ACTION_SPACES["from_five"], pedals=spaces.Tuple([ACTION_SPACES["uneven"]]))


class Counter(gym.Env):
    """Observes the step number and pays 1 a step, whatever the action. `length` steps end in a termination."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(
        self, length=None, actions="discrete", nan_at=None, raise_at=None, die_at=None, hang_at=None, token=None
    ):
        self.action_space = ACTION_SPACES[actions]
        self.length, self.nan_at, self.raise_at = length, nan_at, raise_at
        self.die_at, self.hang_at = die_at, hang_at

    def observe(self):
        return np.array([self.t], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.last_action = [action]
        self.t += 1
        if self.t == self.raise_at:
            raise RuntimeError("the simulator broke")
        if self.t == self.die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.t == self.hang_at:
            time.sleep(600)
        return self.observe(), np.nan if self.t == self.nan_at else 1.0, self.t == self.length, False, {}


class Nested(Counter):
    observation_space = spaces.Dict({"parity": spaces.Discrete(2), "time": spaces.Box(0, np.inf, (1, 2))})

    def observe(self):
        return {"parity": self.t % 2, "time": np.full((1, 2), self.t, dtype=np.float32)}


class Words(Counter):
    observation_space = spaces.Text(5)


class Uneven(Counter):
    """Episode k of an evaluation lasts k + 1 steps."""

    def reset(self, *, seed=None, options=None):
        self.length = seed % 100 + 1
        return super().reset(seed=seed)


class Unrepeatable(Counter):
    def observe(self):
        return np.array([os.urandom(1)[0] + os.urandom(1)[0] / 256], dtype=np.float32)


class Ageing(Counter):
    """Counts its episodes, which no replay of one episode restores."""

    age = 0

    def reset(self, *, seed=None, options=None):
        self.age += 1
        return super().reset(seed=seed)


class GlobalNoise(Counter):
    def observe(self):
        return np.random.rand(1).astype(np.float32)


class Painted(Counter):
    """Renders odd-sized frames whose brightness is 40 times the step number."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 12}  # noqa: RUF012

    def __init__(self, render_mode=None, broken=False, **kwargs):
        super().__init__(**kwargs)
        self.render_mode, self.broken = render_mode, broken

    def render(self):
        if self.broken == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.broken:
            raise RuntimeError("no screen")
        return np.full((33, 47, 3), 40 * self.t, dtype=np.uint8)[::-1]


class PaintedUneven(Painted, Uneven):
    pass


class Speckled(Painted):
    """Each step has a frame of its own, which depends on the episode's seed."""

    def observe(self):
        self.frame = self.np_random.integers(256, size=(36, 36, 3), dtype=np.uint8)
        return super().observe()

    def render(self):
        return self.frame


for cls in (PaintedUneven, Speckled, Counter, Nested, Words, Uneven, Unrepeatable, Ageing, GlobalNoise, Painted):
    gym.register(f"{cls.__name__}-v0", cls)


class Coin(Counter):
    """Pays for calling the next toss, which comes from `np_random` or from a generator of its own."""

    def __init__(self, own=False, **kwargs):
        super().__init__(**kwargs)
        self.own = own

    def reset(self, *, seed=None, options=None):
        self.generators = {"coin": random.Random(seed)}
        return super().reset(seed=seed)

    def step(self, action):
        toss = (self.generators["coin"] if self.own else self.np_random).random() < 0.5
        observation, _, *rest = super().step(action)
        return observation, float(action == toss), *rest


class Locked(Counter):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lock = threading.Lock()


class Forgetful(Counter):
    def __getstate__(self):
        return vars(self) | {"t": 0}


for cls in (Coin, Locked, Forgetful):
    gym.register(f"{cls.__name__}-v0", cls)


class Quit(Counter):
    """Action 0 pays 1 and action 1 pays 5. Both end the episode, and only the second changes the observation."""

    def step(self, action):
        self.t = action
        return self.observe(), 1.0 + 4 * action, True, False, {}


gym.register("Quit-v0", Quit)


class Aim(Counter):
    """One step, which costs the mean distance from 70% of the action's range, as a share of that range."""

    def step(self, action):
        low, high = self.action_space.low, self.action_space.high
        miss = np.abs((action - low) / (high - low) - 0.7).mean()
        return super().step(action)[0], -float(miss), True, False, {}


class Careless(Counter):
    """Observes far below its space, and forgets its second reward."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation - 50, None if self.t == 2 else reward, *rest


class Exclusive(Painted):
    """Allows one client on the machine: from its creation, or with `lazy` from its first reset."""

    def __init__(self, lazy=False, **kwargs):
        super().__init__(**kwargs)
        self.seat = None
        if not lazy:
            self.connect()

    def connect(self):
        if self.seat is None:
            Path("seat").mkdir()
            self.seat = Path("seat").absolute()

    def reset(self, *, seed=None, options=None):
        self.connect()
        return super().reset(seed=seed)

    def close(self):
        if self.seat:
            self.seat.rmdir()


class Fragile(Counter):
    """While the file "broken" exists it fails in evaluations, whose seeds are small, or in closing."""

    def __init__(self, how="raise", **kwargs):
        super().__init__(**kwargs)
        self.how = how

    def reset(self, *, seed=None, options=None):
        self.broken = seed < 1000 and Path("broken").exists()
        return super().reset(seed=seed)

    def step(self, action):
        observation, *rest = super().step(action)
        if self.broken and self.how == "raise":
            raise RuntimeError("the licence ran out")
        if self.broken and self.how == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        return observation * (np.nan if self.broken and self.how == "blank" else 1), *rest

    def close(self):
        if self.how == "close":
            raise RuntimeError("the socket is gone")


for cls in (Aim, Careless, Exclusive, Fragile):
    gym.register(f"{cls.__name__}-v0", cls)


class Doors(gym.Env):
    """Some of five doors are open at each step, and a higher one pays more. Trying a shut one raises.

    It observes noise, so only the mask tells which are open. An episode succeeds if its last door is the highest open.
    """

    action_space = spaces.Discrete(5)

    def __init__(self, source="info", length=7, shut_at=None, strict=True):
        self.source, self.length, self.shut_at, self.strict = source, length, shut_at, strict
        self.observation_space = spaces.Box(0, 1, (2,))
        if source == "observation":
            self.observation_space = spaces.Dict(noise=self.observation_space, action_mask=spaces.MultiBinary(5))
        if source == "method":
            self.action_masks = lambda: self.mask.tolist()

    def observe(self):
        self.mask = np.isin(np.arange(5), self.np_random.integers(5, size=3)).astype(np.int8)
        self.mask *= self.t not in (self.shut_at, self.length)
        noise = self.np_random.random(2, np.float32)
        observation = {"noise": noise, "action_mask": self.mask} if self.source == "observation" else noise
        return observation, {
            "action_mask": self.mask
        } if self.source == "info" or self.source == "step" * self.t else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        assert self.mask[action] or not self.strict, f"door {action} is shut"
        self.t, success = self.t + 1, not self.mask[action + 1 :].any()
        observation, info = self.observe()
        return observation, action / 4, self.t == self.length, False, info | {"is_success": success}


class Spot(gym.Env):
    """A dim picture has a bright spot in its left or its right half, and naming the half pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=36, in_dict=False):
        self.side, self.in_dict = side, in_dict
        self.observation_space = image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        if in_dict:
            self.observation_space = spaces.Dict(a=spaces.Discrete(2), image=image, z=spaces.Box(-9, 9, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, size = self.side, self.side // 4
        self.half, (top, left) = self.np_random.integers(2), self.np_random.integers(side // 2 - size, size=2)
        image, left = self.np_random.integers(40, size=(side, side, 3), dtype=np.uint8), left + self.half * (side // 2)
        image[2 * top : 2 * top + size, left : left + size] = 255
        self.shown = {"a": 1, "image": image, "z": np.full(1, 5, np.float32)} if self.in_dict else image
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.half), True, False, {}


for cls in (Doors, Spot):
    gym.register(f"{cls.__name__}-v0", cls)
