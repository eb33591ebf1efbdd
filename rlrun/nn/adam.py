"""Adam as a module, so that its state is traced, moved and saved with the algorithm that owns it."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

BETAS = (0.9, 0.999)


class Adam(nn.Module):
    """Kingma and Ba (2015), "Adam: A Method for Stochastic Optimization". The steps are `torch.optim.Adam`'s."""

    def __init__(self, parameters: Iterable[Tensor], eps: float = 1e-8, momentum: float = BETAS[0]) -> None:
        super().__init__()
        self._trained = list(parameters)  # a plain list: they belong to their networks
        self._sizes = [parameter.numel() for parameter in self._trained]
        self.eps, self.momentum = eps, momentum
        # One flat vector for all parameters: a dozen operations a step, however many layers there are.
        self.mean = nn.Buffer(torch.zeros(sum(self._sizes)))
        self.square = nn.Buffer(torch.zeros(sum(self._sizes)))
        self.steps = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def step(self, loss: Tensor, lr: Tensor, max_grad_norm: Tensor | None = None) -> None:
        """Take one step down `loss`, after scaling the whole gradient to at most `max_grad_norm`."""
        gradients = torch.autograd.grad(loss, self._trained)
        with torch.no_grad():
            gradient = torch.cat([part.reshape(-1) for part in gradients])
            if max_grad_norm is not None:
                gradient = gradient * (max_grad_norm / (gradient.norm() + 1e-6)).clamp(max=1.0)
            self.steps.add_(1)
            self.mean.lerp_(gradient, 1 - self.momentum)
            self.square.lerp_(gradient.square(), 1 - BETAS[1])
            # Both bias corrections are folded into two scalars.
            steps = self.steps.double()
            root = (1 - BETAS[1] ** steps).sqrt()
            scalars = torch.stack([lr * root / (1 - self.momentum**steps), self.eps * root]).float()
            change = scalars[0] * self.mean / (self.square.sqrt() + scalars[1])
            for parameter, part in zip(self._trained, change.split(self._sizes), strict=True):
                parameter -= part.view_as(parameter)
