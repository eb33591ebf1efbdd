"""Gymnasium's classic-control tasks, with a whole batch stepped as arrays.

The results are Gymnasium's bit for bit, so a run can move between the two. That fixes the order and the precision of
every operation below. The constants and the first states come from one real environment.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from rlrun.envs.adapters.gymnasium import GymnasiumSimulator
from rlrun.envs.simulator import Simulator, allocate
from rlrun.envs.spaces import DiscreteActions, action_decoder
from rlrun.errors import RlrunError

Array = NDArray[Any]

_COMPARED_STEPS = 100


class Outcome(NamedTuple):
    state: Array  # [variables, envs]
    observation: Array  # [entries, envs]
    reward: Array | float
    terminated: Array | bool


def _squares(values: Array) -> Array:
    """As the C library's `pow` gives them. NumPy multiplies an array by itself, which rounds differently at times."""
    return np.array([value**2 for value in values])


def _cosines(values: Array) -> Array:
    return np.array([math.cos(value) for value in values.tolist()])


def _cart_pole(env: Any, state: Array, action: Array) -> Outcome:
    """Barto, Sutton and Anderson (1983), with Euler's method."""
    cos, sin, mass, lever = np.cos(state[2]), np.sin(state[2]), env.total_mass, env.polemass_length
    push = (np.where(action, env.force_mag, -env.force_mag) + lever * np.square(state[3]) * sin) / mass
    rates = np.empty_like(state)
    rates[::2] = state[1::2]
    rates[3] = (env.gravity * sin - cos * push) / (env.length * (4 / 3 - env.masspole * np.square(cos) / mass))
    rates[1] = push - lever * rates[3] * cos / mass
    state = state + env.tau * rates
    distance = np.abs(state)
    fell = (distance[0] > env.x_threshold) | (distance[2] > env.theta_threshold_radians)
    return Outcome(state, state, 0.0 - fell if env._sutton_barto_reward else 1.0, fell)


def _pendulum(env: Any, state: Array, action: Array) -> Outcome:
    (angle, speed), torque = state, action[:, 0]
    from_upright = (angle + np.pi) % (2 * np.pi) - np.pi
    cost = _squares(from_upright) + 0.1 * _squares(speed) + 0.001 * _squares(torque)
    acceleration = 3 * env.g / (2 * env.l) * np.sin(angle) + 3 / (env.m * env.l**2) * torque
    speed = np.minimum(np.maximum(speed + acceleration * env.dt, -env.max_speed), env.max_speed)
    angle = angle + speed * env.dt
    return Outcome(np.array([angle, speed]), np.array([np.cos(angle), np.sin(angle), speed]), -cost, False)


def _drive(env: Any, state: Array, acceleration: Array) -> tuple[Array, Array]:
    """The car's next state, and whether it has arrived."""
    speed = (state[1] + acceleration).clip(-env.max_speed, env.max_speed)
    position = (state[0] + speed).clip(env.min_position, env.max_position)
    speed[(position == env.min_position) & (speed < 0)] = 0
    return np.array([position, speed]), (position >= env.goal_position) & (speed >= env.goal_velocity)


def _mountain_car(env: Any, state: Array, action: Array) -> Outcome:
    """Moore (1990)."""
    state, arrived = _drive(env, state, (action - 1) * env.force - _cosines(3 * state[0]) * env.gravity)
    return Outcome(state, state, -1.0, arrived)


def _continuous_mountain_car(env: Any, state: Array, action: Array) -> Outcome:
    """An episode's first step is taken in double precision, and the others in single."""
    force, single = action[:, 0], state.astype(np.float32)
    first = state[0] != single[0]
    slope = 0.0025 * _cosines(np.where(first, 3 * state[0], 3 * single[0]))
    acceleration = force * env.power - slope.astype(np.float32)
    steps = zip(_drive(env, state, acceleration), _drive(env, single, acceleration), strict=True)
    state, arrived = (np.where(first, in_double, in_single) for in_double, in_single in steps)
    state = state.astype(np.float32).astype(np.float64)
    return Outcome(state, state, 100.0 * arrived - _squares(force.astype(np.float64)) * 0.1, arrived)


