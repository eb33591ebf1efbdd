import logging

import pytest

from rlrun.runs.loggers import publish, wandb_logger
from tests.support.wandb_server import WandbServer


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A server that this process is logged in to, from an empty home, with time enough for a loaded machine."""
    service = WandbServer()
    (tmp_path / "home").mkdir()
    for name, value in (service.environ | {"HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NETRC", raising=False)
    for module in (wandb_logger, publish):
        monkeypatch.setattr(module, "SERVER_SECONDS", 120)
    yield service
    service.stop()
    assert not service.complaints


@pytest.fixture
def warnings(caplog, monkeypatch):
    """A function that gives the warnings so far."""
    monkeypatch.setattr(logging.getLogger("rlrun"), "propagate", True)
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
