"""`rlrun release-check` and `rlrun bisect` on probe cases, with real runs."""

import json
import shlex
from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.suite.load import load_suite
from rlrun.release.trials.prepare import Preparer
from rlrun.release.trials.workspace import open_workspace
from tests.support import toy_learner
from tests.support.library import SUITE

PROBED = """
  probed:
    probe:
      command: [python, learner.py, --env-id, "{env_id}", --seed, "{seed}", --steps, "{steps}"]
      actions: discrete
      only: [%s]
"""


def plant(project, bug):
    script = Path(toy_learner.__file__).read_text()
    project.write("learner.py", script.replace('"--bug", default=""', f'"--bug", default="{bug}"'))


def probe_jobs(project, under="checks"):
    return {path.parent: path.read_text() for path in project.root.glob(f"runs/{under}/*/*/probed-*/*/job-state.json")}


def test_a_probe_that_starts_to_fail_is_reported_bisected_and_then_accepted_as_known(project):
    project.write("rlrun-suite.yaml", "cases:" + PROBED % "learns, time_limit")
    plant(project, "")
    project.commit("v1")
    assert project.check("v1")["cases"]["probed"]["verdict"] == "pass"
    plant(project, "truncation_ends")
    culprit = project.commit()
    project.commit("v2")

    record = project.check("v2", expect=1)
    case = record["cases"]["probed"]
    assert {name: it["verdict"] for name, it in case["probes"].items()} == {"learns": "pass", "time_limit": "fail"}
    assert case["verdict"] == "failed" and "This probe passed in v1." in case["reason"]
    ran = probe_jobs(project)
    assert len(ran) == 6  # one seed of each probe in each release, and two that confirm the failure
    command = shlex.split(record["notes"][-1].removeprefix("To find the commit: rlrun "))
    assert json.loads(project.rlrun(*command, "--json").stdout)["commit"] == culprit
    assert not probe_jobs(project, "bisections")  # each commit has the files of a release that was checked

    project.write("rlrun-suite.yaml", "cases:" + PROBED % "learns, time_limit" + "      known_failures: [time_limit]\n")
    assert "time_limit: known failure" in project.run("v2").stdout
    assert probe_jobs(project) == ran
    assert project.record("v2")["cases"]["probed"]["known_failures"] == ["time_limit"]


def test_shards_are_merged_and_a_baseline_without_a_record_is_never_probed(project):
    project.write("rlrun-suite.yaml", SUITE.replace("seeds: 3", "seeds: 2") + PROBED % "learns")
    project.commit("v1")  # it has no learner.py
    plant(project, "")
    project.commit("v2")
    plan = project.run("v2", "--baseline", "v1", "--dry-run").stdout
    assert "2 cases, 2 runs and probes" in plan and "Runs on this machine: 5" in plan
    for shard in ("1/2", "2/2"):
        project.run("v2", "--shard", shard)
    record = project.check("v2", "--baseline", "v1", "--merge", "runs/shards")
    assert {name: case["verdict"] for name, case in record["cases"].items()} == {"toy": "identical", "probed": "pass"}
    assert len(probe_jobs(project)) == 1 and project.record("v1")["unchecked"] == ["probed"]
    again = project.check("v2", "--baseline", "v1", "--only", "toy")
    assert again["cases"]["probed"] == record["cases"]["probed"] and not again["partial"]


def test_a_crash_fails_the_case_despite_known_failures_and_leaves_no_path_in_the_record(project):
    project.write("rlrun-suite.yaml", "cases:" + PROBED % "learns, reset" + "      known_failures: [learns, reset]\n")
    project.write("learner.py", "import os\nopen(os.path.abspath('weights.npy'))")
    case = project.check("v1", expect=1)["cases"]["probed"]
    assert case["verdict"] == "failed" and "No such file or directory: 'weights.npy'" in case["reason"]
    assert str(project.root) not in json.dumps(project.record("v1"))
    folder = case["probes"]["learns"]["reason"].rpartition("See: rlrun logs ")[2]
    assert "FileNotFoundError" in project.rlrun("logs", folder).stdout
    project.run("v1", "--shard", "1/1", expect=1)


def test_a_train_probe_takes_its_claims_from_the_releases_config_without_tuning(project, monkeypatch):
    algorithms = {"ppo": "", "sac": "", "dqn": "algo.gamma=0.9", "bc": "", "td3": "algo.batch_size=0"}
    cases = "".join(f"  {algo}: {{probe: {{train: algo={algo} {more}}}}}\n" for algo, more in algorithms.items())
    project.write("rlrun-suite.yaml", f"cases:\n{cases}")
    monkeypatch.chdir(project.root)
    overrides = ["logger=csv", "device=cpu", "env=acrobot", "train.frames=9", "video.enabled=true", "algo.lr=0.01"]
    workspace = open_workspace(load_suite(Path("rlrun-suite.yaml")), overrides, [])
    prepared = Preparer(workspace).prepare(workspace.freeze("v1", None), list(algorithms))
    learners = {algo: prepared[algo].learner(Path()) for algo in ("ppo", "sac", "dqn")}
    claims = {algo: (it.options.actions, it.options.gamma, it.options.target_entropy) for algo, it in learners.items()}
    assert claims == {"ppo": (None, 0.99, None), "sac": ("continuous", 0.99, -1), "dqn": ("discrete", 0.9, None)}
    assert set(overrides).intersection(learners["ppo"].job.command) == {"device=cpu", "algo.lr=0.01"}
    for algo, cause in {"bc": "line 5.*learns from a dataset", "td3": "line 6.*batch_size"}.items():
        with pytest.raises(UsageError, match=cause):
            raise prepared[algo]
