"""What `auto` chooses on a GPU, and what a broken one leads to."""

import pytest
import torch

from rlrun.config.compose import load_config
from rlrun.errors import RlrunError, UsageError
from rlrun.host import CPU
from rlrun.launch.jobs.exit_status import ExitInfo, classify_exit
from rlrun.training import device
from rlrun.training.rng import OwnGlobals
from rlrun.training.seeds.lockstep import Lockstep, Seed
from rlrun.training.setup.preflight import preflight
from tests.support.training import interrupt, small, train, trainer

LARGE = ["algo=sac", "algo.hidden=[256,256]", "algo.batch_size=256", "algo.buffer_size=100"]


def settled(overrides, seeds=1):
    return device.settle_device(load_config(overrides), trainer(overrides).agent, seeds)


@pytest.fixture
def broken(stand_in, monkeypatch):
    monkeypatch.setattr(device, "gpu_problem", lambda index=0: "CUDA driver initialization failed")


def test_auto_takes_the_gpu_for_a_large_network_or_many_seeds_of_a_tiny_one(stand_in, caplog):
    caplog.set_level("INFO", "rlrun")
    assert (settled(LARGE).type, settled(["algo=ppo"], seeds=32).type, caplog.text) == ("cuda", "cuda", "")
    assert settled(["algo=ppo"]) == CPU and "device=cuda uses the GPU" in caplog.text


def test_a_sweep_learns_which_runs_need_a_gpu_and_gain_by_batching(stand_in):
    large, tiny, none = preflight([{"overrides": it} for it in (LARGE, [], [*LARGE, "launcher.gpus=0"])], [])
    assert (large["device"], large["batching_pays"], tiny["device"], none["device"]) == ("cuda", True, "cpu", "cpu")


@pytest.mark.parametrize("variable", ["SLURM_JOB_GPUS", "RLRUN_JOB_GPUS"])
@pytest.mark.parametrize("wanted", [LARGE, ["device=cuda"], ["env=brax_inverted_pendulum"]])
def test_a_job_whose_gpu_is_broken_blames_its_node(broken, monkeypatch, variable, wanted):
    monkeypatch.setenv(variable, "0")
    with pytest.raises(RlrunError) as caught:
        train(wanted)
    assert classify_exit(ExitInfo(1, f"error: {caught.value}"), resumable=True)[0] == "lost"


def test_outside_a_job_a_broken_gpu_is_named(broken, caplog):
    assert settled(LARGE) == CPU and "driver initialization failed" in caplog.text
    with pytest.raises(UsageError, match="driver initialization failed"):
        settled([*LARGE, "device=cuda"])


def refuse_capture(*args, **kwargs):
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nSearch for it.")


def test_a_capture_that_fails_leaves_the_run_eager_and_says_why(stand_in, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "graph", refuse_capture)
    overrides = small("ppo", "device=cuda", "compile=auto", "train.frames=96")
    assert interrupt(overrides, 48).manifest().config["compile"] is False
    assert "CUDA graph failed (CUDA error: operation not permitted when stream is capturing)" in caplog.text
    assert train(overrides).result().status == "finished"


def test_a_replay_buffer_that_the_gpu_has_no_room_for_reads_as_a_full_gpu(stand_in):
    stand_in.free_bytes = 10
    with pytest.raises(RlrunError) as caught:
        train(small("sac", "device=cuda"))
    assert classify_exit(ExitInfo(2, f"error: {caught.value}"), resumable=True)[0] == "out_of_memory"


def test_seeds_whose_joint_graph_fails_go_on_one_by_one(stand_in, monkeypatch, caplog):
    overrides = small("ppo")
    runs = [trainer([*overrides, f"seed={seed}"], "cuda") for seed in (0, 1)]
    monkeypatch.setattr(torch.cuda, "graph", refuse_capture)
    lockstep = Lockstep([Seed(run, OwnGlobals()) for run in runs], load_config(overrides))
    assert not lockstep.step() and all(run.learner.updates for run in runs)
    assert "policies run one by one" in caplog.text and "updates run one by one" in caplog.text


def test_a_run_whose_capture_fails_after_a_requeue_goes_on_eagerly(stand_in, monkeypatch):
    overrides = small("ppo", "device=cuda", "compile=auto", "train.frames=96")
    assert interrupt(overrides, 48).manifest().config["compile"] is True
    monkeypatch.setattr(torch.cuda, "graph", refuse_capture)
    assert train(overrides).manifest().config["compile"] is False
