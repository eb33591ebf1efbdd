"""Several Gymnasium environments that step together and write into one preallocated TensorDict."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Protocol, Self

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict

from rlrun.config.schema import EnvSettings
from rlrun.envs.make import make_env
from rlrun.envs.spaces import DiscreteActions, action_decoder, observation_encoder
from rlrun.runs.seeds import derive_seed

EpisodeSeeds = Callable[[int, int], int]  # (environment, how many episodes it has begun) -> seed of the next reset

_EVALUATION_SEEDS = 2**24  # the seeds below this are evaluation's, and those above are training's
MAX_REPLAYED_STEPS = 200_000  # bounds memory in an episode that never ends


def training_seeds(seed: int) -> EpisodeSeeds:
    span = 2**31 - _EVALUATION_SEEDS  # some environments take no larger seed
    return lambda index, episode: _EVALUATION_SEEDS + derive_seed(seed, "env", index, episode) % span


def evaluation_seeds(num_envs: int) -> EpisodeSeeds:
    """Episode k of every evaluation, in every run, starts from seed k."""
    return lambda index, episode: episode * num_envs + index


class Episode(NamedTuple):
    env: int
    total_reward: float
    length: int


class Transform(Protocol):
    """Adds entries to an environment's `transition`."""

    def on_reset(self, env: "BatchedEnv", index: int) -> None:
        """Environment `index` has begun an episode."""

    def on_step(self, env: "BatchedEnv") -> None:
        """Every environment has stepped, and none has been reset yet."""

    def on_advance(self, env: "BatchedEnv") -> None:
        """The entries under "next" have become the present."""


