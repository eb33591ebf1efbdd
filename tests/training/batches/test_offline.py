import json
from pathlib import Path

import numpy as np
import pytest
import torch
from tensordict import TensorDict

from rlrun.config.compose import load_config
from rlrun.data.storage import MemmapStorage
from rlrun.errors import RlrunError, UsageError
from rlrun.launch.monitor.listing import list_runs
from rlrun.runs.loggers.interface import x_axis
from rlrun.runs.metrics import read_rows
from rlrun.training.batches import offline
from rlrun.training.inference.load import evaluate_run
from tests.support.datasets import d4rl_file
from tests.support.program import rlrun
from tests.support.training import OFFLINE, interrupt, outcome, small, train, trainer


@pytest.mark.parametrize("algo", OFFLINE)
def test_an_offline_run_counts_updates_under_the_usual_names(algo):
    folder = train(small(algo, "train.updates=25", "eval.every=10"))
    rows, result = read_rows(folder.metrics_file), folder.result()
    assert {name for row in rows for name in row if not name.startswith(("loss/", "algo/"))} == {
        *("frames", "updates", "train/episodes", "eval/return", "eval/return_std", "eval/length"),
        *("time/train", "time/total", "time/fps", "time/updates_per_second"),
    }
    assert [row["updates"] for row in rows if "eval/return" in row] == [10, 20, 25]
    assert (result.frames, result.updates, x_axis(folder.manifest())) == (0, 25, "updates")
    assert evaluate_run(folder)["eval/return"] == result.score
    assert list_runs([folder.path.absolute()])[0].budget == 25


def test_memory_mapping_changes_nothing_and_is_chosen_for_a_large_dataset(monkeypatch):
    plain = outcome(train(small("iql"), "plain"))
    monkeypatch.setattr(offline, "IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("rlrun.data.storage._UNLOAD_BYTES", 100_000)
    assert isinstance(trainer(small("iql")).data.storage, MemmapStorage)
    assert outcome(train(small("iql"), "mapped")) == plain


def test_a_run_refuses_to_resume_on_other_data_but_follows_the_same_data_elsewhere():
    overrides = small("bc", f"dataset.id={d4rl_file()}")
    interrupt(overrides, 50)
    d4rl_file(rewards=np.zeros(12))
    with pytest.raises(UsageError, match="changed or replaced"):
        train(overrides)
    moved = small("bc", f"dataset.id={d4rl_file('moved.h5')}")
    assert outcome(train(moved)) == outcome(train(moved, "whole"))


def test_a_finished_run_goes_on_with_more_updates():
    overrides = small("td3_bc", "checkpoint.keep=all", "eval.every=0")
    train([*overrides, "train.updates=24"])
    assert train(overrides, accept_finished=True).result().fingerprint == train(overrides, "whole").result().fingerprint


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("bc dataset.id=null", "only from a dataset"),
        ("sac dataset.id=rlrun/pendulum/mixed-v0", "takes no dataset"),
        ("td3_bc env=cartpole", "needs bounded continuous"),
        ("iql algo.n_step=3", "is for replay"),
        ("iql train.updates=null", "needs a budget"),
        ("dt algo.heads=3", "multiple of twice"),
    ],
)
def test_a_config_that_cannot_work_is_refused(overrides, cause):
    with pytest.raises(UsageError, match=cause):
        train(small(*overrides.split()))


def test_a_budget_in_the_wrong_unit_is_pointed_out(caplog):
    assert load_config(["algo=td3_bc", "train.frames=77"]).budget == 6000
    assert "train.frames has no effect on td3_bc" in caplog.text


def test_a_loss_that_overflows_fails_the_run_at_its_step():
    with pytest.raises(RlrunError, match="gradient step 1\\."):
        train(small("td3_bc", f"dataset.id={d4rl_file(rewards=np.full(12, 1e30))}"))


def test_the_transformer_acts_on_the_very_windows_that_it_learns_from():
    run = trainer(small("dt", f"dataset.id={d4rl_file()}", "env.normalize_observations=false", "algo.batch_size=3"))
    dt, data = run.agent.algorithm, run.data
    dt.best_return.fill_(0 + 1 + 2 + 3 + 4)
    state, reward, chosen = torch.zeros(1, *dt.state_shape), 0.0, []
    for step in range(5):
        present = {"observation": torch.full((1, 3), float(step)), "last_reward": torch.tensor([reward])}
        with torch.no_grad():
            out = dt.act(TensorDict(present | {"state": state}, [1]), explore=False)
        state, reward, data.storage.columns["action"][step] = out["next_state"], float(step), out["action"][0]
        chosen.append(out["action"][0])
    data.index.copy_(torch.tensor([1, 4, 5]))
    batch = data.batch()
    assert batch["mask"].tolist() == [[False, True, True], [True, True, True], [False, False, True]]
    output = dt.predict(
        dt.tokens(*(batch[key] for key in ("return_to_go", "observation", "action", "step"))), batch["mask"]
    )
    torch.testing.assert_close(output[:2, -1].tanh(), torch.stack([chosen[1], chosen[4]]))


def test_a_baseline_that_was_recorded_on_other_data_runs_again_on_todays():
    case = small("bc", f"dataset.id={Path(d4rl_file()).absolute()}", "train.updates=2", "env.max_episode_steps=5")
    Path("rlrun-suite.yaml").write_text(json.dumps({"seeds": 1, "cases": {"bc": {"train": case}}}))
    first = json.loads(rlrun("release-check", "--tag", "v1", "logger=none", "--json").stdout)["cases"]["bc"]
    d4rl_file(rewards=np.zeros(12))
    record = json.loads(rlrun("release-check", "--tag", "v2", "logger=none", "--json").stdout)
    assert record["cases"]["bc"]["verdict"] == "identical" and "another task, so it ran again" in record["notes"][0]
    stored = json.loads(rlrun("compare", "v1", "v2", "--json", expect=3).stdout)["cases"]["bc"]
    assert stored["verdict"] == "not_comparable"
    assert f"dataset.hash from {first['conditions']['task']['dataset.hash']}" in stored["reason"]


def test_offline_learning_beats_the_data_that_it_is_given():
    folder = train(
        ["algo=td3_bc", "train.updates=2500", "eval.every=0", "eval.episodes=16", "logger=none", "video.enabled=false"]
    )
    assert folder.result().score > -500 > -900 > folder.manifest().derived["dataset_return"]
