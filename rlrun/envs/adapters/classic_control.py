"""Gymnasium's classic-control tasks, with a whole batch stepped in one call of `classic_control.cpp`.

The results are Gymnasium's bit for bit, so a run can move between the two. The constants and the first states come from
one real environment.
"""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from rlrun.envs.adapters.gymnasium import GymnasiumSimulator
from rlrun.envs.simulator import Simulator, allocate
from rlrun.envs.spaces import DiscreteActions, action_decoder
from rlrun.errors import RlrunError
from rlrun.native.compiler import load_library

_COMPARED_STEPS = 100
_FLAGS = ("-O2", "-ffp-contract=off", "-fno-builtin")  # every operation and library call stays as it is written


class Dynamics(NamedTuple):
    function: str
    constants: str  # the environment's attributes, in the order of the C++ struct's fields


_PACKAGE = "gymnasium.envs.classic_control"
_CAR = "max_speed min_position max_position goal_position goal_velocity"
DYNAMICS = {
    f"{_PACKAGE}.cartpole:CartPoleEnv": Dynamics(
        "cart_pole",
        "gravity masspole total_mass length polemass_length force_mag tau x_threshold theta_threshold_radians "
        "_sutton_barto_reward",
    ),
    f"{_PACKAGE}.pendulum:PendulumEnv": Dynamics("pendulum", "g m l dt max_speed"),
    f"{_PACKAGE}.mountain_car:MountainCarEnv": Dynamics("mountain_car", f"{_CAR} force gravity"),
    f"{_PACKAGE}.continuous_mountain_car:Continuous_MountainCarEnv": Dynamics(
        "continuous_mountain_car", f"{_CAR} power"
    ),
    f"{_PACKAGE}.acrobot:AcrobotEnv": Dynamics(
        "acrobot",
        "LINK_MASS_1 LINK_MASS_2 LINK_LENGTH_1 LINK_COM_POS_1 LINK_COM_POS_2 LINK_MOI MAX_VEL_1 MAX_VEL_2 dt "
        "AVAIL_TORQUE",
    ),
}


@functools.cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".cpp").read_text(encoding="utf-8")
    return load_library("the classic-control tasks", source, _FLAGS)


class ClassicControlSimulator(Simulator):
    def __init__(self, real: GymnasiumSimulator, count: int) -> None:
        """`real` has one environment of a class in `DYNAMICS`, which this simulator takes over."""
        self._real, (env,) = real, real.envs
        self._env = cast(Any, env.unwrapped)
        self._dynamics = dynamics = DYNAMICS[f"{type(self._env).__module__}:{type(self._env).__name__}"]
        actions, self._decode = action_decoder(env.action_space)
        self._choices = actions.size if isinstance(actions, DiscreteActions) else 0
        limit = env.spec.max_episode_steps if env.spec else None
        self.description = dataclasses.replace(real.description, has_limit=False, step_limit=limit, renders=False)
        self.arrays = arrays = allocate(self.description, count)
        self._env.reset(seed=0)
        self._state = np.zeros((count, len(self._env.state)))
        self._constants = np.hstack([getattr(self._env, name) for name in dynamics.constants.split()], dtype=float)
        self._action = np.zeros_like(arrays.action)  # as the environment takes it
        # If this is a dict, an illegal action's error goes here by its environment, and the other environments go on.
        self.errors: dict[int, Exception] | None = None

    @functools.cached_property
    def _step(self) -> Callable[[], int]:
        """Bound to the arrays only now, since a wrapper may have replaced them."""
        arrays = self.arrays
        shared = (self._constants, self._action, self._state, arrays.next_observation, arrays.reward, arrays.terminated)
        fields = (*(it.ctypes.data for it in shared), *self._state.shape, arrays.observation.shape[1], self._choices)
        return functools.partial(_library()[self._dynamics.function], (ctypes.c_int64 * len(fields))(*fields))

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        arrays = self.arrays
        for index, seed in zip(indices, seeds, strict=True):
            arrays.observation[index], _ = self._env.reset(seed=seed)
            self._state[index] = self._env.state
            arrays.truncated[index] = False

    def step(self) -> list[int]:
        self._action[...] = self.arrays.action if self._choices else self._decode(self.arrays.action)
        while (count := self._step()) < 0:
            self._refuse_illegal_actions()
        ended: list[int] = self.arrays.terminated.nonzero()[0].tolist() if count else []
        return ended

    def _refuse_illegal_actions(self) -> None:
        for index in np.flatnonzero((self._action < 0) | (self._action >= self._choices)).tolist():
            error = RlrunError(f"The action {self._action[index]} is not one of the {self._choices} that there are.")
            if self.errors is None:
                raise error
            self.errors.setdefault(index, error)
            self._action[index] = 0

    def matches_gymnasium(self) -> bool:
        """Whether some random steps are those of the installed Gymnasium, which may be of another version."""
        rng, own, real, ended = np.random.default_rng(0), self.arrays, self._real.arrays, True
        for seed in range(_COMPARED_STEPS):
            if ended:
                self.reset(range(len(own.reward)), [seed] * len(own.reward))
                self._real.reset([0], [seed])
            own.action[...] = real.action[...] = rng.integers(self._choices) if self._choices else rng.normal()
            self.step()
            ended = bool(self._real.step())
            if any(
                (getattr(own, it) != getattr(real, it)).any() for it in ("next_observation", "reward", "terminated")
            ):
                return False
        return True

    def render(self, index: int) -> NDArray[Any]:
        raise NotImplementedError

    def close(self) -> None:
        self._real.close()
