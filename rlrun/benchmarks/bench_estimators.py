import pytest
import torch

from rlrun.benchmarks.conftest import Timed
from rlrun.benchmarks.workloads import SHAPES, estimator_calls


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", estimator_calls((1, 1), torch.device("cpu")))
def bench_estimate(timed: Timed, device: torch.device, name: str, shape: str) -> None:
    timed(estimator_calls(SHAPES[shape], device)[name])
