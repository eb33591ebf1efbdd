"""`rlrun.envs.spaces.action_decoder` and `rlrun.envs.masks.as_mask`, in operations that can be exported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from rlrun.config.schema import ActionEncoding
from rlrun.envs.spaces import DiscreteActions, Options, Scaling, action_decoder, choice_counts, vector_layout
from rlrun.export.fields import Field, fields_of


def decoder_module(space: Space[Any], encoding: ActionEncoding) -> nn.Module:
    """A batch of an algorithm's actions, to a tensor for each field of `space`."""
    actions, decode = action_decoder(space, encoding)
    fields = list(fields_of(space))
    if isinstance(space, spaces.Discrete):
        return _Shifted(fields[0])
    if isinstance(actions, DiscreteActions):
        return _Listed(fields, decode(np.arange(actions.size)))
    return _Vector(fields, vector_layout(space, encoding))


def entries(part: Scaling | Options) -> int:
    """How much of the vector a leaf takes."""
    return part.middle.size if isinstance(part, Scaling) else sum(part.counts)


def _cast(values: Tensor, field: Field) -> Tensor:
    return values.to(getattr(torch, field.dtype.name))


def _as_field(values: Tensor, field: Field) -> Tensor:
    return _cast(values.reshape(-1, *field.shape), field)


class _Shifted(nn.Module):
    def __init__(self, field: Field) -> None:
        super().__init__()
        self._field = field

    def forward(self, number: Tensor) -> list[Tensor]:
        return [_as_field(number.long() + int(self._field.space.start), self._field)]


class _Listed(nn.Module):
    """Looks the number up in a table of every action."""

    def __init__(self, fields: Sequence[Field], actions: Sequence[Any]) -> None:
        super().__init__()
        self._fields = fields
        self._sizes = [field.read(actions[0]).size for field in fields]
        rows = [np.concatenate([field.read(it).astype(np.int64) for field in fields], axis=None) for it in actions]
        self.table = nn.Buffer(torch.from_numpy(np.stack(rows)))

    def forward(self, number: Tensor) -> list[Tensor]:
        return list(map(_as_field, self.table.index_select(0, number.long()).split(self._sizes, 1), self._fields))


class _Vector(nn.Module):
    def __init__(self, fields: Sequence[Field], layout: Sequence[Scaling | Options]) -> None:
        super().__init__()
        self._fields, self._sizes = fields, list(map(entries, layout))
        self.leaves = nn.ModuleList(_Scaled(it) if isinstance(it, Scaling) else _Scored(it) for it in layout)

    def forward(self, vector: Tensor) -> list[Tensor]:
        decoded = (decode(piece) for decode, piece in zip(self.leaves, vector.split(self._sizes, 1), strict=True))
        return [
            torch.cat([_cast(next(decoded), it) for _ in it.leaves], 1).reshape(-1, *it.shape) for it in self._fields
        ]


class _Scaled(nn.Module):
    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self._whole = scaling.whole
        dtype = np.result_type(np.float32, scaling.middle)  # NumPy's choice, so that the rounding is the same
        arrays = scaling.middle, scaling.radius, scaling.low, scaling.high
        self.middle, self.radius, self.low, self.high = (
            nn.Buffer(torch.from_numpy(it.astype(dtype).reshape(1, -1))) for it in arrays
        )

    def forward(self, vector: Tensor) -> Tensor:
        clipped = (self.middle + self.radius * vector.to(self.radius.dtype)).maximum(self.low).minimum(self.high)
        return clipped.round() if self._whole else clipped


class _Scored(nn.Module):
    """The option with the highest score, for all of a leaf's choices at once."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        counts = np.array(options.counts)[:, None]
        # A choice with fewer options is padded with its last, which cannot win since the first of equals does.
        places = counts.cumsum(0) - counts + np.minimum(np.arange(counts.max()), counts - 1)
        self._shape = places.shape
        self.places = nn.Buffer(torch.from_numpy(places.ravel()))
        self.firsts = nn.Buffer(torch.from_numpy(options.firsts.astype(np.int64)))

    def forward(self, scores: Tensor) -> Tensor:
        return scores.index_select(1, self.places).unflatten(1, self._shape).argmax(2) + self.firsts


class MaskEncoder(nn.Module):
    """The environment's `size` flags, to one for each action that algorithms number."""

    def __init__(self, space: Space[Any], size: int) -> None:
        super().__init__()
        counts = choice_counts(space)
        self._choices = len(counts)
        places = None
        if len(counts) > 1 and size == sum(counts):  # a flag for each option: a combination needs all of its own
            digits = np.indices(counts).reshape(len(counts), -1).T
            places = nn.Buffer(torch.from_numpy((digits + np.cumsum(counts) - counts).ravel()))
        self.places = places

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        flags = torch.cat([part.reshape(part.shape[0], -1) for part in parts], 1)
        if self.places is not None:
            flags = flags.index_select(1, self.places).unflatten(1, (-1, self._choices)).amin(2)
        return flags > 0
