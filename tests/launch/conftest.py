import pytest

from rlrun.launch.local import submit


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(submit, "usable_cores", lambda: 4)
