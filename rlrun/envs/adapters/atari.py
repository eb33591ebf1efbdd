"""Atari through ale-py's vector environment, with the preprocessing of Mnih et al. (2015).

That is: up to 30 no-ops at the start, each action held for 4 frames, the maximum of the last two, 84 x 84 grey, and a
stack of 4. Rewards stay raw, for the metrics. Losing a life ends the bootstrap, but not the episode.

Some games wait for FIRE before each life, and ale-py presses it only before the first. Stable-Baselines3 and CleanRL
press it in extra steps. One game of a batch cannot step alone, so here FIRE replaces the action after a lost life.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from rlrun.config.checking import Fraction, NonNegativeInt, PositiveInt, check, settings
from rlrun.config.schema import EnvSettings
from rlrun.envs.simulator import Description, Simulator, allocate
from rlrun.envs.spaces import DiscreteActions, Observations

_CONSOLE_FPS = 60
_MAX_FRAMES = 108_000  # half an hour of play
_SIDE = 84
_SCREEN: dict[str, Any] = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}


@settings
class AtariOptions:
    """`env.kwargs` of a game."""

    repeat_action_probability: Fraction  # sticky actions; the default is the id's
    full_action_space: bool = False
    frameskip: PositiveInt = 4
    stack_num: PositiveInt = 4
    noop_max: NonNegativeInt = 30
    use_fire_reset: bool = True
    terminal_on_life_loss: bool = True


class AtariSimulator(Simulator):
    def __init__(self, settings: EnvSettings, spec: EnvSpec, render: bool, count: int) -> None:
        sticky = {"repeat_action_probability": spec.kwargs.get("repeat_action_probability", 0.0)}
        options = vars(check(AtariOptions, sticky | settings.kwargs, "env.kwargs.")).copy()
        self._life_ends_bootstrap = options.pop("terminal_on_life_loss")
        limit = settings.max_episode_steps or _MAX_FRAMES // options["frameskip"]
        options |= {"num_threads": 1, "reward_clipping": False, "max_num_frames_per_episode": 2**31 - 1}
        self._game = AtariVectorEnv(spec.kwargs["game"], count, **options)
        # The vector environment cannot render. A twin that observes the whole screen plays the same game.
        self._twin = AtariVectorEnv(spec.kwargs["game"], count, **options | _SCREEN) if render else None
        self._screens: Any = None
        self._lives = np.zeros(count, np.int32)
        actions = list(self._game.ale.get_action_set())
        self._fire = actions.index(Action.FIRE) if options["use_fire_reset"] and Action.FIRE in actions else None
        self._lost_life = np.zeros(count, np.bool_)  # in the last step
        self.description = Description(
            observations=Observations((options["stack_num"], _SIDE, _SIDE), options["stack_num"]),
            actions=DiscreteActions(int(self._game.single_action_space.n)),  # type: ignore[attr-defined]
            module=AtariVectorEnv.__module__,
            step_limit=limit,
            fps=_CONSOLE_FPS / options["frameskip"],
        )
        self.arrays = allocate(self.description, count)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        mask = np.isin(np.arange(len(self._lives)), indices)
        request: dict[str, Any] = {"seed": np.array(seeds), "options": None if mask.all() else {"reset_mask": mask}}
        observation: Any
        observation, info = self._game.reset(**request)
        self.arrays.observation[mask], self._lives[mask] = observation[mask], info["lives"][mask]
        self._lost_life[mask] = False
        if self._twin is not None:
            self._screens = self._twin.reset(**request)[0]

    def step(self) -> list[int]:
        arrays = self.arrays
        action = arrays.action if self._fire is None else np.where(self._lost_life, self._fire, arrays.action)
        arrays.next_observation[...], arrays.reward[...], over, arrays.truncated[...], info = self._game.step(action)
        self._lost_life[...], self._lives[...] = info["lives"] < self._lives, info["lives"]
        arrays.terminated[...] = over | (self._life_ends_bootstrap & self._lost_life)
        if self._twin is not None:
            self._screens = self._twin.step(action)[0]
        return np.flatnonzero(over | arrays.truncated).tolist()

    def render(self, index: int) -> NDArray[Any]:
        return self._screens[index, 0].copy()

    def close(self) -> None:
        self._game.close()
        if self._twin is not None:
            self._twin.close()
