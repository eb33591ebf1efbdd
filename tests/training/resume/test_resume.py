import json
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given, strategies as st
from tensordict import TensorDict

from rlrun.data.storage import TensorStorage
from rlrun.errors import RlrunError, UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import last_row, read_rows
from rlrun.training.resume import checkpoints
from rlrun.training.resume.checkpoints import Checkpoints, State
from tests.support import forked
from tests.support.training import DISTINCT, OFFLINE, VARIANTS, interrupt, outcome, small, toy, train

NORMALISED = ("env.normalize_observations=true", "env.normalize_rewards=true")


def frames(folder):
    row = last_row(folder.metrics_file) or {}
    return row.get("frames") or row.get("updates", 0)


def stop_after_progress(arguments, folder, number):
    """Signal a new process once it has got further than the one before."""
    before, deadline = frames(folder), time.monotonic() + 300
    process = forked.start(arguments, "said")
    while frames(folder) <= before and process.is_alive() and time.monotonic() < deadline:
        time.sleep(0.002)
    os.kill(process.pid, number)
    process.join(300)
    return Path("said").read_text(), process.exitcode


@pytest.mark.parametrize("algo", DISTINCT)
def test_a_run_stopped_in_every_way_ends_as_one_never_stopped(algo):
    budget = ("train.updates=400", "eval.every=150") if algo in OFFLINE else ("train.frames=2400", "eval.every=500")
    overrides = small(algo, *NORMALISED, *budget)
    folder, arguments = RunFolder(Path("run")), ["train", *overrides, "run_dir=run"]
    often = "checkpoint.every_seconds=0"
    assert stop_after_progress([*arguments, often], folder, signal.SIGKILL)[1] == -signal.SIGKILL
    (process := forked.start([*arguments, often], "said", die_in_checkpoint=3)).join(300)
    assert process.exitcode == -signal.SIGKILL and list(folder.checkpoints.glob(".*.partial"))
    for number in (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT):
        said, code = stop_after_progress(arguments, folder, number)
        assert (code, folder.result()) == (3, None), said
        assert f"Stopped by {number.name}" in said and "Resuming" in said
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))
    assert folder.manifest().exact


@pytest.mark.parametrize("case", [*VARIANTS, "mcts env=frozenlake env.workers=1"])
def test_the_other_forms_of_an_algorithm_resume_exactly(case):
    overrides = small(*case.split(), *NORMALISED)
    interrupt(overrides, 100)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_mujoco_resumes_in_the_middle_of_an_episode(algo):
    overrides = small(algo, "env=halfcheetah", "env.max_episode_steps=130", *NORMALISED)
    for at in (100, 320, 400):
        interrupt(overrides, at)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


def test_a_stop_after_the_last_step_still_gets_its_score_and_video():
    overrides = small("ppo", *toy("Painted", length=4), "video.enabled=true")
    interrupt(overrides, 640)
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))
    assert Path("run/videos/final.mp4").exists()


def test_an_environment_that_cannot_be_restored_is_marked(caplog):
    overrides = small("ppo", *toy("Unrepeatable", length=7))
    assert interrupt(overrides, 100).manifest().exact
    folder = train(overrides)
    assert (folder.result().status, folder.manifest().exact) == ("finished", False)
    assert "fresh episodes" in folder.manifest().inexact_reasons[0]
    assert "fresh episodes" in caplog.text


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 100), lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("kind", ["state", "replay"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, kind, caplog):
    caplog.set_level("INFO", "rlrun")
    overrides = small("dqn")
    interrupt(overrides, 240)
    damage(max(interrupt(overrides, 480).checkpoints.glob(f"{kind}-*")))
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))
    assert "is damaged" in caplog.text
    assert caplog.text.count("at frame 240") == 2


def test_with_no_whole_checkpoint_the_run_starts_again(caplog):
    overrides = small("dqn")
    folder = interrupt(overrides, 240)
    max(folder.checkpoints.glob("replay-*")).unlink()
    (state,) = folder.checkpoints.glob("state-*")
    weights = state.read_bytes()
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))
    assert "starts again" in caplog.text
    assert [path.read_bytes() for path in folder.checkpoints.glob("damaged-*/state-*")] == [weights]


