"""`rlrun release-check` on train cases, which are real training runs."""

import json

import pytest

from rlrun.launch.preflight import PreflightError
from tests.support.library import Library

SUITE = """
seeds: 1
cases:
  tiny:
    train: [algo=ppo, train.frames=512, "algo.hidden=[8]", eval.episodes=2, eval.every=256, video.enabled=false]
"""


def test_train_cases_record_their_runs_and_say_which_setting_changed(tmp_path):
    library = Library(tmp_path, SUITE)
    commit = library.commit("v1")
    first = library.check("v1")["cases"]["tiny"]
    [trial] = first["trials"]
    folder = library.root / "runs" / trial["folder"]
    manifest, result = (json.loads((folder / name).read_text()) for name in ("run.json", "result.json"))
    assert (manifest["release"], manifest["commit"], manifest["case"]) == ("v1", commit, "tiny")
    assert manifest["config"]["seed"] == trial["seed"]
    assert (first["scores"], trial["fingerprint"]) == ([result["score"]], result["fingerprint"])
    assert trial["curve"][-1] == [512, pytest.approx(result["score"])]
    assert {name.partition("/")[0] for name in trial["metrics"]} & {"train", "loss", "time", "frames"} == {
        "train",
        "loss",
    }
    returns = [json.loads(line)["train/return"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert trial["more_scores"] == {"training": pytest.approx(sum(returns) / len(returns))}
    assert first["more_scores"]["training"]["built_in"]
    assert first["criteria"]["random"] == pytest.approx(22, abs=12)  # a random policy on CartPole

    library.write("rlrun-suite.yaml", f"{SUITE}    random: -1e6\n")  # so wide a scale that one seed raises no suspicion
    baseline = library.check("v2", "--budget", 0, "algo.lr=0.01", expect=3)["cases"]["tiny"]["baseline"]
    assert {change["name"] for change in baseline["changes"]} == {"algo.lr", "overrides"}
    assert baseline["parting"]["exact"]


def test_a_short_cases_seeds_train_together_and_only_the_first_is_filmed(tmp_path, compiler):
    suite = SUITE.replace("seeds: 1", "seeds: 3\nfilmed_seeds: 1").replace("video.enabled=false", "compile=true")
    trials = Library(tmp_path, suite).check("v1", "logger=none")["cases"]["tiny"]["trials"]
    assert [(trial["batched"], len(trial.get("videos", []))) for trial in trials] == [(3, 1), (3, 0), (3, 0)]


def test_a_baseline_shares_the_task_but_no_other_override_and_is_then_not_recorded(project):
    project.write("rlrun-suite.yaml", f"{SUITE}    random: -1e6\n")
    project.commit("v1")
    project.commit("v2")
    record = project.check("v2", "--baseline", "v1", "--budget", 0, "algo.lr=1e-9", "train.frames=256", expect=3)
    changes = {it["name"]: (it["old"], it["new"]) for it in record["cases"]["tiny"]["baseline"]["changes"]}
    assert changes.keys() == {"algo.lr", "overrides"} and changes["algo.lr"][1] == 1e-9
    assert record["cases"]["tiny"]["baseline"]["old_trials"][0]["curve"][-1][0] == 256
    assert not (project.root / "releases/v1.json").exists()

    later = project.check("v3", "--baseline", "v2", "train.frames=256")  # against v2 as it shipped
    assert later["cases"]["tiny"]["verdict"] == "identical" and "recorded with other overrides" in later["notes"][-1]


def test_a_changed_task_shows_although_the_preflight_died(project, monkeypatch):
    def dies(*_, **__):
        raise PreflightError("Segmentation fault")

    dirs = ["--config-dir", project.root / "configs"]
    project.write("rlrun-suite.yaml", SUITE.replace("algo=ppo,", "algo=ppo, env=mine,"))
    project.write("configs/env/mine.yaml", "name: mine\nid: CartPole-v1")
    monkeypatch.setattr("rlrun.release.trials.prepare.preflight", dies)
    project.check("v1", *dirs)
    project.write("configs/env/mine.yaml", "name: mine\nid: CartPole-v1\nmax_episode_steps: 499")
    case = project.check("v2", *dirs, expect=3)["cases"]["tiny"]
    assert case["verdict"] == "not_comparable" and "env.max_episode_steps from None to 499" in case["reason"]


def test_a_bad_override_is_refused_with_its_line_before_any_run(tmp_path):
    library = Library(tmp_path, f"{SUITE}  typo:\n    train: [algo=ppo, algo.lrr=1]\n")
    refusal = library.run("v1", expect=2).stderr
    assert "rlrun-suite.yaml, line 6" in refusal and "Did you mean 'algo.lr'" in refusal
    assert not (library.root / "runs" / "checks").exists()


def test_the_rlrun_that_a_repository_holds_is_the_one_that_runs_and_fails(tmp_path):
    library = Library(tmp_path, SUITE)
    library.write("src/rlrun/__init__.py", "raise RuntimeError('this rlrun is broken')")
    case = library.check("v1", expect=1)["cases"]["tiny"]
    assert case["verdict"] == "failed" and "this rlrun is broken" in case["reason"]
