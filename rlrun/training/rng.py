"""The run's random generators: named ones for the loop, and the global ones that users' code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rlrun.algorithms.base import Noise
from rlrun.runs.seeds import derive_seed


def generator(seed: int, name: str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive_seed(seed, name)))


def draw(rng: np.random.Generator, noise: Noise, *rows: int) -> NDArray[np.float32]:
    """Noise for that many rows. It is drawn on the CPU, so a run sees the same numbers on every device."""
    shape = (*rows, *noise.shape)
    if noise.kind == "uniform":
        return rng.random(shape, np.float32)
    if noise.kind == "gumbel":
        return rng.gumbel(size=shape).astype(np.float32)
    return rng.standard_normal(shape, np.float32)


def seed_globals(seed: int, name: str) -> None:
    random.seed(derive_seed(seed, name, "python"))
    np.random.seed(derive_seed(seed, name, "numpy") % 2**32)
    torch.manual_seed(derive_seed(seed, name, "torch"))


def global_state() -> dict[str, Any]:
    """The global generators, as JSON values."""
    numpy: Any = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": [numpy[0], numpy[1].tolist(), *numpy[2:]],
        "torch": torch.get_rng_state().numpy().tobytes().hex(),
        "cuda": torch.cuda.get_rng_state().numpy().tobytes().hex() if torch.cuda.is_initialized() else None,
    }


def restore_globals(state: dict[str, Any]) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(tuple(state["numpy"]))
    torch.set_rng_state(torch.frombuffer(bytearray.fromhex(state["torch"]), dtype=torch.uint8))
    if state["cuda"] and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(torch.frombuffer(bytearray.fromhex(state["cuda"]), dtype=torch.uint8))


@contextmanager
def separate_globals(name: str) -> Iterator[None]:
    """Give the block global generators of its own, so that an evaluation or a video never changes training."""
    outer = global_state()
    seed_globals(0, name)
    try:
        yield
    finally:
        restore_globals(outer)


class OwnGlobals:
    """The global generators of one of the runs that share a process. They are in force inside its `with` block."""

    def __init__(self) -> None:
        self._state: tuple[Any, ...] = ()

    def __enter__(self) -> None:
        if self._state:
            python, numpy, on_cpu, on_gpus = self._state
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_rng_state(on_cpu)
            if on_gpus is not None:
                torch.cuda.set_rng_state(on_gpus)

    def __exit__(self, *_: object) -> None:
        on_gpus = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        self._state = random.getstate(), np.random.get_state(), torch.get_rng_state(), on_gpus