def test_a_full_disk_fails_clearly_and_keeps_the_last_checkpoint():
    overrides = small("dqn")
    before = {path: path.read_bytes() for path in interrupt(overrides, 240).checkpoints.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) // 2, limits[1]))
    try:
        with pytest.raises(RlrunError, match="disk is full"):
            train([*overrides, "checkpoint.every_seconds=0"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in before} == before
    assert outcome(train(overrides)) == outcome(train(overrides, "whole"))


@given(st.integers(3, 30), st.lists(st.integers(1, 14), min_size=2, max_size=6))
def test_replay_blocks_are_written_once_and_serve_both_checkpoints(capacity, appends):
    def ring_and_store():
        (ring := TensorStorage(capacity)).reserve(source)
        return ring, Checkpoints(folder, {"replay": ring})

    shutil.rmtree(folder := Path("blocks"), ignore_errors=True)
    source, contents = TensorDict({"x": torch.zeros(3, 1)}, [3]), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "BLOCK_BYTES", 16)  # four rows
        ring, store = ring_and_store()
        for count in appends:
            for _ in range(count):
                source["x"].copy_(torch.arange(3)[:, None] + ring.written)
                ring.extend(source)
            before = {path: path.stat().st_ino for path in folder.glob("*")}
            store.save(ring.written, State({}, {"metrics_size": 0}))
            after = {path: path.stat().st_ino for path in folder.glob("*")}
            assert all(after.get(path, inode) == inode for path, inode in before.items())
            assert len(after.keys() - before.keys()) <= 1 + 3 * count // 4 + 3
            contents.append(ring.columns["x"][: len(ring)].tolist())
        assert len(list(folder.glob("state-*"))) == 2
        for expected in contents[:-3:-1]:
            ring, store = ring_and_store()
            store.load({})
            assert ring.columns["x"][: len(ring)].tolist() == expected
            max(folder.glob("state-*")).unlink()


def test_checkpoints_are_plain_safetensors_and_a_newer_format_is_refused():
    overrides = small("dqn")
    files = sorted(interrupt(overrides, 100).checkpoints.iterdir())
    assert all(safetensors.torch.load_file(path) for path in files)
    safetensors.torch.save_file({}, files[-1], {"format": "99", "values": "", "sha256": ""})
    with pytest.raises(UsageError, match="has format 99"):
        train(overrides)


def test_changed_settings_are_refused_with_the_difference_unless_forced():
    overrides = small("ppo", "algo.lr=0.001")
    interrupt(overrides, 100)
    with pytest.raises(UsageError, match=r"algo.lr: 0.001 -> 0.002"):
        train([*overrides, "algo.lr=0.002"])
    with pytest.raises(UsageError, match=r"train.frames: 640 -> 320"):
        train([*overrides, "train.frames=320"])
    with pytest.raises(UsageError, match="does not fit"):
        train([*overrides, "algo.hidden=[4]"], force=True)
    folder = train([*overrides, "algo.lr=0.002", "algo.anneal_lr=false"], force=True)
    assert last_row(folder.metrics_file)["algo/lr"] == pytest.approx(0.002)
    assert "algo.lr: 0.001 -> 0.002" in folder.manifest().inexact_reasons[0]


def test_changed_code_is_refused_by_name(monkeypatch):
    module = Path("my_edited_env.py")
    module.write_text("import gymnasium\ngymnasium.register('Mine-v0', 'tests.support.envs:Counter')\n")
    monkeypatch.syspath_prepend(Path.cwd())
    overrides = small("ppo", "env.id=my_edited_env:Mine-v0")
    folder = interrupt(overrides, 100)
    module.write_text(module.read_text() + "REWARD = 2\n")
    stored = json.loads(folder.manifest_file.read_text())
    stored["sources"]["rlrun/nn/adam.py"], stored["packages"]["torch"] = "0", "1.0"
    folder.manifest_file.write_text(json.dumps(stored))
    with pytest.raises(UsageError, match=r"(?s)torch: 1.0 -> .*my_edited_env: edited.*rlrun/nn/adam.py: edited"):
        train(overrides)


def test_a_larger_budget_keeps_the_schedules_horizon():
    overrides = small("dqn", "algo.epsilon_fraction=1", "algo.anneal_lr=false", "checkpoint.keep=all")
    interrupt(overrides, 100)
    rows = outcome(train([*overrides, "train.frames=960"]))[2]
    shorter = outcome(train(overrides, "whole"))[2]
    assert rows[: len(shorter)] == shorter
    assert rows[-1]["frames"] == 960
    longer = train([*overrides, "train.frames=960"], "whole", accept_finished=True)
    assert outcome(longer) == outcome(RunFolder(Path("run")))


def test_a_finished_run_is_never_overwritten():
    overrides = small("ppo")
    folder = train(overrides)
    before = folder.result_file.read_bytes(), read_rows(folder.metrics_file)
    with pytest.raises(UsageError, match="never overwritten"):
        train([*overrides, "seed=1"], force=True)
    with pytest.raises(UsageError, match="seed: 0 -> 1"):
        train([*overrides, "seed=1"], accept_finished=True)
    with pytest.raises(UsageError, match=r"checkpoint\.keep=all"):
        train([*overrides, "train.frames=9999"], accept_finished=True)
    train(overrides, accept_finished=True)
    assert (folder.result_file.read_bytes(), read_rows(folder.metrics_file)) == before


def test_two_writers_never_share_a_run():
    folder = RunFolder(Path("run"))
    with folder.locked(), pytest.raises(UsageError, match="Another process is writing"):
        assert folder.in_use()
        train(small("ppo"))
    assert not folder.in_use()
