from pathlib import Path

import numpy as np
import pytest

from rlrun.benchmarks.conftest import Timed
from rlrun.envs.recorder import VideoRecorder


@pytest.mark.parametrize("kind", ["mp4", "gif"])
def bench_encode_ten_frames(timed: Timed, tmp_path: Path, kind: str) -> None:
    ramp = np.add.outer(np.arange(120), np.arange(160))[..., None] * [1, 2, 3]
    frames = [((ramp + 5 * step) % 256).astype(np.uint8) for step in range(10)]

    def encode() -> None:
        with VideoRecorder(tmp_path / f"clip.{kind}") as recorder:
            recorder.add_clips([frames])

    timed(encode)
