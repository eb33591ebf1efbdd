"""An agent's `act`, bound to the tensors of one batched environment."""

from collections.abc import Sequence

import torch
from tensordict import TensorDict

from rlrun.data.host import writable
from rlrun.envs.batched import BatchedEnv
from rlrun.nn.compile.programs import Program, accelerate
from rlrun.training.agent import Agent
from rlrun.training.core.conformance import require_action

_MEMORY = ("state", "last_reward")


class Actor:
    """`act()` reads the environment's observation and writes its action."""

    def __init__(self, agent: Agent, env: BatchedEnv, explore: bool) -> None:
        self._agent, self._explore = agent, explore
        algorithm, n = agent.algorithm, env.num_envs
        # `step` is on the CPU: the environment's own tensors, and what the policy adds to a transition.
        self.step = env.transition.copy()
        if algorithm.state_shape is not None:
            self.step["state"] = torch.zeros(n, *algorithm.state_shape)
        if algorithm.sees_reward:
            self.step["last_reward"] = torch.zeros(n)
        self._inputs = self.step.select("observation", *_MEMORY, strict=False).to(agent.device)
        self._observation = self._inputs["observation"]
        self._inputs["noise"] = torch.zeros(n, *algorithm.act_noise.shape, device=agent.device)
        self.noise = writable(self._inputs["noise"])

        self._save = env.simulator.save if algorithm.plans else None
        with torch.no_grad():
            outputs = agent.act(self._with_saved(), explore)
        require_action(outputs, self.step["action"], algorithm.state_shape is not None)
        for key in sorted(outputs.keys() - {"action"}):
            self.step[key] = torch.zeros(outputs[key].shape, dtype=outputs[key].dtype)
        self._outputs = {key: self.step[key].to(agent.device) for key in outputs}
        self._state = None if algorithm.state_shape is None else self.step["state"].numpy()
        self._next_state = None if self._state is None else self.step["next_state"].numpy()
        self._last_reward = self.step["last_reward"].numpy() if algorithm.sees_reward else None
        self._reward = env.simulator.arrays.reward  # unclipped, as returns are
        self._use(self.act_eagerly)

    def _with_saved(self) -> TensorDict:
        return self._inputs if self._save is None else self._inputs.copy().set_non_tensor("saved", tuple(self._save()))

    @torch.no_grad()
    def act_eagerly(self) -> None:
        if self._agent.observations is not None:
            self._inputs["observation"] = self._agent.observations(self._observation)
        for key, value in self._agent.act(self._with_saved(), self._explore).items():
            self._outputs[key].copy_(value)

    def accelerate(self) -> None:
        self._use(accelerate("the policy", self.act_eagerly, list(self._outputs.values()), self._agent.device))

    def _use(self, program: Program) -> None:
        remembered = [key for key in _MEMORY if key in self.step]

        def across_devices() -> None:
            self._observation.copy_(self.step["observation"])
            for key in remembered:
                self._inputs[key].copy_(self.step[key])
            program()
            for key, value in self._outputs.items():
                self.step[key].copy_(value)

        self.act: Program = program if self._agent.device.type == "cpu" else across_devices

    def advance(self, restarted: Sequence[int]) -> None:
        """Carry the policy's memory to the next step, and clear it where an episode has begun."""
        if self._state is not None:
            self._state[...] = self._next_state
        if self._last_reward is not None:
            self._last_reward[...] = self._reward
        if restarted:
            self.forget(restarted)

    def forget(self, envs: Sequence[int]) -> None:
        for memory in (self._state, self._last_reward):
            if memory is not None:
                memory[list(envs)] = 0

    def memory(self) -> dict[str, torch.Tensor]:
        """What it carries from step to step, by its name in a checkpoint."""
        return {f"policy_{key}": self.step[key] for key in _MEMORY if key in self.step}