def _acrobot_rates(env: Any, torque: Array, state: Array) -> Array:
    """Sutton and Barto (1998), "Reinforcement Learning: An Introduction", section 11.3."""
    mass1, mass2, length, inertia, g = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1, env.LINK_MOI, 9.8
    (centre1, centre2), (angle1, angle2, speed1, speed2) = (env.LINK_COM_POS_1, env.LINK_COM_POS_2), state
    cos, sin, coupling = np.cos(angle2), np.sin(angle2), mass2 * length * centre2
    d1 = mass1 * centre1**2 + mass2 * (length**2 + centre2**2 + 2 * length * centre2 * cos) + inertia + inertia
    d2 = mass2 * (centre2**2 + length * centre2 * cos) + inertia
    phi2 = mass2 * centre2 * g * np.cos(angle1 + angle2 - np.pi / 2)
    turning = -coupling * _squares(speed2) * sin - 2 * coupling * speed2 * speed1 * sin
    phi1 = turning + (mass1 * centre1 + mass2 * length) * g * np.cos(angle1 - np.pi / 2) + phi2
    drive = torque + d2 / d1 * phi1 - coupling * _squares(speed1) * sin - phi2
    acceleration2 = drive / (mass2 * centre2**2 + inertia - _squares(d2) / d1)
    return np.array([speed1, speed2, -(d2 * acceleration2 + phi1) / d1, acceleration2])


def _acrobot(env: Any, state: Array, action: Array) -> Outcome:
    """One step of the fourth-order Runge-Kutta method."""
    rates = functools.partial(_acrobot_rates, env, np.take(env.AVAIL_TORQUE, action))
    slopes = [rates(state)]
    for span in (env.dt / 2, env.dt / 2, env.dt):
        slopes.append(rates(state + span * slopes[-1]))
    state = state + env.dt / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    angles, limits = state[:2], np.array([[env.MAX_VEL_1], [env.MAX_VEL_2]])
    while (outside := np.abs(angles) > np.pi).any():
        angles -= outside * np.copysign(2 * np.pi, angles)
    state[2:] = state[2:].clip(-limits, limits)
    cos, sin = np.cos(angles), np.sin(angles)
    raised = -cos[0] - np.cos(angles[1] + angles[0]) > 1
    return Outcome(state, np.array([cos[0], sin[0], cos[1], sin[1], *state[2:]]), raised - 1.0, raised)


_PACKAGE = "gymnasium.envs.classic_control"
DYNAMICS: dict[str, Callable[[Any, Array, Array], Outcome]] = {
    f"{_PACKAGE}.cartpole:CartPoleEnv": _cart_pole,
    f"{_PACKAGE}.pendulum:PendulumEnv": _pendulum,
    f"{_PACKAGE}.mountain_car:MountainCarEnv": _mountain_car,
    f"{_PACKAGE}.continuous_mountain_car:Continuous_MountainCarEnv": _continuous_mountain_car,
    f"{_PACKAGE}.acrobot:AcrobotEnv": _acrobot,
}


class ClassicControlSimulator(Simulator):
    def __init__(self, real: GymnasiumSimulator, count: int) -> None:
        """`real` has one environment of a class in `DYNAMICS`, which this simulator takes over."""
        self._real, (env,) = real, real.envs
        self._env = cast(Any, env.unwrapped)
        self._dynamics = DYNAMICS[f"{type(self._env).__module__}:{type(self._env).__name__}"]
        actions, decode = action_decoder(env.action_space)
        self._choices = actions.size if isinstance(actions, DiscreteActions) else 0
        self._decode = self._checked if self._choices else decode
        limit = env.spec.max_episode_steps if env.spec else None
        self.description = dataclasses.replace(real.description, has_limit=False, step_limit=limit, renders=False)
        self.arrays = allocate(self.description, count)
        self._env.reset(seed=0)
        self._state = np.zeros((len(self._env.state), count))
        # If this is a dict, an illegal action's error goes here by its environment, and the other environments go on.
        self.errors: dict[int, Exception] | None = None

    def _checked(self, action: Array) -> Array:
        if action.view(np.uint64).max() < self._choices:
            return action
        for index in np.flatnonzero(action.view(np.uint64) >= self._choices).tolist():
            error = RlrunError(f"The action {action[index]} is not one of the {self._choices} that there are.")
            if self.errors is None:
                raise error
            self.errors.setdefault(index, error)
        return action.clip(0, self._choices - 1)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        arrays = self.arrays
        for index, seed in zip(indices, seeds, strict=True):
            arrays.observation[index], _ = self._env.reset(seed=seed)
            self._state[:, index] = self._env.state
            arrays.truncated[index] = False

    def step(self) -> list[int]:
        arrays = self.arrays
        outcome = self._dynamics(self._env, self._state, self._decode(arrays.action))
        self._state, arrays.next_observation.T[...], arrays.reward[...], arrays.terminated[...] = outcome
        ended: list[int] = arrays.terminated.nonzero()[0].tolist()
        return ended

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
