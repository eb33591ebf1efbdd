"""The real wandb client, against a server on 127.0.0.1."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys

import psutil
import pytest

from rlrun.runs.loggers import wandb_logger
from tests.support import scripted_run
from tests.support.program import rlrun
from tests.support.scripted_run import CLIP, COMMIT, Attempt, made_up_rows, new_run, wait_for
from tests.support.wandb_server import API_KEY, metric_rows, offline_history, offline_records


def rows_on(server):
    return sum(len(run.lines) for run in list(server.runs.values()))


def clips(run):
    return [content for name, content in run.files.items() if name.endswith(".mp4")]


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def start(folder, checkpoint, rows):
    command = [sys.executable, scripted_run.__file__, folder.path, str(checkpoint), str(rows)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)
    assert process.stdout.readline() == b"waiting\n"
    return process


def test_a_run_is_followed_live_and_carries_its_release_commit_case_and_video(server, tmp_path, capfd, warnings):
    state = random.getstate()
    folder = new_run(tmp_path / "run")
    with folder.locked():
        attempt = Attempt(folder).train(6)
        wait_for(lambda: rows_on(server) >= 5)
        assert "busy" in rlrun("sync", "run").stdout
        attempt.train(10).finish()

    run = server.only_run
    assert metric_rows(run.history) == made_up_rows(10)
    assert (run.fields["project"], run.fields["groupName"]) == ("rlrun", "1.10/ppo_toy")
    assert run.fields["tags"] == ["1.10", "1234e56"]
    assert [run.config[key] for key in ("release", "commit", "case", "algo")] == [
        "1.10",
        COMMIT,
        "ppo_toy",
        {"lr": 0.5},
    ]
    assert (run.summary["score"], run.exit_code) == (7.5, 0)
    assert run.history[-1]["video/final"]["_type"] == "video-file"
    assert clips(run) == [CLIP]
    assert (capfd.readouterr(), warnings(), random.getstate()) == (("", ""), [], state)


@pytest.mark.parametrize("other_login", [False, True])
def test_without_an_account_it_is_offline_and_calls_nobody(server, tmp_path, monkeypatch, capfd, warnings, other_login):
    monkeypatch.delenv("WANDB_API_KEY")
    monkeypatch.delenv("WANDB_MODE")
    if other_login:
        (tmp_path / "home/.netrc").write_text("machine example.invalid login me password elsewhere\n")
    folder = new_run(tmp_path / "run", project="mine", group="trial 1")
    Attempt(folder).train(8).interrupt()
    Attempt(folder, checkpoint=5).train(10).finish()

    records = offline_records(folder.path)
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.run_group, list(run.tags)) == ("mine", "trial 1", ["1.10", "1234e56"])
    assert [record.metric.step_metric for record in records if record.metric.glob_name == "*"] == ["frames"]
    assert metric_rows(offline_history(records)) == made_up_rows(10)
    assert [clip.read_bytes() for clip in folder.path.glob("wandb/**/*.mp4")] == [CLIP]
    assert (server.requests, capfd.readouterr(), warnings()) == ([], ("", ""), [])


def test_a_login_in_netrc_counts(server, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    (tmp_path / "home/.netrc").write_text(
        f"machine {server.url.removeprefix('http://')} login user password {API_KEY}\n"
    )
    Attempt(new_run(tmp_path / "run")).train(2).finish("failed")
    assert (metric_rows(server.only_run.history), server.only_run.exit_code) == (made_up_rows(2), 1)


def test_online_without_a_login_warns_and_goes_offline(server, tmp_path, monkeypatch, warnings):
    monkeypatch.delenv("WANDB_API_KEY")
    folder = new_run(tmp_path / "run", mode="online")
    Attempt(folder).train(2).finish()
    assert "not logged in" in warnings()[0]
    assert len(offline_history(offline_records(folder.path))) == 2


@pytest.mark.parametrize(("variable", "mode", "offline_runs"), [("online", "offline", 1), ("disabled", "auto", 0)])
def test_a_logged_in_user_can_stay_off_the_network(server, tmp_path, monkeypatch, variable, mode, offline_runs):
    monkeypatch.setenv("WANDB_MODE", variable)
    Attempt(new_run(tmp_path / "run", mode=mode)).train(2).finish()
    assert (server.requests, len(list(tmp_path.glob("run/wandb/offline-run-*")))) == ([], offline_runs)


def test_a_run_that_is_stopped_four_ways_is_one_run_without_gaps_or_repeats(server, tmp_path):
    folder = new_run(tmp_path / "run")
    everything = []
    for checkpoint, rows, stop in [(0, 10, "ctrl-c"), (10, 20, "kill"), (13, 30, "slurm"), (30, 40, "lost node")]:
        process = start(folder, checkpoint, rows)
        wait_for(lambda: rows_on(server) > checkpoint + 3)  # noqa: B023
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        everything += family
        if stop in ("ctrl-c", "kill"):
            os.killpg(process.pid, signal.SIGINT if stop == "ctrl-c" else signal.SIGKILL)
        else:
            for member in family:
                member.send_signal(signal.SIGTERM if stop == "slurm" else signal.SIGKILL)
        assert process.communicate(timeout=120)[0] == b""
        assert process.returncode == (3 if stop in ("ctrl-c", "slurm") else -signal.SIGKILL)
    Attempt(folder, checkpoint=32).train(50).finish()

    assert metric_rows(server.only_run.history) == made_up_rows(50)
    assert [row["_step"] for row in server.only_run.history] == list(range(50))
    assert (server.only_run.exit_code, clips(server.only_run)) == (0, [CLIP])
    wait_for(lambda: not alive(everything))


@pytest.mark.parametrize("outage", ["down at the start", "dies midway", "hangs midway"])
def test_a_lost_server_costs_a_warning_and_sync_makes_up_for_it(server, tmp_path, monkeypatch, warnings, outage):
    monkeypatch.setattr(wandb_logger, "SERVER_SECONDS", 1)
    if outage == "down at the start":
        server.stop()
    attempt = Attempt(new_run(tmp_path / "run")).train(6)
    if outage != "down at the start":
        wait_for(lambda: rows_on(server) >= 5)
        server.stop() if outage == "dies midway" else server.answering.clear()
    helpers = psutil.Process().children(recursive=True)
    attempt.train(12).finish()
    (warning,) = warnings()
    assert f"rlrun sync {tmp_path / 'run'}" in warning
    wait_for(lambda: not alive(p for p in helpers if "wandb" in " ".join(_command_of(p))))

    server.stop()
    server.start()
    rlrun("sync", tmp_path)
    assert (metric_rows(server.only_run.history), clips(server.only_run)) == (made_up_rows(12), [CLIP])


def _command_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_no_secret_reaches_the_server_or_a_file_of_the_logger(server, tmp_path, monkeypatch, warnings, mode):
    monkeypatch.setenv("WANDB_BASE_URL", server.url.replace("://", "://proxy:hunter2-proxy@"))
    monkeypatch.setenv("HF_TOKEN", "hunter2-variable")
    kwargs = {"api_key": "hunter2-key", "url": "https://me:hunter2-url@host/x?token=hunter2-query"}
    folder = new_run(tmp_path / "run", mode=mode, config={"env": kwargs | {"note": f"hunter2-variable {API_KEY}"}})
    Attempt(folder).train(2).finish()

    files = [path for path in tmp_path.rglob("*") if path.is_file() and path != folder.manifest_file]
    stored = b"".join([*(path.read_bytes() for path in files), *(body for _, body in server.requests)])
    assert b"https://***@host/x?token=***" in stored
    assert b"hunter2" not in stored
    assert API_KEY.encode() not in stored
    assert "hunter2" not in json.dumps(warnings())
