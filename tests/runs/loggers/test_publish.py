"""`rlrun sync`, other programs' curves and the comparison table, with the real client."""

import json

import pytest

from rlrun.config.logger import LoggerSettings
from rlrun.release.record.model import CaseResult, Comparison, Record, Revision, Trial
from rlrun.report.record.wandb_table import store_comparison
from rlrun.runs.loggers import publish as publishing
from rlrun.runs.loggers.logged_run import read_logged_run
from rlrun.runs.loggers.publish import MAX_CURVE_ROWS, publish, store_curve
from tests.support.program import rlrun
from tests.support.scripted_run import CLIP, COMMIT, Attempt, made_up_rows, new_run
from tests.support.wandb_server import metric_rows, offline_history, offline_records

ONLINE, OFFLINE = LoggerSettings(name="wandb"), LoggerSettings(name="wandb", mode="offline")
CURVE = [(0, -3.0), (500, -2.0), (1000, -1.0)]
ROWS = [{"frames": step, "eval/return": value} for step, value in CURVE]


def their_run(folder, settings, **changed):
    given = {"release": "v2", "commit": COMMIT, "case": "their sac", "seed": 5, "curve": CURVE, "score": -1.0}
    store_curve(folder, settings, **given | changed)
    return folder


def test_an_offline_run_that_is_synced_between_its_attempts_is_one_run(server, tmp_path):
    folder = new_run(tmp_path / "sweep/a run", mode="offline")
    Attempt(folder).train(10).interrupt()
    assert "10 new rows" in rlrun("sync", "sweep").stdout
    assert server.only_run.preempted
    Attempt(folder, checkpoint=4).train(7).interrupt()  # now behind the server
    assert "0 new rows" in rlrun("sync", "sweep").stdout
    Attempt(folder, checkpoint=7).train(20).interrupt()
    rlrun("sync", "sweep")
    Attempt(folder, checkpoint=20).finish()  # only the video is left
    for _ in range(2):
        assert "0 new rows" in rlrun("sync", folder.path, env={"WANDB_MODE": "offline"}).stdout
        run = server.only_run
        assert metric_rows(run.history) == made_up_rows(20)
        assert run.files[run.summary["video/final"]["path"]] == CLIP
        assert (run.exit_code, run.summary["score"], run.fields["tags"]) == (0, 7.5, ["1.10", "1234e56"])


def test_sync_goes_on_after_a_damaged_run_and_leaves_out_other_loggers_unless_asked(server, tmp_path):
    for name, logger in [("a", "wandb"), ("b", "wandb"), ("c", "wandb"), ("d", "csv")]:
        new_run(tmp_path / "runs" / name, logger, run_id=name).metrics_file.write_text('{"frames": 1}\n')
    (tmp_path / "runs/a/run.json").write_text("{")
    (tmp_path / "runs/b/metrics.jsonl").write_text("nonsense\n")
    done = rlrun("sync", "runs", expect=1)
    assert "run.json is not valid JSON" in done.stdout
    assert "2 of 3 runs were not uploaded" in done.stderr
    assert list(server.runs) == ["c"]
    rlrun("sync", "runs/d", "--all")
    assert list(server.runs) == ["c", "d"]


def test_a_run_that_wandb_has_deleted_or_forbids_holds_up_no_other(server, tmp_path):
    for name in "abc":
        new_run(tmp_path / "runs" / name, run_id=name).metrics_file.write_text('{"frames": 1}\n')
    server.refused_runs["a"] = 409, "run a was previously created and deleted; try a new run id"
    server.refused_runs["b"] = 403, "permission denied"
    done = rlrun("sync", "runs", expect=1)
    assert "a: deleted: it was deleted on wandb" in done.stdout and "b: failed: permission denied" in done.stdout
    assert list(server.runs) == ["c"] and "1 of 3 runs were not uploaded" in done.stderr


@pytest.mark.parametrize(("path", "status"), [("graphql", 401), ("file_stream", 403), ("upload", 403)])
def test_sync_never_reports_success_for_what_the_server_refused(server, tmp_path, path, status):
    Attempt(new_run(tmp_path / "run", "none")).train(3).finish()
    server.refusals[path] = status
    done = rlrun("sync", "run", "--all", expect=None)
    assert done.returncode == (3 if status == 401 else 1)
    assert "new rows" not in done.stdout
    assert "Traceback" not in done.stderr
    server.refusals.clear()
    rlrun("sync", "run", "--all")
    assert metric_rows(server.only_run.history) == made_up_rows(3)
    assert CLIP in server.only_run.files.values()


