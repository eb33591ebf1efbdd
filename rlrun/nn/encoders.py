"""Turn observations into features: images and grids through convolutions, and other numbers as they are."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlrun.shapes import MIN_IMAGE_SIDE, Image

_IMAGE_FEATURES, _GRID_FEATURES = 512, 128
_LAST_GRID_SIDE = 4


class ConvNet(nn.ModuleList):
    """[..., channels, height, width] to [..., size].

    An image gets the network of Mnih et al. (2015). A grid that is too small for it gets 3 x 3 convolutions: one at its
    full size, and then others that halve it.
    """

    def __init__(self, channels: int, height: int, width: int) -> None:
        if min(height, width) >= MIN_IMAGE_SIDE:
            layers = [nn.Conv2d(channels, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
            size, (height, width) = _IMAGE_FEATURES, (((side - 8) // 4 - 3) // 2 - 1 for side in (height, width))
        else:
            size, layers = _GRID_FEATURES, [nn.Conv2d(channels, 16, 3, padding=1)]
            while len(layers) == 1 or height * width > _LAST_GRID_SIDE**2:
                layers.append(nn.Conv2d(layers[-1].out_channels, 32, 3, 2, padding=1))
                height, width = -(-height // 2), -(-width // 2)
        super().__init__([*layers, nn.Linear(layers[-1].out_channels * height * width, size)])
        self.size = size
        for name, parameter in self.named_parameters():
            nn.init.orthogonal_(parameter, 2**0.5) if name.endswith("weight") else nn.init.zeros_(parameter)

    def forward(self, image: Tensor) -> Tensor:
        x = image.reshape(-1, *image.shape[-3:])
        for layer in self:
            x = layer(x.flatten(1) if isinstance(layer, nn.Linear) else x).relu()
        return x.view(*image.shape[:-3], self.size)


class Encoder(nn.Module):
    """Observations to `size` features.

    A shape with three axes is a uint8 image [channels, height, width]. A vector passes through, but for any images
    that its `Shape` names: each has a network of its own, whose features join the other entries.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.layers = ConvNet(*shape) if len(shape) == 3 else None
        self.size: int = shape[0] if self.layers is None else self.layers.size
        self._images: tuple[Image, ...] = getattr(shape, "images", ())
        self._frames = shape[0] // self._images[0].frame_size if self._images else 1
        networks = [ConvNet(self._frames * it.channels, it.height, it.width) for it in self._images]
        self.parts = nn.ModuleList(networks)
        for image, network in zip(self._images, networks, strict=True):
            self.size += network.size - self._frames * (image.stop - image.start)

    def forward(self, observation: Tensor) -> Tensor:
        if self.layers is not None:
            return self.layers(observation / 255)
        if not self._images:
            return observation
        frames, features, done = observation.unflatten(-1, (self._frames, -1)), [], 0
        for image, network in zip(self._images, self.parts, strict=True):
            features += [frames[..., done : image.start].flatten(-2)] * (image.start > done)
            features.append(network(_unpacked(frames[..., image.start : image.stop], image)))
            done = image.stop
        features += [frames[..., done:].flatten(-2)] * (frames.shape[-1] > done)
        return torch.cat(features, -1)


def _unpacked(entries: Tensor, image: Image) -> Tensor:
    """[..., frames, entries] to [..., channels, height, width], with values of about 1."""
    pixels = entries.unflatten(-1, (-1, image.height, image.width, image.last_channels)).movedim(-1, -3).flatten(-5, -3)
    if image.is_large:
        return pixels / image.high
    # The bytes of a grid may be pixels up to 255, or codes up to 10 as in MiniGrid. A logarithm suits both.
    cells = pixels.sign() * pixels.abs().log1p()
    return cells - 0.9 * cells.mean((-3, -2, -1), keepdim=True)  # not all of it, which would lose the overall level
