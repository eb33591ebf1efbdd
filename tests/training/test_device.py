from rlrun.config.compose import load_config
from rlrun.training import device
from tests.support.training import trainer


def test_auto_threads_stay_within_a_jobs_share(monkeypatch):
    overrides = ["algo=sac", "algo.hidden=[1024,1024]"]
    config, large = load_config(overrides), trainer(overrides)
    monkeypatch.setattr(device, "usable_cores", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert (device.choose_threads(config, large.agent), device.choose_threads(config, trainer([]).agent)) == (2, 1)
