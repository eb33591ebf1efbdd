"""An agent's `act`, bound to the tensors of one batched environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.envs.batched import BatchedEnv
from rlrun.errors import RlrunError
from rlrun.host import moved, upload, writable
from rlrun.nn.compile.programs import Program, accelerate_together
from rlrun.training.agent import Agent
from rlrun.training.core.conformance import require_action

_MEMORY = ("state", "last_reward")
_INPUTS = ("observation", "action_mask", *_MEMORY)


class Actor:
    """`act()` reads the environment's observation and writes its action.

    Given the agents of several seeds, it splits the environments evenly among them.
    """

    def __init__(self, agents: Agent | Sequence[Agent], env: BatchedEnv, explore: bool) -> None:
        self._agents, self._explore = [agents] if isinstance(agents, Agent) else agents, explore
        agent, n = self._agents[0], env.num_envs
        algorithm, self._device = agent.algorithm, agent.device
        # `step` is where the environment is: its own tensors, and what the policy adds to a transition.
        self.step = env.transition.copy()
        if not agent.masked:
            self.step.exclude("action_mask", ("next", "action_mask"), inplace=True)
        if not algorithm.uses_global_state:
            self.step.exclude("global_state", ("next", "global_state"), inplace=True)
        self._arrays = env.simulator.arrays
        self._home = home = env.device
        if algorithm.state_shape is not None:
            self.step["state"] = torch.zeros(n, *algorithm.state_shape, device=home)
        if algorithm.sees_reward:
            self.step["last_reward"] = torch.zeros(n, device=home)
        inputs = self.step.select(*_INPUTS, strict=False)
        self._inputs = TensorDict({key: value.to(agent.device) for key, value in inputs.items()}, [n])
        self._inputs["noise"] = torch.zeros(n, *algorithm.act_noise.shape, device=agent.device)
        self.noise = writable(self._inputs["noise"])

        self._save = env.simulator.save if algorithm.plans else None
        with torch.no_grad():
            outputs = agent.act(self._with_saved(self._inputs), explore)
        require_action(outputs, self.step["action"], algorithm.state_shape is not None)
        for key in sorted(outputs.keys() - {"action"}):
            self.step[key] = torch.zeros(outputs[key].shape, dtype=outputs[key].dtype, device=home)
        self._outputs = {key: self.step[key].to(agent.device) for key in outputs}
        self._state = None if algorithm.state_shape is None else writable(self.step["state"])
        self._next_state = None if self._state is None else writable(self.step["next_state"])
        self._last_reward = writable(self.step["last_reward"]) if algorithm.sees_reward else None
        self._reward = env.simulator.arrays.reward  # unclipped, as returns are
        self._shares = [self._share(number) for number in range(len(self._agents))]
        self._use(self.act_eagerly)

    def _with_saved(self, inputs: TensorDict) -> TensorDict:
        return inputs if self._save is None else inputs.copy().set_non_tensor("saved", tuple(self._save()))

    def _share(self, number: int) -> Callable[[], None]:
        """One agent's `act`, on its own rows."""
        agent, count = self._agents[number], len(self._inputs) // len(self._agents)

        def own(tensor: Any) -> Tensor:
            """A tensor that seems to begin its own memory, so that every seed's trace is the same."""
            return (
                torch.from_dlpack(tensor[number * count : (number + 1) * count]) if tensor.numel() else tensor[:count]
            )

        inputs = TensorDict({key: own(value) for key, value in self._inputs.items()}, [count])
        observation, outputs = inputs["observation"], {key: own(value) for key, value in self._outputs.items()}

        @torch.no_grad()
        def act() -> None:
            if agent.observations is not None:
                inputs["observation"] = agent.observations(observation)
            for key, value in agent.act(self._with_saved(inputs), self._explore).items():
                outputs[key].copy_(value)

        return act

    def act_eagerly(self) -> None:
        for act in self._shares:
            act()

    def accelerate(self) -> None:
        changed = [*self._outputs.values(), *(tensor for agent in self._agents for tensor in agent.tensors())]
        self._use(accelerate_together("the policy", self._shares, changed, self._device))

    def _use(self, program: Program) -> None:
        uploads = [(self._inputs[key], self.step[key]) for key in _INPUTS if key in self.step]

        def across_devices() -> None:
            for on_device, value in uploads:
                on_device.copy_(moved(value, self._device))
            program()
            for key, value in self._outputs.items():
                self.step[key].copy_(value)

        act = program if self._device == self._home else across_devices
        mask, action = self._arrays.action_mask, self._arrays.action
        rows = np.indices(mask.shape[:-1], sparse=True)

        def only_legal() -> None:
            act()
            if not mask[*rows, action].all():
                raise RlrunError("The algorithm chose an action that its mask forbids, although it has `uses_masks`.")

        self.act: Program = only_legal if "action_mask" in self.step else act

    def advance(self, restarted: Sequence[int]) -> None:
        """Carry the policy's memory to the next step, and clear it where an episode has begun."""
        if self._state is not None:
            self._state[...] = self._next_state
        if self._last_reward is not None:
            self._last_reward[...] = upload(self._reward, self._home)
        if restarted:
            self.forget(restarted)

    def forget(self, envs: Sequence[int]) -> None:
        for memory in (self._state, self._last_reward):
            if memory is not None:
                memory[list(envs)] = 0

    def memory(self) -> dict[str, Tensor]:
        """What it carries from step to step, by its name in a checkpoint."""
        return {f"policy_{key}": self.step[key] for key in _MEMORY if key in self.step}
