"""Batches of 1,000 keys, in a map of 10,000."""

import pytest
import torch

from rlrun.benchmarks.conftest import Timed
from rlrun.benchmarks.workloads import transitions
from rlrun.data.forest import Forest
from rlrun.data.hashes import BitsHash, ExactHash, ProjectionHash
from rlrun.data.map import TensorDictMap

HASHES = {"exact": ExactHash(), "bits": BitsHash(), "projection": ProjectionHash()}


@pytest.mark.parametrize("hash", HASHES)
@pytest.mark.parametrize("operation", ["get", "set"])
def bench_map(timed: Timed, device: torch.device, operation: str, hash: str) -> None:
    rows = transitions(10_000).to(device)
    rows["observation"].relu_()  # so that the bits differ
    store = TensorDictMap(["observation", "action"], HASHES[hash])
    store[rows] = rows["next"]
    keys = rows[:1000]
    timed((lambda: store.get(keys)) if operation == "get" else (lambda: store.set(keys, keys["next"])))


def bench_forest_extend(timed: Timed) -> None:
    rollout = transitions(1000)
    timed(lambda: Forest().extend(rollout))
