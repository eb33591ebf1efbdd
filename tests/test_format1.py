"""What a released rlrun stored opens in every later one. Never regenerate the fixtures: add those of a new format."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import rlrun
from rlrun.release.record.json_format import read_record, to_json
from rlrun.report.site.pages import write_site
from rlrun.runs.continuity import setting_changes, stored_config
from rlrun.runs.folder import RunFolder
from rlrun.training.run import TrainingRun
from rlrun.tuning.ranking import rank, read_run_score
from tests.support.program import CHECKOUT

FIXTURES = CHECKOUT / "tests/fixtures/format1"


@pytest.fixture(autouse=True)
def copied(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, ignore=shutil.ignore_patterns("algorithms"), dirs_exist_ok=True)


def test_a_finished_run_gives_its_metrics_and_its_policy_earns_its_score():
    run = rlrun.load_run("finished")
    assert run.metrics()["frames"].tolist() == [80, 160, 240, 320]
    assert run.evaluate() == run.score == run.metrics()["eval/return"][-1]
    assert rank([read_run_score(run.path)])[0].scores == [run.score]


def test_a_stopped_run_goes_on_from_its_checkpoint_to_the_same_weights(caplog):
    caplog.set_level("INFO", "rlrun")
    config = stored_config(RunFolder(Path("stopped")), ["run_dir=stopped"])
    with pytest.raises(rlrun.UsageError, match="other code") as refusal:
        TrainingRun(config).execute()
    assert "absent" not in str(refusal.value)  # no key that came later counts as a change
    TrainingRun(config, force=True).execute()
    assert "at frame 160" in caplog.text
    resumed, whole = (rlrun.load_metrics(name) for name in ("stopped", "finished"))
    assert resumed["loss/q"] == pytest.approx(whole["loss/q"], rel=1e-3)  # the last bits depend on the CPU


@pytest.mark.parametrize("name", sorted(path.name for path in (FIXTURES / "algorithms").iterdir()))
def test_each_algorithm_loads_its_stored_policy_and_resumes_to_the_stored_weights(name, caplog):
    caplog.set_level("INFO", "rlrun")
    shutil.copytree(FIXTURES / "algorithms" / name, name)
    finished, stopped = (RunFolder(Path(name, kind)) for kind in ("finished", "stopped"))
    assert rlrun.load_run(finished.path).evaluate() == pytest.approx(finished.result().score, rel=1e-4)

    config = stored_config(stopped, [f"run_dir={stopped.path}"])
    assert setting_changes(stopped.manifest().config, config.to_dict()) == []
    TrainingRun(config, force=True).execute()
    assert "Resuming" in caplog.text
    resumed, whole = (load_file(it.checkpoints / "policy.safetensors") for it in (stopped, finished))
    torch.testing.assert_close(resumed, whole, rtol=1e-3, atol=1e-4)  # the last bits depend on the CPU
    resumed, whole = (rlrun.load_metrics(it.path) for it in (stopped, finished))
    assert resumed.keys() == whole.keys()
    for metric in (it for it in whole if not it.startswith("time/")):
        assert resumed[metric] == pytest.approx(whole[metric], rel=1e-3, abs=1e-4, nan_ok=True), metric


def test_records_are_read_whole_and_compared_and_reported(tmp_path):
    paths = sorted(Path("releases").glob("*.json"))
    records = [read_record(path) for path in paths]
    assert [json.loads(json.dumps(to_json(record))) for record in records] == [
        json.loads(it.read_text()) for it in paths
    ]
    assert rlrun.compare("v0.3", "v0.4").cases["dqn"].verdict == "identical"
    assert "identical" in write_site(records, tmp_path / "site", tmp_path / "runs").read_text()
