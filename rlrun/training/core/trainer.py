"""Everything that changes as a run trains, and the one step that changes it."""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from rlrun.algorithms.settings import ReplaySettings
from rlrun.config.schema import RunConfig
from rlrun.envs.batched import BatchedEnv, EnvState, EpisodeStats
from rlrun.errors import RlrunError
from rlrun.host import filler, moved
from rlrun.nn.compile.programs import Program, accelerate, preserving
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches, NoBatches
from rlrun.training.batches.on_policy import RolloutBatches
from rlrun.training.batches.replay import ReplayBatches
from rlrun.training.core import conformance
from rlrun.training.core.actor import Actor
from rlrun.training.core.collector import Collector
from rlrun.training.core.learner import Learner
from rlrun.training.resume.checkpoints import UNSIZED, State
from rlrun.training.rng import generator, global_state, restore_globals, seed_globals

if TYPE_CHECKING:  # an online run never imports the readers of datasets
    from rlrun.training.batches.offline import DatasetBatches

_ACTIONS = f"{UNSIZED}actions"
_BATCHES = f"{UNSIZED}experience."


class BaseTrainer(ABC):
    learner: Learner
    actor: Actor | None = None  # offline, nothing acts
    frames = 0
    phase_frames = 0
    first_evaluation = math.inf  # a global step at which one is due, whatever `eval.every` says
    data: "DatasetBatches | None" = None

    def __init__(self, config: RunConfig, env: BatchedEnv, agent: Agent) -> None:
        self.env, self.agent = env, agent
        self._python_state = conformance.python_state(self.agent.algorithm)
        self._storages = conformance.storages(self.agent.algorithm)
        self.horizon = config.budget  # of the schedules; a larger budget on resume does not move it
        self.seed = config.seed
        self._set_progress = filler(self.agent.algorithm.progress)

    @property
    @abstractmethod
    def global_step(self) -> int:
        """How much of the budget is used: frames, or offline, updates."""

    def step(self) -> None:
        """Collect one rollout, unless offline, and take one learning phase."""
        for _ in self.experience(self.begin_step()):
            pass
        self.end_step()

    def begin_step(self) -> bool:
        """Move the schedules on. Returns whether this step's actions are random."""
        self._set_progress(min(self.global_step / self.horizon, 1.0))
        return self.frames < self.learner.batches.warmup_frames

    @abstractmethod
    def experience(self, uniform: bool, collected: bool = False) -> Iterator[None]:
        """Take in a new rollout, which may be `collected` already. Returns the learning phase, still to be run."""

    @abstractmethod
    def end_step(self) -> None:
        """Raises if a value is no longer finite."""

    @abstractmethod
    def planned(self, budget: int) -> tuple[float, float]:
        """About how many updates, and calls of the policy, a budget takes."""

    def accelerate(self) -> None:
        """Compile all that a step runs, or nothing if a part cannot be."""
        if reason := self.unsaved_state() or conformance.replaced_tensor(self._storages, self.agent.algorithm):
            raise NotCompilableError(reason)
        if self._draws_in_python():
            raise NotCompilableError("it draws from Python's or NumPy's generator instead of reading 'noise'")
        programs = self.learner.accelerated()
        if self.actor is not None:
            self.actor.accelerate()
        for part, program in zip(self.learner.parts, programs, strict=True):
            part.run = program
        with contextlib.suppress(NotCompilableError):  # a subclass may have changed what `prepare` calls
            self.learner.batches.accelerate()

    def unsaved_state(self) -> str | None:
        """Setting up has called `act` and `update` once, so any state of theirs that no checkpoint holds has moved."""
        return conformance.unsaved_state(self._python_state, self.agent.algorithm)

    def _draws_in_python(self) -> bool:
        before = global_state()
        for part in self.learner.parts:
            with preserving(part.changed_tensors()):
                part.eagerly()
        if self.actor is not None:
            with preserving(self.agent.tensors()):
                self.actor.act_eagerly()
        return any(now != before[name] for name, now in global_state().items() if name in ("python", "numpy"))

    def begin(self) -> None:
        """Call once before the first step of a new run: setting up may have drawn from the global generators."""
        seed_globals(self.seed, "training")

    def close_env(self) -> None:
        """Call once no more steps will be taken in it. `state` goes on working."""
        self.env.close()

    def derived(self) -> dict[str, Any]:
        """What the code worked out, for `run.json`."""
        return (self.data.derived() if self.data else {}) | self.agent.algorithm.derived()

    def tensors(self) -> dict[str, torch.Tensor]:
        """The state whose shapes never change."""
        tensors = dict(self.agent.state_dict(prefix="agent."))
        for number, part in enumerate(self.learner.parts):
            tensors |= {f"update{number}.{name}": tensor for name, tensor in part.tensors().items()}
        return tensors

    def state(self) -> State:
        """All but the replay buffer's rows, which are saved in blocks."""
        values: dict[str, Any] = {
            "frames": self.frames,
            "updates": self.learner.updates,
            "reported_updates": self.learner.reported,
            "learning": self.learner.rng.bit_generator.state,
            "globals": global_state(),
        }
        arrays = self.learner.batches.state()
        return State(self.tensors() | {_BATCHES + name: torch.from_numpy(it) for name, it in arrays.items()}, values)

    def restore(self, state: State) -> str | None:
        """Returns why the run may now differ from one that never stopped, if it may."""
        values = state.values
        for name, tensor in self.tensors().items():
            tensor.copy_(state.tensors[name])
        arrays = {name: tensor.numpy() for name, tensor in state.tensors.items() if name.startswith(_BATCHES)}
        self.learner.batches.restore({name.removeprefix(_BATCHES): array for name, array in arrays.items()})
        self.frames = values["frames"]
        self.learner.updates, self.learner.reported = values["updates"], values["reported_updates"]
        self.learner.rng.bit_generator.state = values["learning"]
        problem = self._restore_collection(state)
        restore_globals(values["globals"])
        return problem

    def _restore_collection(self, state: State) -> str | None:
        return None


