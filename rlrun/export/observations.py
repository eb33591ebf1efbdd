"""`rlrun.envs.spaces.observation_encoder` for a batch of float32 tensors, in operations that can be exported."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlrun.envs.checks import brief
from rlrun.envs.spaces import Observations, options_of
from rlrun.errors import UsageError
from rlrun.export.fields import Field
from rlrun.shapes import MIN_IMAGE_SIDE

_MAX_EXACT = 2**24  # float32 has every whole number up to this


class ObservationEncoder(nn.Module):
    """A tensor for each field, to [batch, *encoded.shape]. Pixels stay floats."""

    def __init__(self, fields: Sequence[Field], encoded: Observations) -> None:
        super().__init__()
        self._fields, self._shape = fields, tuple(encoded.shape)
        self._channels_last = encoded.is_image and fields[0].shape[-1] < MIN_IMAGE_SIDE
        self.leaves = nn.ModuleList(
            nn.Identity() if isinstance(leaf, spaces.Box | spaces.MultiBinary) else _OneHot(leaf)
            for field in fields
            for leaf in field.leaves
        )

    def forward(self, values: Sequence[Tensor]) -> Tensor:
        if len(self._shape) == 3:
            return (values[0].movedim(-1, -3) if self._channels_last else values[0]).reshape(-1, *self._shape)
        parts: list[Tensor] = []
        for field, value in zip(self._fields, values, strict=True):
            flat = value.reshape(value.shape[0], math.prod(field.shape))
            parts += flat.chunk(len(field.leaves), 1) if field.stacked else [flat]
        return torch.cat([encode(part) for encode, part in zip(self.leaves, parts, strict=True)], 1)


class _OneHot(nn.Module):
    def __init__(self, leaf: Any) -> None:
        super().__init__()
        firsts, counts = options_of(leaf)
        values = np.concatenate([int(first) + np.arange(count) for first, count in zip(firsts, counts, strict=True)])
        if np.abs(values).max() > _MAX_EXACT:
            raise UsageError(
                f"Cannot export observations of {brief(leaf)}: the input is float32, which cannot tell whole numbers "
                f"above {_MAX_EXACT:,} apart. Let the space start at 0."
            )
        # For each entry of the result: the element that it looks at, and the value that sets it.
        self.elements = nn.Buffer(torch.from_numpy(np.repeat(np.arange(len(counts)), counts)))
        self.values = nn.Buffer(torch.from_numpy(values).float())

    def forward(self, numbers: Tensor) -> Tensor:
        return (numbers.index_select(1, self.elements) == self.values).float()
