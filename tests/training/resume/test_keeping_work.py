"""Whatever fails around training, what was trained is kept."""

import os
import signal
from pathlib import Path

import pytest

from rlrun.cli.single_run import resume_here
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import evaluations, read_rows, without_time
from rlrun.training.inference.load import evaluate_run
from tests.support import forked
from tests.support.training import interrupt, outcome, small, toy, train


@pytest.fixture(autouse=True)
def _all_lines(caplog):
    caplog.set_level("INFO", "rlrun")


@pytest.mark.parametrize(
    "extra", [["video.enabled=true"], ["env.kwargs.lazy=true", "checkpoint.keep=all"], ["env.workers=1"]]
)
def test_a_simulator_with_one_client_is_evaluated_once_training_has_left_it(extra, caplog):
    overrides = small("ppo", *toy("Exclusive", length=4), "env.num_envs=1", "algo.batch_size=8", "eval.every=32")
    folder = train([*overrides, "train.frames=96", *extra])
    assert evaluations(folder.metrics_file) == [(96, 4)] and folder.result().score == 4
    assert caplog.text.count("Only the final policy is evaluated") == 1
    assert (folder.videos / "final.mp4").exists() == ("video.enabled=true" in extra)
    assert not Path("seat").exists()


def test_more_copies_than_a_simulator_allows_are_refused_before_training():
    with pytest.raises(UsageError, match=r"set env\.num_envs=1"):
        train(small("ppo", *toy("Exclusive")))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("how", "saving", "cause"), [("raise", 300, "the licence ran out"), ("blank", "null", "an observation is nan")]
)
def test_a_failed_final_evaluation_keeps_the_policy_and_is_repeated_alone(how, saving, cause, caplog):
    overrides = small("dqn", *toy("Fragile", how=how, length=5), "eval.every=0", f"checkpoint.every_seconds={saving}")
    Path("broken").touch()
    with pytest.raises(RlrunError, match=f"(?s){cause}.*the policy is saved.*rlrun resume"):
        train(overrides)
    Path("broken").unlink()
    folder = RunFolder(Path("run"))
    assert evaluate_run(folder)["eval/return"] == 5
    resume_here(folder)
    assert "at frame 640" in caplog.text
    assert outcome(folder) == outcome(train(overrides, "whole"))


def test_a_process_that_dies_in_the_final_evaluation_is_not_trained_again(caplog):
    overrides = small("ppo", *toy("Fragile", how="die", length=5), "eval.every=0", "train.frames=96")
    Path("broken").touch()
    (process := forked.start(["train", *overrides, "run_dir=run"], "said")).join(300)
    assert process.exitcode == -signal.SIGKILL and Path("run/checkpoints/policy.safetensors").exists()
    Path("broken").unlink()
    assert train(overrides).result().score == 5 and "at frame 96" in caplog.text


def test_a_failed_evaluation_on_the_way_saves_the_run(caplog):
    overrides = small("ppo", *toy("Fragile", length=5))
    Path("broken").touch()
    with pytest.raises(RlrunError, match="saved at frame 320"):
        train(overrides)
    Path("broken").unlink()
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))
    assert "at frame 320" in caplog.text


def test_an_environment_that_fails_to_close_costs_only_a_warning(caplog):
    assert train(small("ppo", *toy("Fragile", how="close", length=5), "train.frames=32")).result().score == 5
    assert "failed to close: RuntimeError: the socket is gone" in caplog.text


def edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (Path.unlink, [48, 96, 144]),
        (lambda path: os.truncate(path, path.stat().st_size - 9), [144]),
        (edit(lambda text: b"\0\xff" + text[2:]), [48]),
        (edit(lambda text: text.split(b"\n", 1)[1] + b'{"frames": 192}\n' * 99), [48]),
        (edit(lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")), []),
    ],
)
def test_a_damaged_log_costs_its_own_rows_and_no_training(damage, lost, caplog):
    overrides = small("dqn", "train.frames=240")
    damage((folder := interrupt(overrides, 144)).metrics_file)
    fingerprint, score, rows = outcome(train(overrides, "whole"))
    result = train(overrides).result()
    assert "at frame 144" in caplog.text and (result.fingerprint, result.score) == (fingerprint, score)
    kept = [without_time(row) for row in read_rows(folder.metrics_file)]
    assert kept == [row for row in rows if row["frames"] not in lost]
    assert ("metrics.jsonl has" in caplog.text) == bool(lost)
