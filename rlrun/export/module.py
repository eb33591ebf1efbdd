"""A policy as one module of plain tensors, from the environment's own observations to its own actions."""

import math

import torch
from gymnasium import Space
from tensordict import TensorDict
from torch import Tensor, nn

from rlrun.config.schema import EnvSettings
from rlrun.envs import masks
from rlrun.envs.observing import CHANGES
from rlrun.export.actions import MaskEncoder, decoder_module
from rlrun.export.episodes import Recording
from rlrun.export.interface import Interface
from rlrun.export.observations import ObservationEncoder
from rlrun.export.transforms import Transforms
from rlrun.training.agent import Agent


class PolicyModule(nn.Module):
    """It takes the inputs of its `interface` in order, and gives one tensor, or a tuple if there are more outputs.

    Its memory is one vector: that of any frame stacks, and then the algorithm's.
    """

    def __init__(self, agent: Agent, settings: EnvSettings, recording: Recording, action_space: Space[object]) -> None:
        super().__init__()
        self.agent, algorithm = agent, agent.algorithm
        self.transforms = Transforms(recording.encoded, settings.listed(*CHANGES))
        remembered = self.transforms.state_size + math.prod(algorithm.state_shape or (0,))
        self.interface = interface = Interface(
            recording.observation_space, action_space, recording.steps, algorithm.sees_reward, remembered
        )
        self.encoder = ObservationEncoder(interface.observations, recording.encoded)
        self.masks = MaskEncoder(action_space, interface.mask_size) if interface.mask_size else None
        self.decoder = decoder_module(action_space, settings.action_encoding)

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        agent, algorithm, interface, rows = self.agent, self.agent.algorithm, self.interface, inputs[0].shape[0]
        given = {port.role: value for port, value in zip(interface.inputs, inputs, strict=True)}
        seen, memory = self.transforms(self.encoder(inputs[: len(interface.observations)]), given.get("state"))
        if algorithm.task.observations.is_image:
            seen = seen.to(torch.uint8)
        step = {
            "observation": seen if agent.observations is None else agent.observations(seen),
            "noise": torch.zeros(rows, *algorithm.act_noise.shape),
            "last_reward": given["last_reward"] if algorithm.sees_reward else torch.zeros(rows),
        }
        if algorithm.state_shape is not None:
            step["state"] = given["state"][:, self.transforms.state_size :].reshape(rows, *algorithm.state_shape)
        if self.masks is not None:
            step[masks.KEY] = self.masks([inputs[place] for place in interface.mask_inputs])
        chosen = agent.act(TensorDict(step, [rows]), False)
        if algorithm.state_shape is not None:
            memory.append(chosen["next_state"].reshape(rows, -1).float())
        outputs = [*self.decoder(chosen["action"]), *([torch.cat(memory, 1)] if memory else [])]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]
