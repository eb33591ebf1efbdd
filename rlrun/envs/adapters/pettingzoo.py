"""Any environment with PettingZoo's parallel interface: copies of it, stepped one after another."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlrun.config.schema import EnvSettings
from rlrun.envs import checks, masks
from rlrun.envs.adapters.gymnasium import HEADLESS_PYGAME, Wrapper, numeric_attributes
from rlrun.envs.images import as_rgb
from rlrun.envs.simulator import DEFAULT_FPS, Description, Simulator, allocate
from rlrun.envs.spaces import Observations
from rlrun.envs.team import TeamSpaces, reader
from rlrun.errors import UsageError

_INTERFACE = (
    "`reset(seed=...)` returns (observations, infos), and `step` returns (observations, rewards, terminations, "
    "truncations, infos): each a dict by agent."
)


class PettingZooSimulator(Simulator):
    """An episode lasts while any agent is left. It is truncated if one of the last to leave was."""

    def __init__(
        self, settings: EnvSettings, make: Callable[..., Any], wrappers: Sequence[Wrapper], render: bool, count: int
    ) -> None:
        self._id = settings.id
        os.environ.update(HEADLESS_PYGAME | os.environ)  # some start pygame even without rendering
        with ExitStack() as stack:
            self.envs = [_make(settings, make, wrappers, render, stack) for _ in range(count)]
            first = self.envs[0]
            self.spaces = TeamSpaces(_agents_spaces(first, self._id), settings)
            self._members = self.spaces.members
            self._places = {name: place for place, name in enumerate(self._members)}
            with self._explaining():
                observations, infos = _dicts(first.reset(seed=0), 2, "reset")
            has_mask = any(masks.given(it, infos.get(name)) is not None for name, it in observations.items())
            state, self._read_state = _state_reader(first, settings)
            self._closer = stack.pop_all()
        discrete = next(iter(self._members.values())).discrete
        self._reads_masks = bool(has_mask and settings.action_mask and discrete)
        self._writes_masks = self._reads_masks or self.spaces.pads_choices
        unused = f"{self._id}: its action masks are not used, since its actions are not learned as discrete choices."
        self._doubts = [unused] if has_mask and settings.action_mask and not discrete else []
        metadata = getattr(first, "metadata", {})
        self.description = Description(
            observations=self.spaces.observations,
            actions=self.spaces.actions,
            team=dataclasses.replace(self.spaces.team, global_state=state, gives_masks=self._reads_masks),
            module=type(getattr(first, "unwrapped", first)).__module__,
            step_limit=settings.max_episode_steps,
            renders="rgb_array" in metadata.get("render_modes", ()),
            fps=metadata.get("render_fps") or DEFAULT_FPS,
        )
        self.arrays = allocate(self.description, count)

    def reset(self, indices: Sequence[int], seeds: Sequence[int]) -> None:
        arrays = self.arrays
        with self._explaining():
            for index, seed in zip(indices, seeds, strict=True):
                env = self.envs[index]
                observations, infos = _dicts(env.reset(seed=seed), 2, "reset")
                if not env.agents:
                    raise checks.MisfitError("no agent is there after a reset", "List them in `agents`.")
                arrays.terminated[index] = arrays.truncated[index] = False
                arrays.success[index] = 0
                present = arrays.observation, arrays.action_mask, arrays.alive, arrays.global_state
                self._observe(env, env.agents, observations, infos, *(array[index] for array in present))

    def step(self) -> list[int]:
        arrays, ended = self.arrays, []
        actions = {name: it.decode(arrays.action[:, self._places[name]]) for name, it in self._members.items()}
        with self._explaining():
            for index, env in enumerate(self.envs):
                acting = list(env.agents)
                outcome = env.step({name: actions[name][index] for name in acting})
                if self._record(index, acting, *_dicts(outcome, 5, "step")):
                    ended.append(index)
        arrays.reward[...] = arrays.agent_reward.mean(1)
        return ended

    def _record(self, index: int, acting: list[Any], *outcome: Mapping[Any, Any]) -> bool:
        """Write what one environment's step returned. Returns whether its episode is over."""
        arrays, env = self.arrays, self.envs[index]
        observations, rewards, terminations, truncations, infos = outcome
        arrays.agent_reward[index] = 0
        for name, reward in rewards.items():
            arrays.agent_reward[index, self._place(name)] = checks.as_reward(reward)
        fallen = {name for name, flag in terminations.items() if checks.as_flag(flag, "a termination")}
        cut = {name for name, flag in truncations.items() if checks.as_flag(flag, "a truncation")} - fallen
        staying = [name for name in env.agents if name not in fallen and name not in cut]
        if len(staying) != len(env.agents) and staying:
            problem = f"{min(map(repr, set(env.agents) - set(staying)))} has ended, and is still in `agents`"
            raise checks.MisfitError(problem, "Remove an agent from `agents` in the step that ends it.")
        valued = [*staying, *(name for name in acting if name in cut)]
        following = arrays.next_observation, arrays.next_action_mask, arrays.next_alive, arrays.next_global_state
        self._observe(env, valued, observations, infos, *(array[index] for array in following), leaving=cut)
        arrays.agent_terminated[index] = [name not in valued for name in self._members]
        said = [it["is_success"] for it in infos.values() if isinstance(it, Mapping) and "is_success" in it]
        if said:
            arrays.success[index] = 1 if all(checks.as_flag(it, "is_success") for it in said) else -1
        if not staying:
            arrays.terminated[index], arrays.truncated[index] = not valued, bool(valued)
        return not staying

    def _observe(
        self,
        env: Any,
        agents: Sequence[Any],
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        *rows: NDArray[Any],
        leaving: Any = (),
    ) -> None:
        """Write one environment's rows. An agent that is not among `agents` observes zeros."""
        observed, mask, alive, state = rows
        observed[...], alive[...] = 0, False
        if self._writes_masks:
            self.spaces.allow_own_actions(mask)
        for name in agents:
            place = self._place(name)
            member, alive[place] = self._members[name], name not in leaving
            try:
                if name not in observations:
                    raise checks.MisfitError("it has no observation", "Return one for each agent that has acted.")
                member.observe(observations[name], observed[place])
                if self._reads_masks:
                    given = masks.given(observations[name], infos.get(name))
                    mask[place, : member.actions.size] = masks.as_mask(given, member.choices, name in leaving)
            except checks.MisfitError as error:
                raise checks.MisfitError(f"agent {name!r}: {error}", error.fix) from None
        if self._read_state and agents:
            state[...] = self._read_state(_state_of(env, self._id))

    def _place(self, name: Any) -> int:
        if name not in self._places:
            raise checks.MisfitError(f"the agent {name!r} is not in `possible_agents`", "List every agent there.")
        return self._places[name]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except checks.MisfitError as misfit:
            raise UsageError(f"{self._id}: {misfit}. {misfit.fix}") from misfit

    def team_spaces(self) -> TeamSpaces:
        return self.spaces

    def doubts(self) -> list[str]:
        found, self._doubts = self._doubts, []
        return found

    def render(self, index: int) -> NDArray[Any]:
        return as_rgb(self.envs[index].render())

    def attributes(self) -> list[dict[str, str]]:
        return [numeric_attributes(getattr(env, "unwrapped", env)) for env in self.envs]

    def close(self) -> None:
        self._closer.close()


