"""Everything that changes as a run trains, and the one step that changes it."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch

from rlrun.config.schema import RunConfig
from rlrun.data.host import writable
from rlrun.envs.batched import BatchedEnv, EnvState, Episode
from rlrun.training.agent import Agent
from rlrun.training.checkpoints import UNSIZED, State
from rlrun.training.collector import Collector
from rlrun.training.learner import Learner
from rlrun.training.randomness import generator, global_state, restore_globals, seed_globals

_ACTIONS = f"{UNSIZED}actions"
_EXPERIENCE = f"{UNSIZED}experience."


class Trainer:
    def __init__(self, config: RunConfig, env: BatchedEnv, device: torch.device) -> None:
        self.env = env
        self.agent = Agent(config, env).to(device)
        self.collector = Collector(self.agent, env, generator(config.seed, "exploration"))
        self.learner = Learner(self.agent, self.collector.rollout, generator(config.seed, "learning"))
        self.frames = 0
        self.horizon = config.train.frames  # of the schedules; a larger budget on resume does not move it
        self.phase_frames = self.collector.rollout.numel()
        self._seed, self._asynchronous = config.seed, config.train.asynchronous
        self._progress = writable(self.agent.algorithm.progress)

    def accelerate(self) -> None:
        """Compile the updates and the policy: all of them, or none if one cannot be."""
        programs = self.learner.accelerated()
        self.collector.policy.accelerate()
        for part, program in zip(self.learner.parts, programs, strict=True):
            part.run = program

    def begin(self) -> None:
        """Call once before the first step of a new run: setting up may have drawn from the global generators."""
        seed_globals(self._seed, "training")

    def step(self) -> None:
        """Collect one rollout, and learn from it, or if asynchronous from the one before."""
        learner = self.learner
        self._progress[...] = min(self.frames / self.horizon, 1.0)
        uniform = self.frames < learner.experience.warmup_frames
        if self._asynchronous and self.frames:
            learning = self._collect_while_learning(uniform)
        else:
            self.collector.collect(uniform)
            learning = iter(()) if self._asynchronous else self._learning(self.frames + self.phase_frames)
        self.frames += self.phase_frames
        for _ in learning:
            pass
        learner.observe_rollout()

    def _learning(self, frames: int) -> Iterator[None]:
        self.learner.take_rollout()
        return self.learner.learning(frames)

    def _collect_while_learning(self, uniform: bool) -> Iterator[None]:
        """Updates are spread evenly over the waits for the workers. The order is fixed, so the run stays exact."""
        learning = self._learning(self.frames)
        updates, steps = self.learner.experience.updates_per_phase, len(self.collector.rollout)

        def meanwhile(step: int) -> None:
            for _ in itertools.islice(learning, updates * (step + 1) // steps - updates * step // steps):
                pass

        self.collector.collect(uniform, meanwhile)
        return learning

    def tensors(self) -> dict[str, torch.Tensor]:
        """The state whose shapes never change."""
        step, tensors = self.collector.policy.step, dict(self.agent.state_dict(prefix="agent."))
        for number, part in enumerate(self.learner.parts):
            tensors |= {f"update{number}.{name}": tensor for name, tensor in part.tensors().items()}
        if self._asynchronous:  # it has not been learned from yet
            tensors |= {f"rollout.{name}": tensor for name, tensor in self.collector.rollout.flatten_keys().items()}
        return tensors | ({"policy_state": step["state"]} if "state" in step else {})

    def state(self) -> State:
        """All but the replay buffer's rows, which are saved in blocks."""
        env = self.env.state()
        values: dict[str, Any] = {
            "frames": self.frames,
            "updates": self.learner.updates,
            "reported_updates": self.learner.reported,
            "exploration": self.collector.source.bit_generator.state,
            "learning": self.learner.source.bit_generator.state,
            "globals": global_state(),
            "envs": env.episodes,
            "unreported_episodes": self.env.finished,
        }
        arrays = {
            _EXPERIENCE + name: torch.from_numpy(array) for name, array in self.learner.experience.state().items()
        }
        return State(self.tensors() | arrays | {_ACTIONS: env.actions}, values)

    def restore(self, state: State) -> str | None:
        """Returns why the run may now differ from one that never stopped, if it may."""
        values = state.values
        for name, tensor in self.tensors().items():
            tensor.copy_(state.tensors[name])
        arrays = {name: tensor.numpy() for name, tensor in state.tensors.items() if name.startswith(_EXPERIENCE)}
        self.learner.experience.restore({name.removeprefix(_EXPERIENCE): array for name, array in arrays.items()})
        self.frames = values["frames"]
        self.learner.updates, self.learner.reported = values["updates"], values["reported_updates"]
        self.collector.source.bit_generator.state = values["exploration"]
        self.learner.source.bit_generator.state = values["learning"]
        problem = self.env.restore(EnvState(state.tensors[_ACTIONS], values["envs"]))
        if self.env.lost:
            self._end_episodes(self.env.lost)
        self.env.finished[:] = [Episode(*episode) for episode in values["unreported_episodes"]]
        restore_globals(values["globals"])
        return problem

    def _end_episodes(self, envs: list[int]) -> None:
        """Keep what was collected before a lost episode from running on into the fresh one."""
        self.collector.policy.forget(envs)
        if self._asynchronous:  # the last rollout is still to be taken in
            self.collector.rollout["next", "truncated"][-1, envs] = True
            return
        self.learner.experience.cut(envs)
        if self.agent.rewards is not None:
            self.agent.rewards.carried[envs] = 0
