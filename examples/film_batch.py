"""Film one batch of a dataset's slices, side by side: python examples/film_batch.py DATASET_ID slices.mp4

The dataset needs frames, as from `rlrun dataset collect --frames`.
"""

import sys

import rlrun

buffer = rlrun.dataset_buffer(sys.argv[1], rlrun.SliceSampler(steps=20, strict=False), batch_size=4 * 20)
batch = buffer.sample()  # [4, 20], with "mask" false where a slice has stopped short

with rlrun.VideoRecorder(sys.argv[2], fps=30, key=("infos", "pixels")) as recorder:
    recorder.add_batch(batch, tile=True)

print(f"{recorder.frames} frames. The slices have {batch['mask'].sum(1).tolist()} steps")