def _make(
    settings: EnvSettings, make: Callable[..., Any], wrappers: Sequence[Wrapper], render: bool, stack: ExitStack
) -> Any:
    try:
        env = make(**settings.kwargs | ({"render_mode": "rgb_array"} if render else {}))
        for wrapper in wrappers:
            env = wrapper(env)
    except Exception as error:
        raise UsageError(f"Cannot create {settings.id}: {type(error).__name__}: {error}") from error
    stack.callback(getattr(env, "close", lambda: None))
    return env


def _agents_spaces(env: Any, name: str) -> dict[Any, Any]:
    if hasattr(env, "agent_iter"):
        raise UsageError(f"{name}: its agents take turns (PettingZoo's AEC interface). rlrun needs a parallel one.")
    if not hasattr(env, "possible_agents"):
        raise UsageError(f"{name} has no `possible_agents`. rlrun needs to know every agent that may appear.")
    return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents}


def _dicts(returned: Any, count: int, method: str) -> tuple[Any, ...]:
    if isinstance(returned, tuple) and len(returned) == count and all(isinstance(it, Mapping) for it in returned):
        return returned
    raise checks.MisfitError(f"{method} returned {checks.brief(returned)}", _INTERFACE)


def _state_of(env: Any, name: str, may_lack: bool = False) -> Any:
    try:
        return env.state()
    except Exception as error:
        if may_lack and isinstance(error, NotImplementedError):
            return None
        fix = "To learn from the agents' observations alone, set env.global_state=false."
        raise UsageError(f"{name}: `state()` raised {type(error).__name__}: {error}. {fix}") from error


def _state_reader(env: Any, settings: EnvSettings) -> tuple[Observations | None, Callable[[Any], NDArray[Any]] | None]:
    """For an environment that has been reset."""
    wanted = settings.global_state is not False and callable(getattr(getattr(env, "unwrapped", env), "state", None))
    state = _state_of(env, settings.id, may_lack=True) if wanted else None
    if state is None:
        if settings.global_state:
            raise UsageError(f"env.global_state=true, but {settings.id} has no `state()`.")
        return None, None
    space = getattr(env, "state_space", None) or spaces.Box(-np.inf, np.inf, (np.size(state),))
    return reader(space, settings.find_images)
