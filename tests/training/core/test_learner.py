import torch

from rlrun.algorithms.base import Algorithm
from rlrun.algorithms.settings import ReplaySettings
from rlrun.runs.metrics import read_rows
from tests.support.training import interrupt, outcome, small, toy, train


class Remembering(Algorithm):
    """Uses the parts of the interface that no shipped algorithm does: memory, and values handed back."""

    Settings = ReplaySettings
    state_shape = ()

    def act(self, step, explore):
        return {"action": torch.zeros_like(step["state"]).long(), "next_state": step["state"] + 1}

    def update(self, batch):
        seen = batch.get("seen", torch.zeros(len(batch)))
        error = (batch["state"] - batch["observation"][:, 0]).abs().sum()
        return {"seen": seen + 1, "algo/seen": seen.mean(), "loss/memory": error + torch.rand(()) * 1e-3}


def test_an_algorithm_can_keep_memory_and_hand_values_back(monkeypatch, caplog):
    monkeypatch.setattr("tests.support.envs.Remembering", Remembering, raising=False)
    extra = [f"~algo.{key}" for key in ("tau", "initial_alpha", "target_entropy")]
    overrides = small("sac", *toy("Counter", length=5), "algo._target_=tests.support.envs.Remembering", *extra)
    whole = train(overrides, "whole")
    rows = read_rows(whole.metrics_file)
    assert max(row["loss/memory"] for row in rows) < 1e-3  # the memory counts the episode's steps
    assert rows[-1]["algo/seen"] > 1
    interrupt(overrides, 96)
    assert outcome(train(overrides)) == outcome(whole)

    interrupt([*overrides, "train.frames=1e8", "compile=auto"], 48, "long")
    assert "Running eagerly" in caplog.text
