import json
import subprocess
from pathlib import Path

import pytest

from rlrun.cli.single_run import resume_here
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_rows
from rlrun.training.inference.load import evaluate_run
from tests.support.training import ALGORITHMS, OFFLINE, TEAMS, interrupt, small, toy, train


@pytest.mark.parametrize("algo", sorted({*ALGORITHMS} - {*OFFLINE}))
def test_every_online_algorithm_writes_the_same_files_and_names(algo):
    env = ["env=homing", f"env.kwargs.continuous_actions={'ddpg' in algo}"] * (algo in TEAMS)
    folder = train(small(algo, *env, "env.max_episode_steps=20", "release=1.10"))
    manifest, result = (json.loads(path.read_text()) for path in (folder.manifest_file, folder.result_file))
    rows = read_rows(folder.metrics_file)
    assert (manifest["format"], manifest["release"], manifest["commit"], manifest["exact"]) == (1, "1.10", None, True)
    assert {name for row in rows for name in row if not name.startswith(("loss/", "algo/"))} == {
        *("frames", "updates", "train/return", "train/length", "train/episodes"),
        *("eval/return", "eval/return_std", "eval/length", "time/train", "time/total", "time/fps"),
    }
    last = rows[-1]
    assert [result[key] for key in ("format", "status", "frames", "error")] == [1, "finished", 640, None]
    assert [result[key] for key in ("score", "updates", "seconds")] == [
        last[name] for name in ("eval/return", "updates", "time/train")
    ]
    assert [row["frames"] for row in rows if "eval/return" in row] == [16] * (algo == "odt") + [320, 640]
    assert [path.name for path in folder.checkpoints.iterdir()] == ["policy.safetensors"]
    assert evaluate_run(folder)["eval/return"] == result["score"]


def test_returns_are_raw_whatever_the_normalisers_do():
    overrides = small("ppo", *toy("Counter", length=6), "env.normalize_rewards=true", "env.normalize_observations=true")
    rows = read_rows(train(overrides).metrics_file)
    assert {(row["train/return"], row["train/length"]) for row in rows} == {(6.0, 6.0)}
    assert (rows[-1]["train/episodes"], rows[-1]["eval/return"]) == (2 * (320 // 6), 6.0)


@pytest.mark.parametrize("env", [["env=cartpole"], toy("GlobalNoise", length=7)])
def test_only_the_seed_and_the_learning_settings_decide_the_fingerprint(env):
    def fingerprint(name, *overrides):
        return train(small("dqn", *env, *overrides), name).result().fingerprint

    others = "eval.every=16 eval.episodes=3 checkpoint.every_seconds=0 logger=csv train.log_every=7 video.enabled=auto"
    assert fingerprint("a") == fingerprint("b", *others.split(), "video.max_frames=2") != fingerprint("c", "seed=1")


def test_the_release_and_commit_come_from_git():
    Path("code.txt").write_text("1")
    subprocess.run("git init -q && git add . && git commit -qm one && git tag v0.3", shell=True, check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    clean = train(small("ppo"), "runs/a").manifest()
    Path("code.txt").write_text("2")
    assert (clean.release, clean.commit, clean.dirty) == ("v0.3", commit, False)
    assert train(small("ppo"), "runs/b").manifest().dirty


def test_a_nan_loss_fails_the_run_and_names_the_step():
    with pytest.raises(RlrunError, match=r"loss/policy became NaN at gradient step 5 \(frame 48\)") as raised:
        train(small("ppo", *toy("Counter", nan_at=20)))
    result = RunFolder(Path("run")).result()
    assert (raised.value.exit_code, result.status, result.score) == (1, "failed", None)
    assert "gradient step 5" in result.error


def test_an_exception_fails_the_run_and_leaves_its_traceback():
    with pytest.raises(RlrunError, match="RuntimeError: the simulator broke"):
        train(small("ppo", *toy("Counter", raise_at=20)))
    assert "Traceback" in Path("run/run.log").read_text()


def test_a_new_run_overwrites_no_file_of_the_users():
    Path("metrics.jsonl").write_text("mine")
    with pytest.raises(UsageError, match="already there"):
        train(small("ppo"), ".")
    assert Path("metrics.jsonl").read_text() == "mine"


def test_a_secret_in_the_config_reaches_no_file_and_is_asked_for_on_resume():
    folder = interrupt(small("ppo", *toy("Counter", length=3, token="hunter2hunter2")), 48)
    with pytest.raises(UsageError, match=r"Give it again: env\.kwargs\.token"):
        resume_here(folder)
    resume_here(folder, ["env.kwargs.token=hunter2hunter2"])
    assert folder.result().status == "finished"
    assert not [path for path in folder.path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
