"""Networks for a team of agents, which lie along an axis, and the mixer of their values."""

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import Tensor, nn

from rlrun.nn.encoders import Encoder
from rlrun.nn.networks import MLP


class TeamNetwork(nn.Module):
    """Rows with an "observation" [..., agents, *shape] to outputs [..., agents, outputs].

    Each agent has an `MLP` of its own unless they are `shared`, and a shared one may be told whose `ids` it serves. The
    encoder of images is always shared. A `centralized` network reads every agent's observation, or else the rows'
    "global_state" and the agent's own observation. It also reads every agent's action, if it takes actions.
    """

    def __init__(
        self,
        shape: Sequence[int],
        agents: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        shared: bool,
        ids: bool,
        action_size: int = 0,
        centralized: bool = False,
        state_shape: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.agents, self.shared, self.centralized = agents, shared, centralized
        self.encoder = Encoder(shape)
        self.state_encoder = Encoder(state_shape) if centralized and state_shape else None
        self.ids = nn.Buffer(torch.eye(agents), persistent=False) if shared and ids else None
        seen = agents if centralized else 1
        size = self.encoder.size + self.state_encoder.size if self.state_encoder else self.encoder.size * seen
        size += action_size * seen + agents * (self.ids is not None)
        self.mlp = MLP(size, hidden, outputs, ensemble_size=None if shared else agents, **options)

    def forward(self, rows: TensorDictBase, action: Tensor | None = None, own_gradient: bool = False) -> Tensor:
        """With `own_gradient`, an agent's output passes a gradient to that agent's action alone."""
        own = self.encoder(rows["observation"])
        if self.state_encoder is not None:
            parts = [self.state_encoder(rows["global_state"]).unsqueeze(-2), own]
        else:
            parts = [own.flatten(-2).unsqueeze(-2) if self.centralized else own]
        if action is not None:
            parts.append(self._joint(action, own_gradient) if self.centralized else action)
        parts += [] if self.ids is None else [self.ids]
        parts = [part.expand(*own.shape[:-1], -1) for part in parts]
        x = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        if self.shared:
            return self.mlp(x)
        by_agent = self.mlp(x.reshape(-1, *x.shape[-2:]).transpose(0, 1))
        return by_agent.transpose(0, 1).reshape(*x.shape[:-1], -1)

    def _joint(self, action: Tensor, own_gradient: bool) -> Tensor:
        """[..., agents, size] to all the actions, for each agent."""
        joint = action.unsqueeze(-3)
        if own_gradient:
            place = torch.arange(self.agents, device=action.device)
            joint = torch.where((place[:, None] == place)[..., None], joint, joint.detach())
        return joint.flatten(-2)


class QMixer(nn.Module):
    """The mixing network of Rashid et al. (2018): its output rises with every agent's value.

    Hypernetworks make its weights of the global state or, without one, of every agent's observation.
    """

    def __init__(self, shape: Sequence[int], agents: int, width: int, state_shape: Sequence[int] | None) -> None:
        super().__init__()
        self.has_state = state_shape is not None
        self.encoder = Encoder(state_shape or shape)
        size = self.encoder.size * (1 if self.has_state else agents)
        self.splits = [agents * width, width, width, width]
        self.hyper = MLP(size, (), sum(self.splits))  # the first layers of all four hypernetworks, as one product
        self.last_bias = MLP(width, (), 1)

    def forward(self, q: Tensor, rows: TensorDictBase) -> Tensor:
        """[rows, agents] to [rows]."""
        state = self.encoder(rows["global_state"]) if self.has_state else self.encoder(rows["observation"]).flatten(-2)
        weight, bias, last_weight, for_last_bias = self.hyper(state).split(self.splits, -1)
        hidden = nn.functional.elu((q[..., None] * weight.abs().unflatten(-1, (q.shape[-1], -1))).sum(-2) + bias)
        return (hidden * last_weight.abs()).sum(-1) + self.last_bias(for_last_bias.relu()).squeeze(-1)
