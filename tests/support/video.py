import av
import numpy as np


def decode(path):
    """A clip's frames, and how many it shows a second."""
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        assert stream.codec_context.name == ("gif" if str(path).endswith(".gif") else "h264")
        frames = list(file.decode(stream))
        rate = (len(frames) - 1) / (frames[-1].time - frames[0].time) if len(frames) > 1 else None
        return np.stack([frame.to_ndarray(format="rgb24") for frame in frames]), rate
