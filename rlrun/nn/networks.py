"""Networks, and their target networks."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rlrun.nn.encoders import Encoder as Encoder
from rlrun.nn.renorm import BatchRenorm

M = TypeVar("M", bound=nn.Module)


class MLP(nn.Module):
    """[..., inputs] to [..., outputs]. With `ensemble_size`, that many networks: [ensemble, rows, outputs].

    Weights start uniform, as `nn.Linear`'s do. With `output_gain` they start orthogonal instead, with that gain in
    the last layer and no bias. With `renorm_warmup`, each layer's input goes through a `BatchRenorm`.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        ensemble_size: int | None = None,
        output_gain: float | None = None,
        renorm_warmup: int | None = None,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.depth = len(hidden) + 1
        stack = () if ensemble_size is None else (ensemble_size,)
        for layer, (fan_in, fan_out) in enumerate(itertools.pairwise((inputs, *hidden, outputs))):
            weight, bias = torch.empty(*stack, fan_in, fan_out), torch.zeros(*stack, *(1 for _ in stack), fan_out)
            if output_gain is None:
                weight.uniform_(-(fan_in**-0.5), fan_in**-0.5)
                bias.uniform_(-(fan_in**-0.5), fan_in**-0.5)
            else:
                for matrix in weight.view(-1, fan_in, fan_out):
                    nn.init.orthogonal_(matrix, output_gain if layer == len(hidden) else 2**0.5)
            self.register_parameter(f"weight{layer}", nn.Parameter(weight))
            self.register_parameter(f"bias{layer}", nn.Parameter(bias))
        self.norms = None
        if renorm_warmup is not None:
            self.norms = nn.ModuleList(BatchRenorm(size, renorm_warmup, ensemble_size) for size in (inputs, *hidden))

    def forward(self, x: Tensor, batch_statistics: bool = False) -> Tensor:
        for layer in range(self.depth):
            if layer:
                x = self.activation(x)
            if self.norms is not None:
                x = self.norms[layer](x, batch_statistics)
            x = x @ getattr(self, f"weight{layer}") + getattr(self, f"bias{layer}")
        return x


class Network(nn.Module):
    """An `Encoder`, then an `MLP` of the features and, if it takes one, an action. An ensemble shares the encoder."""

    def __init__(
        self, shape: Sequence[int], hidden: Sequence[int], outputs: int, action_size: int = 0, **options: Any
    ) -> None:
        super().__init__()
        if "copies" in options:  # the older name, which is public
            options["ensemble_size"] = options.pop("copies")
        self.encoder = Encoder(shape)
        self.mlp = MLP(self.encoder.size + action_size, hidden, outputs, **options)

    def forward(self, observation: Tensor, action: Tensor | None = None, batch_statistics: bool = False) -> Tensor:
        features = self.encoder(observation)
        return self.mlp(features if action is None else torch.cat([features, action], -1), batch_statistics)


def target_of(network: M) -> M:
    """A copy that takes no gradient."""
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, tau: Tensor | float) -> None:
    """Set `target` to (1 - tau) * target + tau * online: 0 leaves it, and 1 copies."""
    for old, new in zip(target.parameters(), online.parameters(), strict=True):
        old.lerp_(new, tau)


def follow(target: nn.Module, online: nn.Module, share: Tensor | float) -> None:
    """The older name of `polyak_update`, which is public."""
    polyak_update(target, online, share)
