"""`rlrun doctor --gpu` on the stand-in, with short runs of small networks."""

import json
import re

import pytest

from rlrun.doctor import training
from rlrun.nn.compile import programs
from rlrun.training.core.trainer import BaseTrainer
from rlrun.training.resume.checkpoints import Checkpoints
from tests.support.program import rlrun
from tests.support.stand_in_gpu import CPU, GPU
from tests.support.training import small


@pytest.fixture
def prove(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_workloads", lambda: {"ppo": (small("ppo"), 3)})
    monkeypatch.setattr(training, "_LEARNING", ["train.frames=256", "algo.epochs=1", "eval.episodes=1"])
    monkeypatch.setattr(training, "_RESUMED", [*training._RESUMED, "algo.hidden=[8]", "compile=auto"])
    monkeypatch.setattr(training, "_UPDATES_COMPARED", 4)
    monkeypatch.setattr(training, "_TIMED_SECONDS", 0)
    return lambda device: {found.name: found for found in training.prove_device(device, tmp_path)}


def test_a_sound_gpu_is_compared_resumed_and_timed_and_a_run_that_learns_nothing_fails(gpu, prove):
    found = prove(GPU)
    assert {name: it.verdict for name, it in found.items() if not it.ok} == {"training": "failed"}
    assert "with CUDA graphs, where it should pass 100" in found["training"].detail
    assert re.search(r"eager [\d,]+, graphs [\d,]+, 3 batched seeds [\d,]+ ", found["ppo speed"].detail)


def test_a_graph_that_skips_updates_fails(stand_in, monkeypatch):
    replay, calls = programs._CudaGraph.__call__, iter(range(10**6))

    def skipping(graph):
        if getattr(graph._function, "__name__", "") != "eagerly" or next(calls) % 2:
            replay(graph)

    monkeypatch.setattr(programs._CudaGraph, "__call__", skipping)
    assert (
        "carried out 2 of 4"
        in training._outcome("", lambda: training._agrees(GPU, small("ppo", "algo.epochs=4"))).detail
    )
    monkeypatch.setattr("rlrun.training.core.learner.Learner.check", lambda self, frames: None)
    found = training._outcome("graphs", lambda: training._agrees(GPU, small("ppo")))
    assert found.verdict == "failed" and re.search(r"graphs \d\d\.\d\d%, batched 0.00%", found.detail)


def test_a_resume_that_loses_its_checkpoint_fails(prove, monkeypatch):
    monkeypatch.setattr(Checkpoints, "load", lambda *_: None)
    assert "from frame 0" in prove(CPU)["resume"].detail


def test_a_resume_that_loses_its_weights_fails(prove, monkeypatch):
    tensors = BaseTrainer.tensors
    monkeypatch.setattr(
        BaseTrainer, "tensors", lambda self: {k: v for k, v in tensors(self).items() if "agent" not in k}
    )
    assert "weights differ" in prove(CPU)["resume"].detail


def test_checks_that_time_does_not_allow_are_untested(prove, monkeypatch):
    monkeypatch.setattr(training, "_LAST_START_SECONDS", -1)
    assert {it.verdict for it in prove(GPU).values()} == {"untested"}


def test_without_a_gpu_it_fails_and_shows_that_the_cpu_trains():
    done = rlrun("doctor", "--gpu", "--json", env={"CUDA_VISIBLE_DEVICES": "", "MUJOCO_GL": "disable"}, expect=1)
    found = json.loads(done.stdout)
    assert done.stderr == "error: Failed: GPU.\n"
    assert found["training"]["ok"] and "on cpu" in found["training"]["detail"] and found["resume"]["ok"]
