"""Stream frames to an H.264 mp4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch

from rlrun.runs.files import replacing


@contextmanager
def recording(path: Path, fps: float) -> Iterator[Callable[[torch.Tensor], None]]:
    """Yield a function that appends one uint8 [height, width, 3] frame. The file appears only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # faststart puts the index first, so that a browser can play the file while it loads.
    with replacing(path) as partial, av.open(str(partial), "w", "mp4", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", Fraction(fps).limit_denominator(1000), {"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt = "yuv420p"
        stream.thread_count = 1

        def append(frame: torch.Tensor) -> None:
            pixels = frame.numpy()
            height, width, _ = pixels.shape
            if height % 2 or width % 2:  # H.264 needs even sides
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            if not stream.codec_context.is_open:
                stream.height, stream.width = pixels.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

        yield append
        file.mux(stream.encode())
