import json
import re
import subprocess
from pathlib import Path

import pytest
import torch

from rlrun.algorithms.base import Algorithm, ReplaySettings
from rlrun.cli.single_run import resume_here
from rlrun.config.compose import load_config
from rlrun.errors import RlrunError, UsageError
from rlrun.nn.compile import aot
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_rows
from rlrun.training import device
from rlrun.training.inference.evaluation import evaluate
from rlrun.training.inference.load import evaluate_run
from rlrun.training.setup.preflight import preflight
from tests.support.training import ALGORITHMS, OFFLINE, interrupt, outcome, small, toy, train, trainer


@pytest.mark.parametrize("algo", sorted({*ALGORITHMS} - {*OFFLINE}))
def test_every_online_algorithm_writes_the_same_files_and_names(algo):
    folder = train(small(algo, "env.max_episode_steps=20", "release=1.10"))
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
    assert [row["frames"] for row in rows if "eval/return" in row] == [320, 640]
    assert [path.name for path in folder.checkpoints.iterdir()] == ["policy.safetensors"]
    assert evaluate_run(folder)["eval/return"] == result["score"]


def test_returns_are_raw_whatever_the_normalisers_do():
    overrides = small("ppo", *toy("Counter", length=6), "env.normalize_rewards=true", "env.normalize_observations=true")
    rows = read_rows(train(overrides).metrics_file)
    assert {(row["train/return"], row["train/length"]) for row in rows} == {(6.0, 6.0)}
    assert (rows[-1]["train/episodes"], rows[-1]["eval/return"]) == (2 * (320 // 6), 6.0)


def test_evaluation_plays_a_fixed_set_of_episodes_and_caps_endless_ones():
    assert evaluate(None, load_config(toy("Uneven")), 37)["eval/return"] == 19.0  # the mean of 1 to 37
    assert evaluate(None, load_config([*toy("Counter"), "eval.max_steps=9"]), 2)["eval/length"] == 9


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


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo=ppo", "+algo.lrr=9"], "Unknown key 'algo.lrr'. Did you mean 'algo.lr'?"),
        (["algo=ppo", "algo.gamma=1.5"], "algo.gamma=1.5: should be less than or equal to 1"),
        (["algo=ppo", "algo.lr=fast"], "algo.lr='fast': should be a valid number"),
        (["algo=ppo", "algo.hidden=[64,0]"], "algo.hidden=0: should be greater than 0"),
        (["algo=ppo", "algo.batch_size=99999"], "more than a rollout's"),
        (["algo=dqn", "algo.buffer_size=1e15"], "keep it on disk (algo.storage=memmap"),
        (["algo=dqn", "env=pendulum"], "dqn needs discrete actions, and those of Pendulum-v1 are bounded continuous"),
        (["algo=sac", "env=cartpole"], "sac needs bounded continuous actions"),
        (["algo=sac", *toy("Counter", actions="unbounded")], "are unbounded continuous"),
        (toy("Counter", length="inf"), "env.kwargs holds inf or nan"),
        (["algo._target_=json.loads"], "is not a subclass"),
        (["device=cuda:99"], "device=cuda:99"),
    ],
)
def test_a_bad_config_is_refused_before_a_folder_exists(overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        train(overrides)
    assert not list(Path().iterdir())
    assert message in preflight([{"overrides": overrides}], [])[0]["error"]


def test_preflight_measures_a_random_policy():
    (answer,) = preflight([{"overrides": ["algo=dqn"], "random": True}], [])
    assert (answer["error"], answer["case"]) == (None, "dqn_cartpole")
    assert 15 < answer["random"] < 30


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


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    aot.compiler_version.cache_clear()
    yield
    aot.compiler_version.cache_clear()


def test_without_a_compiler_auto_runs_eagerly_and_true_is_refused(no_compiler, caplog):
    long = small("ppo", "train.frames=1e8", "compile=auto")
    interrupt(long, 48)
    assert interrupt(long, 96).manifest().config["compile"] is False
    assert caplog.text.count("no C++ compiler") == 1
    with pytest.raises(UsageError, match=r"no C\+\+ compiler"):
        train(small("ppo", "compile=true"), "other")


@pytest.mark.parametrize(("overrides", "compiles"), [(["algo=ppo"], False), (["algo=sac", "env=hopper"], True)])
def test_auto_compiles_only_long_runs(overrides, compiles):
    assert device.repays_compiling(load_config(overrides), trainer(overrides)) is compiles


def test_auto_threads_stay_within_a_jobs_share(monkeypatch):
    overrides = ["algo=sac", "algo.hidden=[1024,1024]"]
    config, large = load_config(overrides), trainer(overrides)
    monkeypatch.setattr(device, "usable_cores", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert (device.choose_threads(config, large), device.choose_threads(config, trainer([]))) == (2, 1)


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
