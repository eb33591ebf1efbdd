"""A batch of environments from any library, with its episodes, as one preallocated TensorDict."""

import hashlib
import logging
import math
import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase

from rlrun.config.schema import EnvSettings
from rlrun.envs import masks
from rlrun.envs.checks import non_finite
from rlrun.envs.make import open_simulator
from rlrun.envs.simulator import ARRAY_SPECS
from rlrun.envs.team import agents_axis
from rlrun.errors import UsageError
from rlrun.host import CPU, moved, upload
from rlrun.runs.seeds import derive_seed

log = logging.getLogger(__name__)

EpisodeSeeds = Callable[[int, int], int]  # (environment, how many episodes it has begun) -> seed of the next reset

_EVALUATION_SEEDS = 2**24  # the seeds below this are evaluation's, and those above are training's
# These two bound memory in an episode that never ends.
MAX_REPLAYED_STEPS = 200_000
MAX_REPLAYED_BYTES = 2**29


def training_seeds(seed: int) -> EpisodeSeeds:
    span = 2**31 - _EVALUATION_SEEDS  # some environments take no larger seed
    return lambda index, episode: _EVALUATION_SEEDS + derive_seed(seed, "env", index, episode) % span


def evaluation_seeds(num_envs: int) -> EpisodeSeeds:
    """Episode k of every evaluation, in every run, starts from seed k."""
    return lambda index, episode: episode * num_envs + index


class EpisodeStats(NamedTuple):
    env: int
    total_reward: float
    length: int


class EnvState(NamedTuple):
    actions: torch.Tensor  # [steps, envs, ...], back to the start of the longest running episode
    episodes: list[dict[str, Any]]  # JSON, one for each environment