class BatchedEnv:
    """Write `transition["action"]`, call `step` to fill `transition["next"]`, then call `advance`.

    Episodes are reset in `advance`, so "next" always holds the true successor. Every reset has its own seed, which
    makes an episode a function of that seed and its actions: that is how one is restored.
    """

    def __init__(
        self,
        settings: EnvSettings,
        num_envs: int,
        seeds: EpisodeSeeds,
        *,
        transforms: Sequence[Transform] = (),
        render: bool = False,
        fallback_limit: int | None = None,
    ) -> None:
        self.num_envs = num_envs
        self.transforms = transforms
        self.finished: list[Episode] = []  # for the caller to empty
        self._seeds = seeds
        self._begun = [0] * num_envs
        self._returns = [0.0] * num_envs
        self._lengths = [0] * num_envs
        self._actions: list[list[Any]] = [[] for _ in range(num_envs)]
        self._ended: list[int] = []
        with ExitStack() as stack:
            self.envs = [stack.enter_context(make_env(settings, render)) for _ in range(num_envs)]
            if fallback_limit and not (self.envs[0].spec and self.envs[0].spec.max_episode_steps):
                self.envs = [gym.wrappers.TimeLimit(env, fallback_limit) for env in self.envs]
            self.observation_size, self._flatten = observation_encoder(self.envs[0].observation_space)
            self.actions, self._decode = action_decoder(self.envs[0].action_space)
            self._allocate()
            for index in range(num_envs):
                self._begin_episode(index)
            self._closer = stack.pop_all()

    def _allocate(self) -> None:
        n = self.num_envs
        discrete = isinstance(self.actions, DiscreteActions)
        self.transition = TensorDict(
            {
                "observation": torch.zeros(n, self.observation_size),
                "action": torch.zeros(n, dtype=torch.int64) if discrete else torch.zeros(n, self.actions.size),
                "next": {
                    "observation": torch.zeros(n, self.observation_size),
                    "reward": torch.zeros(n),
                    "terminated": torch.zeros(n, dtype=torch.bool),
                    "truncated": torch.zeros(n, dtype=torch.bool),
                },
            },
            batch_size=[n],
        )
        # NumPy views of the same memory: writing an element costs a tenth of what it costs through torch.
        self._observation = self.transition["observation"].numpy()
        self._action = self.transition["action"].numpy()
        self._next_observation = self.transition["next", "observation"].numpy()
        self._reward = self.transition["next", "reward"].numpy()
        self._terminated = self.transition["next", "terminated"].numpy()
        self._truncated = self.transition["next", "truncated"].numpy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closer.close()

    def step(self) -> None:
        actions, logged, flatten = self._decode(self._action), self._action.tolist(), self._flatten
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, _ = env.step(actions[index])
            self._next_observation[index] = flatten(observation) if flatten else observation
            self._reward[index] = reward = float(reward)
            self._returns[index] += reward
            self._lengths[index] += 1
            if terminated or truncated:  # `advance` clears the two flags again
                self._terminated[index], self._truncated[index] = bool(terminated), bool(truncated)
                self._ended.append(index)
            elif self._lengths[index] <= MAX_REPLAYED_STEPS:
                self._actions[index].append(logged[index])
        for transform in self.transforms:
            transform.on_step(self)

    def advance(self) -> Sequence[int]:
        """Make the successor the present. Returns the environments that began a new episode instead."""
        self._observation[...] = self._next_observation
        for transform in self.transforms:
            transform.on_advance(self)
        if not self._ended:
            return ()
        ended, self._ended = self._ended, []
        for index in ended:
            self._terminated[index] = self._truncated[index] = False
            self.finished.append(Episode(index, self._returns[index], self._lengths[index]))
            self._begin_episode(index)
        return ended

    def _begin_episode(self, index: int) -> None:
        observation, _ = self.envs[index].reset(seed=self._seeds(index, self._begun[index]))
        self._observation[index] = self._flatten(observation) if self._flatten else observation
        self._begun[index] += 1
        self._returns[index], self._lengths[index], self._actions[index] = 0.0, 0, []
        for transform in self.transforms:
            transform.on_reset(self, index)

    def state(self) -> list[dict[str, Any]]:
        """Each environment's present episode, as JSON values. Call it after `advance`."""
        return [
            {
                "begun": self._begun[index],
                "actions": self._actions[index],
                "outcome": self._outcome(index),
                "attributes": _numeric_attributes(env),
            }
            for index, env in enumerate(self.envs)
        ]

    def restore(self, states: Sequence[dict[str, Any]]) -> str | None:
        """Replay the episodes of `state`. Returns why the result may differ from what was saved, if it may."""
        problem = None
        for index, (env, state) in enumerate(zip(self.envs, states, strict=True)):
            self._begun[index] = state["begun"] - 1
            self._begin_episode(index)
            self._replay(index, np.array(state["actions"], self._action.dtype).reshape(-1, *self._action.shape[1:]))
            now = _numeric_attributes(env)
            if self._outcome(index) != state["outcome"]:
                problem = "the environment could not be restored, and went on with fresh episodes"
                self._begin_episode(index)
            elif differing := [name for name, value in state["attributes"].items() if now.get(name) != value]:
                problem = problem or f"the environment's {differing[0]!r} outlives episodes, and was not restored"
        return problem

    def _replay(self, index: int, actions: NDArray[Any]) -> None:
        self._actions[index] = actions.tolist()
        for action in self._decode(actions):
            observation, reward, terminated, truncated, _ = self.envs[index].step(action)
            if terminated or truncated:
                return  # the saved episode had not ended
            self._observation[index] = self._flatten(observation) if self._flatten else observation
            self._returns[index] += float(reward)
            self._lengths[index] += 1

    def _outcome(self, index: int) -> list[Any]:
        return [self._lengths[index], self._returns[index].hex(), self._observation[index].tobytes().hex()]


def _numeric_attributes(env: gym.Env[Any, Any]) -> dict[str, str]:
    """The plain numbers that an environment and its wrappers hold, such as an episode counter."""
    inner = _numeric_attributes(env.env) if isinstance(env, gym.Wrapper) else {}
    own = {name: value for name, value in vars(env).items() if isinstance(value, int | float | np.number)}
    return inner | {f"{type(env).__name__}.{name}": repr(value) for name, value in own.items()}
