"""A user's own environment and algorithm, from examples/own-project."""

import json
import shutil
from pathlib import Path

import pytest

from rlrun.runs.folder import RunFolder
from tests.support.program import CHECKOUT, rlrun
from tests.support.training import outcome

OWN = ["--config-dir", "configs", "algo=soft_q", "logger=none"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(CHECKOUT / "examples/own-project", tmp_path / "my project é"))


def test_it_learns_is_filmed_and_gives_the_same_run_as_a_job():
    rlrun("train", *OWN, "run_dir=runs/here", env={"HOME": "/proc/none", "XDG_CACHE_HOME": ""})
    here = RunFolder(Path("runs/here"))
    assert here.result().score > -7 and (here.videos / "final.mp4").exists()
    rlrun("train", "-m", *OWN, "run_dir=runs/sweep", "video.enabled=false")
    assert outcome(RunFolder(Path("runs/sweep/run"))) == outcome(here)


def test_an_update_that_cannot_be_compiled_runs_eagerly_and_says_why():
    source = Path("soft_q.py")
    source.write_text(source.read_text().replace("hp.lr)", "hp.lr / (1 + loss.item()))"))
    command = ["train", *OWN, "compile=true", "train.frames=400", "run_dir=run", "video.enabled=false"]
    said = rlrun(*command, "checkpoint.keep=all").stderr
    assert "Running eagerly" in said and "reads a tensor into Python (item)" in said
    assert json.loads(Path("run/run.json").read_text())["config"]["compile"] is False
    assert "Resuming" in rlrun(*command, "train.frames=500", "--resume").stderr
