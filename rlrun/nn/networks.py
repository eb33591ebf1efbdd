"""Networks, and target networks that follow them."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


class MLP(nn.Module):
    """[..., inputs] to [..., outputs]. With `copies`, that many networks at once: [copies, rows, outputs].

    Weights start uniform, as `nn.Linear`'s do. With `output_gain` they start orthogonal instead, with that gain in
    the last layer and no bias.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: Callable[[Tensor], Tensor] = torch.relu,
        copies: int | None = None,
        output_gain: float | None = None,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.depth = len(hidden) + 1
        stack = () if copies is None else (copies,)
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

    def forward(self, x: Tensor) -> Tensor:
        for layer in range(self.depth):
            if layer:
                x = self.activation(x)
            x = x @ getattr(self, f"weight{layer}") + getattr(self, f"bias{layer}")
        return x


def target_of(network: Network) -> Network:
    """A copy that takes no gradient."""
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, share: Tensor) -> None:
    """Move `target` a `share` of the way to `online`: 0 leaves it, and 1 copies."""
    for old, new in zip(target.parameters(), online.parameters(), strict=True):
        old.lerp_(new, share)
