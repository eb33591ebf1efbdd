import importlib.util
import json
import re
import zipfile
from pathlib import Path

import pytest
import torch

from rlrun.cli.app import build_app
from rlrun.errors import RlrunError, UsageError
from tests.export.toys import lively, random_env, reweigh
from tests.support import docs
from tests.support.program import CHECKOUT

STORED = CHECKOUT / "tests/fixtures/format1"


def export(*arguments):
    build_app(["export"])(["export", *map(str, arguments)], standalone_mode=False)


def test_it_prints_inputs_outputs_and_what_is_left_to_the_user(capsys):
    wrapper = "env.transforms=[{wrapper:gymnasium.wrappers.TimeAwareObservation}]"
    lively("ppo", "env=pendulum", wrapper, "eval.greedy=false")
    export("run", "--out", "new/policy.pt2")
    said = capsys.readouterr().out
    assert re.search(r"input +observation +float32 \[batch, 4\]", said)
    assert re.search(r"output +action +float32 \[batch, 1\] +Box\(-2.0, 2.0", said)
    assert "passed in torch" in said and "acts greedily" in said
    assert "Apply these yourself, as in training: gymnasium.wrappers.TimeAwareObservation" in said


def test_a_users_algorithm_trained_on_a_gpu_becomes_a_program_of_torch_alone(capsys):
    lively("ppo", *random_env(), "algo._target_=tests.export.toys.Own")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["config"]["device"] = "cuda:1"
    Path("run/run.json").write_text(json.dumps(manifest))
    export("run", "--out", "policy.pt2", "--json")
    said = json.loads(capsys.readouterr().out)
    assert [(it["name"], it["shape"]) for it in said["outputs"]] == [
        ("action", ["batch"]),
        ("next_state", ["batch", 4]),
    ]
    assert (said["bytes"], said["check"]["batch_sizes"]) == (Path("policy.pt2").stat().st_size, [1, 2, 7, 96])

    program = torch.export.load("policy.pt2", extra_files=(extra := {"rlrun.json": ""}))
    assert json.loads(extra["rlrun.json"])["inputs"] == said["inputs"]
    assert program.graph_signature.user_inputs == ("observation", "state")
    assert program.module()(torch.ones(300, 3), torch.zeros(300, 4))[0].shape == (300,)
    assert not [name for name in program.state_dict if "network" in name]  # PPO's own, which it never acts with
    with zipfile.ZipFile("policy.pt2") as archive:
        assert not [it for it in archive.namelist() if str(CHECKOUT).encode() in archive.read(it)]


@pytest.mark.slow
def test_the_pages_code_runs():
    export(STORED / "algorithms/ppo/finished", "--out", "policy.onnx")
    export(STORED / "algorithms/ppo/finished", "--out", "policy.pt2")
    export(lively("ppo", "env=taxi", "algo.memory=gru").path, "--out", "taxi.onnx")
    blocks = docs.blocks("training/export.md", "python")
    exec("\n".join(blocks), names := {})
    assert names["actions"].shape == (32,) and names["state"].any()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([STORED / "finished", "--out", "policy.pt"], r"end the name in \.onnx"),
        ([STORED / "stopped", "--out", "policy.pt2"], "has no final policy"),
        ([STORED / "algorithms/mcts/finished", "--out", "policy.pt2"], "mcts searches in the environment"),
        ([STORED / "finished", "--out", "policy.pt2", "env.from_pixels=true"], "from_pixels.*Pillow"),
        ([STORED / "finished", "--out", "policy.pt2", "env.transforms=[{resize:[40,40]}]"], "resize.*Pillow"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(arguments, said):
    with pytest.raises(UsageError, match=said):
        export(*arguments)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "exit_code", "said"),
    [
        ("Branching", 2, r"depends in Python on a tensor's value \(at toys.py:\d+: if step"),
        ("Drawing", 2, "draws random numbers"),
        ("Counting", 2, "changes 'calls'"),
        ("Centring", 1, "in a batch of 2"),
    ],
)
def test_an_act_that_no_file_can_reproduce_is_named(name, exit_code, said, capfd):
    lively("ppo", *random_env(actions="box"), f"algo._target_=tests.export.toys.{name}")
    with pytest.raises(RlrunError, match=said) as refusal:
        export("run", "--out", "policy.pt2")
    assert refusal.value.exit_code == exit_code and not Path("policy.pt2").exists()
    assert "def forward" not in "".join(capfd.readouterr())  # torch's dump of the graph


def test_a_policy_that_diverged_is_refused():
    reweigh(lively("ppo", *random_env()), lambda name, weight: weight * torch.nan)
    with pytest.raises(UsageError, match="NaN"):
        export("run", "--out", "policy.pt2")


@pytest.mark.parametrize("missing", ["onnx", "onnxscript", "onnxruntime"])
def test_a_missing_extra_gets_the_line_to_type(missing, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name == missing else find(name, *rest))
    with pytest.raises(UsageError, match=r"pip install .*\[export\]"):
        export(STORED / "finished", "--out", "policy.onnx")
