"""What every benchmark gets: a process set up as a run's is, the device, and a timer that waits for a GPU."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pytest
import torch

from rlrun.bench.sides import DEVICE_VARIABLE
from rlrun.errors import UsageError
from rlrun.training.device import choose_device, tuned_process

T = TypeVar("T")
Timed = Callable[[Callable[[], object]], None]


class Kept:
    """A benchmark is run several times in a row, and sets up only for the first."""

    def __init__(self) -> None:
        self.stack = contextlib.ExitStack()  # closed when another benchmark begins
        self.name = ""
        self._values: list[Any] = []

    def begin(self, name: str) -> None:
        if name != self.name:
            self.stack.close()
            self.name, self._values = name, []

    def __call__(self, build: Callable[[], T]) -> T:
        self._values = self._values or [build()]
        return self._values[0]


def _device() -> torch.device:
    return choose_device(os.environ.get(DEVICE_VARIABLE, "cpu"))


def pytest_configure() -> None:
    try:
        _device()
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.fixture(scope="session")
def device() -> Iterator[torch.device]:
    with tuned_process():
        yield _device()


@pytest.fixture(scope="session")
def _kept() -> Iterator[Kept]:
    with (kept := Kept()).stack:
        yield kept


@pytest.fixture
def kept(_kept: Kept, request: pytest.FixtureRequest) -> Kept:
    _kept.begin(request.node.nodeid)
    return _kept


@pytest.fixture
def timed(benchmark: Any, device: torch.device, kept: Kept) -> Timed:
    def synchronised(function: Callable[[], object]) -> None:
        function()
        torch.cuda.synchronize(device)

    return benchmark if device.type == "cpu" else lambda function: benchmark(synchronised, function)
