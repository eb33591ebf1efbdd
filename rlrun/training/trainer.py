"""Everything that changes as a run trains, and the one step that changes it."""

from typing import Any

import torch

from rlrun.config.schema import RunConfig
from rlrun.data.host import writable
from rlrun.envs.batched import BatchedEnv, Episode
from rlrun.training.agent import Agent
from rlrun.training.checkpoints import State
from rlrun.training.collector import Collector
from rlrun.training.learner import Learner
from rlrun.training.randomness import generator, global_state, restore_globals, seed_globals


class Trainer:
    def __init__(self, config: RunConfig, env: BatchedEnv, device: torch.device) -> None:
        self.env = env
        self.agent = Agent(config, env).to(device)
        self.collector = Collector(self.agent, env, generator(config.seed, "exploration"))
        self.learner = Learner(self.agent, self.collector.rollout, generator(config.seed, "learning"))
        self.frames = 0
        self.horizon = config.train.frames  # of the schedules; a larger budget on resume does not move it
        self.phase_frames = self.collector.rollout.numel()
        self._seed = config.seed
        self._progress = writable(self.agent.algorithm.progress)

    def accelerate(self) -> None:
        """Compile the update and the policy: both, or neither if one cannot be."""
        self.learner.accelerate()
        try:
            self.collector.policy.accelerate()
        except BaseException:
            self.learner.update = self.learner.update_eagerly
            raise

    def begin(self) -> None:
        """Call once before the first step of a new run: setting up may have drawn from the global generators."""
        seed_globals(self._seed, "training")

    def step(self) -> None:
        """Collect one rollout and learn from it."""
        self._progress[...] = min(self.frames / self.horizon, 1.0)
        self.collector.collect(uniform=self.frames < self.learner.experience.warmup_frames)
        self.frames += self.phase_frames
        self.learner.learn(self.frames)

    def tensors(self) -> dict[str, torch.Tensor]:
        learner, step = self.learner, self.collector.policy.step
        return {
            **self.agent.state_dict(prefix="agent."),
            **{f"handed_back.{name}": column for name, column in learner.handed_back.items()},
            **({"policy_state": step["state"]} if "state" in step else {}),
            "metric_sums": learner.sums,
            "finite_updates": learner.finite_updates,
        }

    def state(self) -> State:
        """All but the replay buffer, which is saved in blocks."""
        values: dict[str, Any] = {
            "frames": self.frames,
            "updates": self.learner.updates,
            "reported_updates": self.learner.reported,
            "exploration": self.collector.source.bit_generator.state,
            "learning": self.learner.source.bit_generator.state,
            "globals": global_state(),
            "envs": self.env.state(),
            "unreported_episodes": self.env.finished,
        }
        return State(self.tensors(), values)

    def restore(self, state: State) -> str | None:
        """Returns why the run may now differ from one that never stopped, if it may."""
        values = state.values
        for name, tensor in self.tensors().items():
            tensor.copy_(state.tensors[name])
        self.frames = values["frames"]
        self.learner.updates, self.learner.reported = values["updates"], values["reported_updates"]
        self.collector.source.bit_generator.state = values["exploration"]
        self.learner.source.bit_generator.state = values["learning"]
        problem = self.env.restore(values["envs"])
        self.env.finished[:] = [Episode(*episode) for episode in values["unreported_episodes"]]
        restore_globals(values["globals"])
        return problem