class OfflineTrainer(BaseTrainer):
    """Learns from a dataset. Its environment is never stepped: it only says what the spaces are."""

    _UPDATES_PER_CHECK = 100  # for NaN, which makes a GPU wait

    def __init__(self, config: RunConfig, env: BatchedEnv, agent: Agent) -> None:
        from rlrun.training.batches.offline import DatasetBatches

        super().__init__(config, env, agent)
        self.data = DatasetBatches(self.agent, env, config)
        self.learner = Learner(self.agent, self.data, generator(config.seed, "learning"))

    @property
    def global_step(self) -> int:
        return self.learner.updates

    def experience(self, uniform: bool, collected: bool = False) -> Iterator[None]:
        return self.learner.learning()  # one update

    def end_step(self) -> None:
        if not self.learner.updates % self._UPDATES_PER_CHECK:
            self.learner.check(self.frames)

    def planned(self, budget: int) -> tuple[float, float]:
        return budget, 0


class Trainer(BaseTrainer):
    """Learns from its own steps in the environment."""

    def __init__(self, config: RunConfig, env: BatchedEnv, agent: Agent) -> None:
        super().__init__(config, env, agent)
        self.collector = Collector(self.agent, env, generator(config.seed, "exploration"))
        self.actor = self.collector.actor
        self.learner = Learner(self.agent, self._open_batches(config), generator(config.seed, "learning"))
        self.phase_frames = self.collector.rollout.numel()
        self.env_state: Callable[[], EnvState] = env.state  # another's, while seeds share their environments
        self._asynchronous = config.train.asynchronous
        self._observe_observations: Program | None = self.agent.observations and self._update_observation_moments
        self._observe_rewards: Program | None = self.agent.rewards and self._update_reward_moments

    def _open_batches(self, config: RunConfig) -> Batches:
        """What becomes of each rollout, as the algorithm's kind of settings says."""
        agent, settings = self.agent, self.agent.algorithm.settings
        if agent.algorithm.plans:
            return NoBatches(agent)
        if isinstance(settings, ReplaySettings):
            return ReplayBatches(agent, self.collector.rollout, settings)
        return RolloutBatches(agent, self.collector.rollout, settings)

    @property
    def global_step(self) -> int:
        return self.frames

    def planned(self, budget: int) -> tuple[float, float]:
        batches = self.learner.batches
        phases = max(0, budget - batches.warmup_frames) / self.phase_frames
        return phases * batches.updates_per_phase, budget / self.env.num_envs

    def accelerate(self) -> None:
        super().accelerate()
        if (device := self.agent.device).type == "cpu":  # elsewhere they begin with a copy from the host
            self._observe_observations, self._observe_rewards = (
                it and accelerate("a normaliser", it, self.agent.tensors(), device)
                for it in (self._observe_observations, self._observe_rewards)
            )

    def experience(self, uniform: bool, collected: bool = False) -> Iterator[None]:
        """If asynchronous, the learning is from the rollout before."""
        if self._asynchronous and self.frames:
            learning = self._collect_while_learning(uniform)
        else:
            if not collected:
                self.collector.collect(uniform)
            learning = iter(()) if self._asynchronous else self._learning(self.frames + self.phase_frames)
        self.frames += self.phase_frames
        return learning

    def end_step(self) -> None:
        if problem := self.collector.non_finite():
            self._refuse(problem)
        self.learner.check(self.frames)
        if self._observe_observations:  # last, so that a rollout is learned from as the policy saw it
            self._observe_observations()

    def _update_observation_moments(self) -> None:
        assert self.agent.observations is not None
        self.agent.observations.observe(moved(self.collector.rollout["observation"], self.agent.device))
        if self.agent.global_states is not None:
            self.agent.global_states.observe(moved(self.collector.rollout["global_state"], self.agent.device))

    def _update_reward_moments(self) -> None:
        assert self.agent.rewards is not None
        after, device = self.collector.rollout["next"], self.agent.device
        ended = after["terminated"] | after["truncated"]
        self.agent.rewards.observe(moved(after["reward"], device), moved(ended, device))

    def _refuse(self, problem: str) -> None:
        message = f"{self.env.id}, by frame {self.frames:,}: {problem}"
        try:
            self.learner.check(self.frames)
        except RlrunError as effect:
            message += f" Because of it, {str(effect).partition('. ')[0]}."
        raise RlrunError(message)

    def _learning(self, frames: int) -> Iterator[None]:
        """Take in the rollout that ends at `frames`, and return the learning phase that follows it."""
        if self._observe_rewards:
            self._observe_rewards()
        batches = self.learner.batches
        batches.take_rollout()
        return self.learner.learning() if frames > batches.warmup_frames else iter(())

    def _collect_while_learning(self, uniform: bool) -> Iterator[None]:
        """Updates are spread evenly over the waits for the workers. The order is fixed, so the run stays exact."""
        learning = self._learning(self.frames)
        updates, steps = self.learner.batches.updates_per_phase, len(self.collector.rollout)

        def meanwhile(step: int) -> None:
            for _ in itertools.islice(learning, updates * (step + 1) // steps - updates * step // steps):
                pass

        self.collector.collect(uniform, meanwhile)
        return learning

    def tensors(self) -> dict[str, torch.Tensor]:
        tensors = super().tensors() | self.collector.actor.memory()
        if self._asynchronous:  # it has not been learned from yet
            tensors |= {f"rollout.{name}": tensor for name, tensor in self.collector.rollout.flatten_keys().items()}
        return tensors

    def close_env(self) -> None:
        last = self.env_state()
        self.env_state = lambda: last
        super().close_env()

    def state(self) -> State:
        state, env = super().state(), self.env_state()
        values = {
            "exploration": self.collector.rng.bit_generator.state,
            "envs": env.episodes,
            "unreported_episodes": self.env.finished,
            "unreported_successes": self.env.successes,
        }
        return State({**state.tensors, _ACTIONS: env.actions}, state.values | values)

    def _restore_collection(self, state: State) -> str | None:
        self.collector.rng.bit_generator.state = state.values["exploration"]
        problem = self.env.restore(EnvState(state.tensors[_ACTIONS], state.values["envs"]))
        if self.env.lost:
            self._end_episodes(self.env.lost)
        self.env.finished[:] = [EpisodeStats(*episode) for episode in state.values["unreported_episodes"]]
        self.env.successes[:] = state.values.get("unreported_successes", [])
        return problem

    def _end_episodes(self, envs: list[int]) -> None:
        """Keep what was collected before a lost episode from running on into the fresh one."""
        self.collector.actor.forget(envs)
        if self._asynchronous:  # the last rollout is still to be taken in
            self.collector.rollout["next", "truncated"][-1, envs] = True
            return
        self.learner.batches.cut(envs)
        if self.agent.rewards is not None:
            self.agent.rewards.carried[envs] = 0
