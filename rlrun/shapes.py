"""The shape of an observation, which also tells networks where a vector holds images."""

from collections.abc import Iterable
from typing import NamedTuple, Self

MIN_IMAGE_SIDE = 36  # the network of Mnih et al. (2015) leaves nothing of a smaller image


class Image(NamedTuple):
    """An image or a grid, flattened into some entries of a vector. A stack of such vectors has one in each frame."""

    start: int
    frame_size: int
    channels: int
    height: int
    width: int
    last_channels: int  # how many of its channels are its last axis; the others come before its rows
    high: float  # what its values are divided by

    @property
    def stop(self) -> int:
        return self.start + self.channels * self.height * self.width

    @property
    def is_large(self) -> bool:
        return min(self.height, self.width) >= MIN_IMAGE_SIDE


class Shape(tuple[int, ...]):
    """A tuple, so any algorithm that hands its observations' shape to a network gets convolutions for `images`."""

    images: tuple[Image, ...]

    def __new__(cls, sizes: Iterable[int], images: tuple[Image, ...] = ()) -> Self:
        shape = super().__new__(cls, sizes)
        shape.images = images
        return shape
