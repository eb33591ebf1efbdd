"""Film every batch that a dataset's sampler draws: python examples/film_sampler.py DATASET_ID slices.mp4

The dataset needs frames, as from `rlrun dataset collect --frames`.
"""

import sys

import rlrun

sampler = rlrun.SliceSampler(steps=20, strict=False)  # a slice may stop short, at its episode's end
buffer = rlrun.dataset_buffer(sys.argv[1], sampler, batch_size=2 * 20)

with rlrun.VideoRecorder(sys.argv[2], fps=30, key=("infos", "pixels")) as recorder:
    buffer.attach(recorder.add_batch)
    steps = sum(int(buffer.sample()["mask"].sum()) for _ in range(3))

print(f"{recorder.frames} frames of {steps} steps")
