"""Bring the frames that environments render into one form."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_rgb(frame: Any) -> NDArray[np.uint8]:
    """uint8 [height, width, 3], of a grey, RGB or RGBA image with its channels last or first.

    Floats run from 0 to 1, or to 255 if any is above 2.
    """
    image = np.asarray(frame)
    image = image[..., None] if image.ndim == 2 else image
    if image.ndim == 3 and image.shape[2] not in (1, 3, 4):
        image = np.moveaxis(image, 0, 2)
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        found = "None" if frame is None else f"an array of shape {np.shape(frame)}"
        raise ValueError(f"a frame should be a grey, RGB or RGBA image, not {found}")
    if image.dtype != np.uint8:
        unit = image.dtype.kind in "fb" and not (image > 2).any()
        image = np.nan_to_num(image * (255.0 if unit else 1.0)).round().clip(0, 255).astype(np.uint8)
    # A copy: MuJoCo's frames have negative strides, which torch refuses.
    return image.repeat(3, 2) if image.shape[2] == 1 else np.array(image[..., :3], order="C")


def tiled(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[count, height, width, 3] as one image: a grid that is nearly square, filled row by row."""
    count, height, width, _ = frames.shape
    columns = math.ceil(math.sqrt(count))
    rows = -(-count // columns)
    grid = np.zeros((rows * columns, height, width, 3), np.uint8)
    grid[:count] = frames
    return grid.reshape(rows, columns, height, width, 3).swapaxes(1, 2).reshape(rows * height, columns * width, 3)
