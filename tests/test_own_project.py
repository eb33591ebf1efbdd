"""A user's own environment and algorithm, from examples/own-project."""

import json
import shutil
import sys
import types
from pathlib import Path

import pytest
import torch
from tensordict import TensorDict

from rlrun.errors import UsageError
from rlrun.nn.compile.tracing import NotCompilableError
from rlrun.runs.folder import RunFolder
from tests.support.program import CHECKOUT, rlrun
from tests.support.training import interrupt, outcome, small, train, trainer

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


@pytest.fixture
def edited(monkeypatch):
    """Overrides for the example algorithm with a change, as a module of this process."""

    def edit(*pairs):
        text = Path("soft_q.py").read_text()
        for old, new in pairs:
            assert old in text
            text = text.replace(old, new)
        exec(text, vars(module := types.ModuleType("edited")))
        monkeypatch.setitem(sys.modules, "edited", module)
        monkeypatch.setattr(
            "rlrun.config.compose.CONFIG_DIR",
            shutil.copytree(CHECKOUT / "configs", Path("configs").absolute(), dirs_exist_ok=True),
        )
        return small("soft_q", "env=cartpole", "algo._target_=edited.SoftQ")

    return edit


COUNTER = [
    ("        self.q_target =", "        self.n = 0\n        self.q_target ="),
    ("hp = self.hp ", "self.n += 1; hp = self.hp "),
]
TORCHS = [("self.q_target = ", "self.other = torch.optim.SGD(self.q.parameters())\n        self.q_target = ")]


@pytest.mark.parametrize(("changes", "name"), [(COUNTER, "self.n"), (TORCHS, "self.other")])
def test_state_that_no_checkpoint_holds_is_neither_compiled_nor_called_exact(edited, changes, name, caplog):
    overrides = [*edited(*changes), "compile=true"]
    assert interrupt(overrides, 100).manifest().config["compile"] is False
    assert f"would not resume exactly: it keeps state in {name}," in caplog.text
    assert name in train(overrides).manifest().inexact_reasons[0]


def test_a_draw_from_pythons_generator_is_not_frozen_by_compiling(edited):
    with pytest.raises(NotCompilableError, match="NumPy's generator"):
        trainer(edited(("if explore else", "if __import__('random').random() < 0.5 else"))).accelerate()


@pytest.mark.parametrize("target", ["self.average", "self.average.data"])
def test_a_buffer_that_is_given_a_new_tensor_is_not_compiled(edited, target):
    overrides = edited(
        ("        self.q_target =", "        self.average = torch.nn.Buffer(torch.ones(()))\n        self.q_target ="),
        ("hp = self.hp ", f"{target} = 0.9 * self.average; hp = self.hp "),
    )
    with pytest.raises(NotCompilableError, match=r"gives self\.average a new tensor"):
        trainer(overrides).accelerate()


def test_the_greedy_policy_has_no_dropout(edited):
    run = trainer(
        edited(("self.q_target =", "self.q = torch.nn.Sequential(self.q, torch.nn.Dropout())\n        self.q_target ="))
    )
    step = TensorDict(observation=torch.ones(64, 4), noise=torch.zeros(64, 2), batch_size=[64])
    assert [len(run.agent.act(step, explore)["action"].unique()) for explore in (False, True)] == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"loss/q": loss', '"loss/q": loss.item()', "Drop .item"),
        ('"loss/q": loss', '"frames": loss', "the loop writes"),
        ('return {"loss/q"', '{"loss/q"', "`update` should return a dict"),
        ("argmax(-1)}", "argmax(-1)[:, None]}", r"shape \[2\], and not \[2, 1\]"),
        ('{"action":', '{"move":', "should return 'action'"),
        ("    Settings = SoftQSettings", "", "needs `Settings"),
        ("@rlrun.settings", "", "needs the decorator"),
    ],
)
def test_a_first_mistake_is_named(edited, old, new, cause):
    with pytest.raises(UsageError, match=cause):
        train(edited((old, new)))


def test_the_page_shows_the_example_as_it_is():
    page = (CHECKOUT / "docs/guides/write-an-algorithm.md").read_text()
    assert (
        Path("soft_q.py").read_text().split("\n", 2)[2] in page and Path("configs/algo/soft_q.yaml").read_text() in page
    )
