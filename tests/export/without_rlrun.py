"""Play each .onnx file of a folder in onnxruntime, on the episodes in the .npz beside it, and save its outputs.

The episodes run side by side, as [steps, batch, ...], and then the first runs alone. Memory is fed back.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime


def play(session, episodes):
    steps, rows = next(iter(episodes.values())).shape[:2]
    memory = {
        it.name: np.zeros((rows, it.shape[1]), np.float32) for it in session.get_inputs() if it.name not in episodes
    }
    outputs = []
    for step in range(steps):
        outputs.append(session.run(None, {name: values[step] for name, values in episodes.items()} | memory))
        memory = dict.fromkeys(memory, outputs[-1][-1])
    return {
        it.name: np.stack(column) for it, column in zip(session.get_outputs(), zip(*outputs, strict=True), strict=True)
    }


for path in Path(sys.argv[1]).glob("*.onnx"):
    session, episodes = onnxruntime.InferenceSession(path), dict(np.load(path.with_suffix(".npz")))
    assert all(it.type == "tensor(float)" and it.shape[0] == "batch" for it in session.get_inputs())
    np.savez(path.with_suffix(".together.npz"), **play(session, episodes))
    np.savez(path.with_suffix(".alone.npz"), **play(session, {name: it[:, :1] for name, it in episodes.items()}))
assert not sys.modules.keys() & {"rlrun", "torch", "tensordict", "gymnasium"}