class Transform:
    """Adds entries to an environment's `transition`, or watches it."""

    def on_reset(self, env: "BatchedEnv", indices: Sequence[int]) -> None:
        """These environments have begun an episode, or were restored to one."""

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
        isolated: bool = False,
        fallback_limit: int | None = None,
        as_arrays: bool = False,
        gpu: torch.device | None = None,
    ) -> None:
        """`render` lets the environments render. `fallback_limit` ends episodes only if nothing else would.

        With `as_arrays`, a task that `steps_as_arrays` is stepped so, which is quicker but takes a C++ compiler.
        Brax and VMAS simulate on a `gpu`, and `transition` is then there too, unless a transform changes observations.
        """
        self.id, self.num_envs = settings.id, num_envs
        self.closed = False
        self.transforms = transforms
        self.finished: list[EpisodeStats] = []  # for the caller to empty
        self.successes: list[bool] = []  # of those that said whether they succeeded; for the caller to empty
        self.cut: list[int] = []  # the environments whose episode `fallback_limit` ended; for the caller to empty
        self.lost: list[int] = []  # the environments whose episode the last `restore` had to give up
        self.simulator = open_simulator(
            settings, num_envs, render=render, isolated=isolated, as_arrays=as_arrays, gpu=gpu
        )
        self.description = description = self.simulator.description
        self.observations, self.actions, self.team = description.observations, description.actions, description.team
        self.actors = (num_envs, *agents_axis(self.team))  # the shape of a batch of discrete actions, or of rewards

        self._arrays = arrays = self.simulator.arrays
        self._reward = np.zeros(self.actors, np.float32)
        self._raw_reward = arrays.agent_reward if self.team else arrays.reward
        limits = [each.value for each in settings.listed("step_limit")] + [description.step_limit or math.inf]
        self._limit = min(limits)
        self._falls_back = self._limit == math.inf and not description.has_limit
        if self._falls_back:
            self._limit = fallback_limit or math.inf
        self._reward_bound = min((each.value for each in settings.listed("clip_rewards")), default=None)
        self._seeds = seeds
        self._clock = 0  # steps taken
        self._oldest = 0  # when the longest running episode began
        self._started = np.zeros(num_envs, np.int64)
        self._begun = [1] * num_envs
        self._returns = [0.0] * num_envs
        self._ended: list[int] = []
        self._log: deque[Any] = deque(maxlen=min(MAX_REPLAYED_STEPS, MAX_REPLAYED_BYTES // arrays.action.nbytes))
        self.simulator.foresee(lambda index: seeds(index, self._begun[index]))
        try:
            self._restart(everyone := list(range(num_envs)))
            self.masked = bool(arrays.action_mask.any())
            if settings.action_mask is True and not (self.team.gives_masks if self.team else self.masked):
                cause = "".join(f" {doubt}" for doubt in self.simulator.doubts())
                raise UsageError(f"env.action_mask=true, but {self.id} gives no mask that can be used.{cause}")
            self._bind_transition()
            for transform in transforms:
                transform.on_reset(self, everyone)
        except BaseException:
            self.close()
            raise

    def _bind_transition(self) -> None:
        arrays, left_out = self._arrays, () if self.masked else (masks.KEY,)
        specs = ((name, spec.key) for name, spec in ARRAY_SPECS.items())
        columns = {key: getattr(arrays, name) for name, key in specs if key and key[-1] not in left_out}
        columns = {key: array for key, array in columns.items() if 0 not in array.shape}
        columns["next", "reward"] = self._reward
        # The tensors share the arrays' memory: writing an element through NumPy costs a tenth as much.
        tensors = {key: torch.as_tensor(array) for key, array in columns.items()}
        self.device = tensors["action",].device
        self.transition = TensorDict({key: it.to(self.device) for key, it in tensors.items()}, [self.num_envs])
        # Episodes are counted on the host, so on a GPU rewards and ends are copies of the host's.
        self._copies = [(self.transition[key], it) for key, it in tensors.items() if it.device != self.device]
        self._action_now: Callable[[], Any] = self.transition["action"].clone if self._copies else arrays.action.tobytes
        # Each present value with its successor. Copying between flat memoryviews is quicker than NumPy's assignment.
        flat = {key: array.reshape(-1).data for key, array in columns.items()}
        self._carried = [(flat[key], flat["next", *key]) for key in flat if ("next", *key) in flat]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """An environment that fails to close has done its work by then, so that is only a warning."""
        if self.closed:
            return
        self.closed = True
        try:
            self.simulator.close()
        except Exception as error:
            log.warning("%s failed to close: %s: %s", self.id, type(error).__name__, error)

    def apply(self, function: Callable[[Any], object]) -> Self:
        """Call `function` on each transform, and then on the environment."""
        for part in (*self.transforms, self):
            function(part)
        return self

    def step(self) -> None:
        self._simulate()
        for copy, on_host in self._copies:
            copy.copy_(moved(on_host, self.device))
        for transform in self.transforms:
            transform.on_step(self)

    def checked_step(self) -> None:
        """`step`, refusing NaN and infinity, which a greedy policy would turn into an ordinary action."""
        self.step()
        if problem := non_finite(upload(self._arrays.observation, CPU), self._reward):
            raise UsageError(f"{self.id}: {problem}")

    def ending_episodes(self) -> list[EpisodeStats]:
        """Between `step` and `advance`: the episodes that this step has ended."""
        return [EpisodeStats(env, self._returns[env], self._clock - self._started.item(env)) for env in self._ended]

    def success(self, env: int) -> bool | None:
        """What its episode has last said under info["is_success"], if anything."""
        said = self._arrays.success.item(env)
        return said > 0 if said else None

    def advance(self) -> Sequence[int]:
        """Make the successor the present. Returns the environments that began a new episode instead."""
        for present, successor in self._carried:
            present[:] = successor
        for transform in self.transforms:
            transform.on_advance(self)
        if not self._ended:
            return ()
        self.finished += self.ending_episodes()
        self.successes += [said for said in map(self.success, self._ended) if said is not None]
        ended, self._ended = self._ended, []
        self._begin(ended)
        return ended

    def rollout(
        self,
        steps: int,
        policy: Callable[[TensorDict], Any],
        callback: Callable[["BatchedEnv", TensorDict], object] | None = None,
        state: EnvState | None = None,
    ) -> TensorDictBase:
        """Go on from the present, or from a saved `state`, and return the transitions: [steps, envs].

        `policy` gets the present and returns the actions, alone or under "action". `callback` gets the environment
        and each whole transition, before any reset.
        """
        if state is not None and (problem := self.restore(state)):
            raise ValueError(f"Cannot start from this state: {problem}.")
        transitions = []
        for _ in range(steps):
            chosen = policy(self.transition.exclude("next", "action"))
            action = chosen["action"] if isinstance(chosen, TensorDictBase | dict) else chosen
            self.transition["action"].copy_(torch.as_tensor(action).detach())
            self.checked_step()
            transitions.append(self.transition.clone())
            if callback is not None:
                callback(self, transitions[-1])
            self.advance()
        return TensorDict.maybe_dense_stack(transitions)  # lazy if a transform was switched on the way

    def _simulate(self) -> None:
        arrays = self._arrays
        self._log.append(self._action_now())
        self._ended = self.simulator.step()
        self._clock += 1
        self._returns = list(map(operator.add, self._returns, arrays.reward.tolist()))  # NumPy takes longer on a few
        bound = self._reward_bound
        self._reward[...] = self._raw_reward if bound is None else self._raw_reward.clip(-bound, bound)
        if self._clock - self._oldest >= self._limit:
            overdue = np.flatnonzero(self._clock - self._started >= self._limit)
            arrays.truncated[overdue] = True
            if self._falls_back:
                self.cut += [index for index in overdue.tolist() if index not in self._ended]
            self._ended = sorted({*self._ended, *overdue.tolist()})

    def _begin(self, indices: Sequence[int]) -> None:
        for index in indices:
            self._begun[index] += 1
        self._restart(indices)
        for transform in self.transforms:
            transform.on_reset(self, indices)

    def _restart(self, indices: Sequence[int]) -> None:
        """Go to the start of these environments' present episodes."""
        self.simulator.reset(indices, [self._seeds(index, self._begun[index] - 1) for index in indices])
        for index in indices:
            self._returns[index], self._started[index] = 0.0, self._clock
        self._oldest = min(self._started.tolist())
        while len(self._log) > self._clock - self._oldest:
            self._log.popleft()

    def state(self) -> EnvState:
        """Each environment's present episode. Call it between `advance` and `step`."""
        action = self._arrays.action
        if self._copies:
            actions = torch.stack([torch.as_tensor(action), *self._log])[1:].cpu().numpy()
        else:
            actions = np.frombuffer(b"".join(self._log), action.dtype).reshape(-1, *action.shape)
        episodes = [
            {"begun": self._begun[index], "outcome": self._outcome(index), "attributes": attributes}
            for index, attributes in enumerate(self.simulator.attributes())
        ]
        if (snapshot := self.simulator.snapshot()) is not None:
            episodes[0]["batch"], actions = snapshot, actions[:0]
        return EnvState(torch.from_numpy(actions.copy()), episodes)

    def restore(self, state: EnvState) -> str | None:
        """Replay the episodes of `state`. Returns why the result may differ from what was saved, if it may."""
        if len(state.episodes) != self.num_envs:
            raise UsageError(f"The state is of {len(state.episodes)} environments, so env.num_envs cannot change.")
        everyone = range(self.num_envs)
        self._begun = [episode["begun"] for episode in state.episodes]
        if "batch" in state.episodes[0]:
            self._load(state.episodes)
        else:
            self._replay(state.actions.numpy(), [episode["outcome"][0] for episode in state.episodes])
        for transform in self.transforms:
            transform.on_reset(self, everyone)
        self.lost = [index for index in everyone if self._outcome(index) != state.episodes[index]["outcome"]]
        if self.lost:
            self._begin(self.lost)
            return "the environment could not be restored, and went on with fresh episodes"
        for episode, now in zip(state.episodes, self.simulator.attributes(), strict=True):
            for name, value in episode["attributes"].items():
                if now.get(name) != value:
                    return f"the environment's {name!r} outlives episodes, and was not restored"
        return None

    def _load(self, episodes: Sequence[dict[str, Any]]) -> None:
        self._restart(list(range(self.num_envs)))
        try:
            self.simulator.load(episodes[0]["batch"])
        except (LookupError, TypeError):  # its episodes then count as lost
            return
        for index, (length, total, _) in enumerate(episode["outcome"] for episode in episodes):
            self._started[index], self._returns[index] = self._clock - length, float.fromhex(total)
        self._oldest, self._ended = min(self._started.tolist()), []

    def _replay(self, actions: Any, lengths: Sequence[int]) -> None:
        """A batch steps as one, so each episode starts as late as makes all of them end together."""
        starts: dict[int, list[int]] = {}
        for index, length in enumerate(lengths):
            starts.setdefault(len(actions) - length, []).append(index)
        self._restart(list(range(self.num_envs)))
        for done, action in enumerate(actions, 1):
            self._arrays.action[...] = upload(action, self.device)
            if self.masked:  # an episode that has yet to start is only marking time, with another's actions
                idle = len(actions) - np.array(lengths) >= done
                self._arrays.action[idle] = self._arrays.action_mask[idle].argmax(-1)
            self._simulate()
            for present, successor in self._carried:
                present[:] = successor
            if restarting := sorted({*self._ended, *starts.get(done, ())}):
                self._restart(restarting)
        self._ended = []

    def _outcome(self, index: int) -> list[Any]:
        observed = hashlib.blake2b(
            upload(self._arrays.observation[index, ...], CPU).tobytes(), digest_size=12
        ).hexdigest()
        return [self._clock - self._started.item(index), self._returns[index].hex(), observed]
