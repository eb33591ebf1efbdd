import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # also for the processes that tests start


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """As in the command. Threads cost these tiny networks more than they gain."""
    from rlrun.training.device import tuned_process

    with tuned_process():
        yield
