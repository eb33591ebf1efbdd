"""The check fails on faults, and not on rounding."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import torch

from rlrun.export import run as exporting
from rlrun.export.check import ActionJudge, MismatchError, check
from rlrun.export.reference import Answer, Approximate
from tests.export.toys import ACTIONS, eagerly, lively, prepared, random_env, reweigh


@pytest.fixture(scope="module")
def remembering(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("check")):
        return prepared(lively("ppo", *random_env(actions="from_five", mask=3), "algo.memory=gru"))


FAULTS = {  # each takes the sound function and its inputs: observation, mask, memory
    "its action is": lambda run, o, m, s: run([o, np.ones_like(m), s]),
    "its memory differs": lambda run, o, m, s: [run([o, m, s])[0], run([o, m, 0 * s])[1]],
    "in a batch of 2": lambda run, o, m, s: [it[::-1] for it in run([o, m, s])],
    "fails on a batch of 7": lambda run, o, m, s: run([o[:2], m, s]),
    "by nan": lambda run, o, m, s: [run([o, m, s])[0], s * np.nan],
    "its outputs are": lambda run, o, m, s: [it.astype(np.float32) for it in run([o, m, s])],
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_planted_fault_is_named(remembering, said):
    module, recording, judge = remembering
    with pytest.raises(MismatchError, match=said):
        check(lambda inputs: FAULTS[said](eagerly(module), *inputs), module.interface, judge, recording.steps)


@pytest.mark.parametrize("name", ["policy.onnx", pytest.param("policy.pt2", marks=pytest.mark.slow)])
def test_a_file_without_its_normaliser_fails_and_leaves_the_older_file(name, monkeypatch):
    run, trace = lively("ppo", *random_env(actions="box"), "env.normalize_observations=true"), exporting.trace

    def faulty(module, example):
        module.agent.observations = None
        return trace(module, example)

    monkeypatch.setattr(exporting, "trace", faulty)
    (out := Path("out", name)).parent.mkdir()
    out.write_text("older")
    with pytest.raises(MismatchError, match=r"was not written: at step 0 its action is") as failure:
        exporting.export_run(run, out)
    assert (failure.value.exit_code, out.read_text(), list(out.parent.iterdir())) == (1, "older", [out])


@pytest.mark.parametrize(("gap", "is_tie"), [(1e-6, True), (1e-2, False)])
def test_only_a_near_tie_may_go_the_other_way(gap, is_tie):
    last_layer = {"weight2": torch.zeros(16, 2), "bias2": torch.tensor([gap, 0.0])}
    run = reweigh(lively("ppo", *random_env()), lambda name, it: last_layer.get(name.partition("actor.")[2], it))
    module, recording, judge = prepared(run)
    with contextlib.nullcontext() if is_tie else pytest.raises(MismatchError, match="is 1, and the policy's is 0"):
        checked = check(lambda inputs: [1 - eagerly(module)(inputs)[0]], module.interface, judge, recording.steps)
        assert checked.near_ties == checked.steps


@pytest.mark.parametrize(
    ("name", "vector", "accepted", "refused"),
    [
        ("count", [10.49999 / 50.5], [[10], [11]], [[9], [12]]),
        ("count", [10.4 / 50.5], [[10]], [[11]]),
        ("switches", [1, 1 - 1e-7] + [0, 1] * 10, [[0] + [1] * 10, [1] * 11], [[0] * 2 + [1] * 9, [2] + [1] * 10]),
        ("box", [0.5, 3], [[0.50001, 1]], [[0.501, 1], [0.5, 1.00001], [np.nan, 1]]),
    ],
)
def test_a_vectors_action_may_differ_by_rounding_alone(name, vector, accepted, refused):
    judge, vector = ActionJudge(ACTIONS[name], "auto"), np.array(vector)
    answer = Answer(None, vector, Approximate(vector, np.full(len(vector), 1e-4)), None)
    assert [it for it in accepted + refused if judge.accepts([np.array(it)], answer)] == accepted
