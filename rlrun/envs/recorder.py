"""Stream frames to an H.264 mp4 or a GIF, holding none of them."""

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import av
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from tensordict import NestedKey, TensorDictBase
from torch import Tensor

from rlrun.envs.batched import BatchedEnv, Transform
from rlrun.envs.images import as_rgb, tiled
from rlrun.envs.simulator import DEFAULT_FPS
from rlrun.errors import UsageError
from rlrun.runs.files import replacing

FORMATS = (".mp4", ".gif")
_MAX_GIF_FPS = 50  # browsers slow a faster GIF down to 10, so more frames are skipped


class VideoRecorder(Transform):
    """List it after a `RenderTransform`, pass it as a rollout's callback, or call an `add` method. Then close it.

    It keeps one frame in `skip`, at most `max_frames` of them, and plays them in real time: `fps` is the rate at
    which frames are offered, by default the environment's. The file appears only once it is whole.
    """

    def __init__(
        self,
        path: Path | str,
        fps: float | None = None,
        *,
        skip: int = 1,
        max_frames: int | None = None,
        key: NestedKey = "pixels",
    ) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in FORMATS:
            raise UsageError(f"Cannot write {self.path}: a video's name ends in {' or '.join(FORMATS)}.")
        if skip < 1 or (fps is not None and fps <= 0) or (max_frames is not None and max_frames < 1):
            raise UsageError("A recorder's fps, skip and max_frames should each be above 0.")
        self.fps, self.skip, self.max_frames, self.key = fps, skip, max_frames, key
        self.frames = 0  # written
        self._offered = 0
        self._gif = self.path.suffix.lower() == ".gif"
        self._stack = ExitStack()
        self._stream: Any = None

    @property
    def full(self) -> bool:
        return self.frames == self.max_frames

    @property
    def _stride(self) -> int:
        return max(self.skip, math.ceil((self.fps or DEFAULT_FPS) / _MAX_GIF_FPS) if self._gif else 1)

    @property
    def keeps_next(self) -> bool:
        """Whether the next frame is worth rendering."""
        return not self.full and self._offered % self._stride == 0

    def add(self, frame: Any) -> None:
        """Offer one image, or a batch [count, height, width, channels] to be tiled. See `as_rgb` for their kinds."""
        kept, self._offered = self.keeps_next, self._offered + 1
        if not kept:
            return
        array = np.asarray(frame.detach().cpu() if hasattr(frame, "detach") else frame)
        image = tiled(np.stack([as_rgb(each) for each in array])) if array.ndim == 4 else as_rgb(array)
        if not self._gif:  # H.264 needs even sides
            image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), mode="edge")
        if self._stream is None:
            self._open(*image.shape[:2])
        if image.shape[:2] != (self._stream.height, self._stream.width):
            raise ValueError(f"The frames of {self.path.name} changed their size, to {image.shape[:2]}.")
        picture = _with_palette(image) if self._gif else av.VideoFrame.from_ndarray(image, format="rgb24")
        self._file.mux(self._stream.encode(picture))
        self.frames += 1

    def add_clips(self, clips: Iterable[Iterable[Any]], tile: bool = False) -> None:
        """Offer the frames of each clip in turn, or of all side by side. A tile that has ended holds its last frame."""
        if not tile:
            for frame in itertools.chain.from_iterable(clips):
                self.add(frame)
            return
        shown: dict[int, NDArray[np.uint8]] = {}
        for frames in itertools.zip_longest(*clips):
            shown |= {place: as_rgb(frame) for place, frame in enumerate(frames) if frame is not None}
            self.add(np.stack(list(shown.values())))

    def add_batch(self, batch: TensorDictBase, tile: bool = False) -> None:
        """Offer the frames under `key` of sampled rows, or of slices [slices, steps] without their padding."""
        if not isinstance(frames := batch.get(self.key, None), Tensor):
            found = [key for key, value in batch.items(True, True) if value.ndim - batch.ndim >= 2]
            raise UsageError(f"The batch has no frames under {self.key!r}. Give the recorder a key from {found}.")
        steps = batch.batch_size[-1]
        slices = frames.detach().cpu().reshape(-1, steps, *frames.shape[batch.ndim :])
        masks = batch.get("mask", torch.ones(batch.batch_size, dtype=torch.bool)).cpu().reshape(-1, steps)
        self.add_clips((each[mask].numpy() for each, mask in zip(slices, masks, strict=True)), tile)

    def __call__(self, env: BatchedEnv, transition: TensorDictBase) -> None:
        """Offer the frame after a step, and before the first of those the one that it started from."""
        self.fps = self.fps or env.description.fps
        if (after := transition.get(("next", self.key), None)) is not None:  # absent while rendering is off
            if not self._offered:
                self.add(transition[self.key])
            self.add(after)

    def on_step(self, env: BatchedEnv) -> None:
        self(env, env.transition)

    def _open(self, height: int, width: int) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = str(self._stack.enter_context(replacing(self.path)))
        rate = Fraction((self.fps or DEFAULT_FPS) / self._stride).limit_denominator(1000)
        if self._gif:
            self._file = self._stack.enter_context(av.open(partial, "w", "gif"))
            self._stream = self._file.add_stream("gif", rate)
        else:  # faststart puts the index first, so that a browser can play the file while it loads
            self._file = self._stack.enter_context(av.open(partial, "w", "mp4", options={"movflags": "faststart"}))
            self._stream = self._file.add_stream("libx264", rate, {"preset": "veryfast"})
        self._stream.pix_fmt = "pal8" if self._gif else "yuv420p"
        self._stream.height, self._stream.width, self._stream.thread_count = height, width, 1

    def close(self) -> None:
        """Finish the file. With no frame offered there is none."""
        with self._stack:
            if self._stream is not None:
                self._file.mux(self._stream.encode())
        self._stream, self.max_frames = None, self.frames

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self._stack.__exit__(kind, error, at)


def _with_palette(image: NDArray[np.uint8]) -> av.VideoFrame:
    reduced = Image.fromarray(image).quantize(255, Image.Quantize.FASTOCTREE)
    colours: Sequence[int] = reduced.getpalette() or []
    palette = np.zeros((256, 4), np.uint8)  # alpha, red, green, blue
    palette[: len(colours) // 3, 0], palette[: len(colours) // 3, 1:] = 255, np.reshape(colours, (-1, 3))
    return av.VideoFrame.from_ndarray((np.asarray(reduced), palette), format="pal8")  # type: ignore[arg-type]
