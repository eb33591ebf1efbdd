import io
import json
from pathlib import Path

import numpy as np
import pytest

from rlrun.release.scores.logged_metrics import MAX_METRICS, command_logs, is_clock, read_metrics
from rlrun.release.scores.scoring import Scoring
from tests.support.logs import write, write_events


def logged(printed="", **scoring):
    return read_metrics(command_logs(Scoring(**scoring), [Path("out"), Path("view")], lambda: io.StringIO(printed)))


def metrics(printed="", **scoring):
    return logged(printed, **scoring)["metrics"]


def halves(first, second):
    return [first] * 4 + [second] * 4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metrics.jsonl", '{"step": 1, "a": {"KL": 1}, "note": "x"}\n{"a": {"KL": NaN}}\n{"a": {"KL": [2, 4]}}\n'),
        ("run7/progress.csv", "step,a/KL,note,time/fps\n1,1,x,50\n2,,y,60\n3,tensor(3.),z,70\n"),
        ("x9/scalars/a/KL.csv", "1,1\n2,3\n"),
        ("progress.json", '{"steps": [1, 2], "a/KL": [1, 3]}'),
    ],
)
def test_every_scalar_is_read_from_any_log_that_the_run_wrote(name, text):
    write(f"view/{name}", text)
    assert metrics(file="score.txt") == {"a/KL": halves(1, 3)}


def test_events_arrays_and_printed_labels_are_read():
    write_events("view/runs/1", [(1, 2.0), (2, 4.0)], as_tensor=True)
    Path("out").mkdir()
    np.savez("out/evaluations", timesteps=[1, 2], results=[[1, 3], [5, 7]], names=["a", "b"])
    events = {"charts/return": halves(2, 4), "loss": halves(0, 0)}
    assert metrics(file="evaluations.npz") == events | {"results": halves(2, 6)}
    printed = "step 1 entropy: -1e-2 SPS: 90\nstep 2 entropy: 5 SPS: 80"
    assert metrics(printed, file=None, pattern="(x)") == events | {"entropy": halves(-0.01, 5)}


def test_the_scores_file_wins_and_other_files_can_fail_nothing():
    write("out/z.csv", "loss\n1\n")
    write("out/z.bin", "\0")
    others = {
        "a.csv": "loss\n9\n",
        "empty.csv": "",
        "cut.jsonl": '{"a": 1}\n{"a',
        "x.tfevents": "?",
        "c.json": '{"b": 1}',
    }
    for name, text in others.items():
        write(f"out/{name}", text)
    write("view/wandb/log.csv", "c\n1\n")
    assert metrics(file="z.*") == {"loss": [1] * 8}


def test_a_metric_that_ends_as_nan_is_named_and_one_that_only_starts_so_is_not():
    write("out/a.csv", "early,late,never\nnan,1,inf\n2,nan,inf\n")
    found = logged("kl: 3\nkl: -nan", file=None, pattern="(x)")
    assert found["not_finite"] == ["kl", "late", "never"]
    assert found["metrics"] == {"early": [2] * 8, "kl": [3] * 8, "late": [1] * 8}


def test_clocks_are_told_from_metrics():
    clocks = ["time/fps", "charts/SPS", "_runtime", "wall_time", "EpochTime", "steps_per_second", "elapsed_s", "t"]
    clocks += ["wall", "train/clock"]
    others = ["time_limit_hits", "lifetime", "eps", "reward/forward_speed", "adam/second_moment", "train/n_updates"]
    others += ["wall_hits"]
    assert [name for name in clocks + others if is_clock(name)] == clocks


@pytest.mark.parametrize(("count", "parts"), [(50, 8), (200, 4), (MAX_METRICS + 1, 1)])
def test_less_is_kept_of_each_of_many_metrics_and_the_last_quarter_always(count, parts):
    rows = [{f"m{i}": value for i in range(count)} for value in [0] * 9 + [1 / 3] * 3]
    write("out/metrics.jsonl", "\n".join(map(json.dumps, rows)))
    found = metrics()
    assert (len(found), len(found["m0"]), found["m0"][-1]) == (min(count, MAX_METRICS), parts, 0.33333)