def test_sync_names_what_is_missing(server, tmp_path, monkeypatch):
    assert "not a folder" in rlrun("sync", "absent", expect=2).stderr
    assert "no run" in rlrun("sync", ".", expect=2).stderr
    new_run(tmp_path / "run")
    monkeypatch.delenv("WANDB_API_KEY")
    assert "wandb login" in rlrun("sync", ".", expect=2).stderr
    assert server.requests == []


def test_a_curve_is_published_once_under_the_uniform_names(server, tmp_path, warnings):
    clip = tmp_path / "out/episode-0.mp4"
    clip.parent.mkdir()
    clip.write_bytes(CLIP)
    config = {"command": ["train.py", "--token", "hunter2"]}
    for attempt in ("first", "again"):
        publish([their_run(tmp_path / attempt, ONLINE, videos=[clip], config=config)], ONLINE)
    rlrun("sync", tmp_path)
    server.requests.clear()
    publish([tmp_path / "first"], ONLINE)
    assert server.requests == []

    run = server.only_run
    assert metric_rows(run.history) == ROWS
    assert (run.fields["tags"], run.fields["groupName"]) == (["v2", "1234e56"], "v2/their sac")
    assert run.config["command"] == ["train.py", "--token", "***"]
    assert "hunter2" not in (tmp_path / "first/wandb-entry.json").read_text()
    assert CLIP in run.files.values()
    assert warnings() == []


def test_curves_published_offline_or_to_a_dead_server_are_found_by_sync(server, tmp_path, monkeypatch, warnings):
    publish([their_run(tmp_path / "runs/0", OFFLINE, seed=0)], OFFLINE)
    assert metric_rows(offline_history(offline_records(tmp_path / "runs/0"))) == ROWS
    assert server.requests == []
    server.stop()
    monkeypatch.setattr(publishing, "SERVER_SECONDS", 1)
    publish([their_run(tmp_path / f"runs/{seed}", ONLINE, seed=seed) for seed in (1, 2)], ONLINE)
    assert [f"rlrun sync {tmp_path / 'runs'}" in warning for warning in warnings()] == [True]
    server.start()
    rlrun("sync", "runs")
    assert {run.config["seed"]: metric_rows(run.history) for run in server.runs.values()} == dict.fromkeys(
        range(3), ROWS
    )


def test_another_logger_publishes_nothing(server, tmp_path):
    settings = LoggerSettings(name="csv")
    publish([their_run(tmp_path / "run", settings)], settings)
    assert (server.requests, (tmp_path / "run").exists()) == ([], False)


def test_a_long_curve_is_thinned_and_keeps_its_last_value(tmp_path):
    curve = [(step, float("nan") if step == 7 else step / 2) for step in range(5 * MAX_CURVE_ROWS + 3)]
    rows = read_logged_run(their_run(tmp_path, ONLINE, curve=curve)).rows
    assert MAX_CURVE_ROWS / 2 < len(rows) <= MAX_CURVE_ROWS
    assert tuple(rows[-1].values()) == curve[-1]


def test_the_comparison_is_a_table_in_the_project(server, tmp_path, warnings):
    old = Comparison(against="v1", verdict="regressed", old_scores=[10.0], drop=0.4)
    cases = {
        "fresh": CaseResult(code=Revision(tag="v2"), trials=[Trial(index=0, status="failed")], verdict="failed"),
        "sac": CaseResult(
            code=Revision(tag="v2"), trials=[Trial(index=0, score=6.0)], verdict="regressed", baseline=old
        ),
    }
    store_comparison(
        tmp_path / "table", ONLINE, Record(tag="v2", commit=COMMIT, baseline="v1", verdict="fail", cases=cases)
    )
    publish([tmp_path / "table"], ONLINE)
    rlrun("sync", "table")

    run = server.only_run
    (row,) = run.history
    table = json.loads(run.files[row["comparison"]["path"]])
    assert table["columns"][:5] == ["case", "verdict", "baseline_score", "score", "drop"]
    assert [line[:5] for line in table["data"]] == [
        ["fresh", "failed", None, None, None],
        ["sac", "regressed", 10, 6, 0.4],
    ]
    assert json.loads(server.artifact_files["comparison.table.json"])["data"] == table["data"]
    assert (run.summary["verdict"], run.fields["tags"], warnings()) == ("fail", ["v2", "1234e56"], [])
