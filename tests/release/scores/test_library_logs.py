"""Logs in the shapes that libraries give them."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from rlrun.release.scores.find import NoScoreError
from rlrun.release.scores.logs import json_logs, npz, series, text
from tests.support.logs import CURVE, read, write, write_events

STEPS, VALUES = map(list, zip(*CURVE, strict=True))
SACRED = json.dumps({"loss": {"steps": [1], "values": [0]}, "won": {"steps": STEPS, "values": VALUES}}, indent=2)
DOWNLOAD = [[1.7e9 + step, step, value] for step, value in CURVE]


def table(header, row):
    return "".join(f"{line}\n" for line in [header, *(row.format(s=step, v=value) for step, value in CURVE)])


def lines(row):
    return "".join(f"{json.dumps(row(step, value))}\n" for step, value in CURVE)


LOGS = {
    "rllib csv": (
        "progress.csv",
        table("episode_reward_mean,training_iteration,timesteps_total,trial_id,hist", '{v},1,{s},a1,"[1.0, 2.0]"'),
        {"key": "episode_reward_mean"},
    ),
    "rllib json": (
        "result.json",
        lines(lambda s, v: {"env_runners": {"episode_return_mean": v}, "num_env_steps_sampled_lifetime": s}),
        {"key": "env_runners/episode_return_mean"},
    ),
    "spinning up": (
        "progress.txt",
        table("Epoch\tAverageEpRet\tTotalEnvInteracts", "0\t{v}\t{s}"),
        {"key": "AverageEpRet"},
    ),
    "tianshou": ("test_rew.csv", table("env_step,rew,time", "{s},{v},0.5"), {"key": "rew"}),
    "acme": ("logs.csv", table("actor_steps,episode_return,evaluator_steps", "{s},{v},7"), {"key": "episode_return"}),
    "dreamer": ("scores.jsonl", lines(lambda s, v: {"step": s, "episode/score": v}), {"key": "episode/score"}),
    "dreamer's results": ("a.json", json.dumps([{"seed": 0, "xs": STEPS, "ys": VALUES}]), {"key": "ys"}),
    "lightning": ("metrics.csv", table("epoch,step,loss,reward", "0,{s},0.1,\n0,{s},,{v}"), {"key": "reward"}),
    "sacred by name": ("metrics.json", SACRED, {"key": "won"}),
    "sacred by path": ("metrics.json", SACRED, {"key": "won/values", "step": "won/steps"}),
    "pymarl": (
        "info.json",
        json.dumps({"won": [{"py/object": "numpy.float64", "value": v} for v in VALUES], "won_T": STEPS}),
        {"key": "won"},
    ),
    "tensorboard csv": ("a.csv", table("Wall time,Step,Value", "1700000000.5,{s},{v}"), {}),
    "tensorboard json": ("a.json", json.dumps(DOWNLOAD), {}),
    "tensorboardx": ("a.json", json.dumps({"runs/r": DOWNLOAD}), {"key": "runs/r"}),
    "wandb chart": ("a.csv", table('"Step","sun-1 - r","sun-1 - r__MIN"', '"{s}","{v}","0"'), {"key": "r"}),
    "wandb table": ("a.json", json.dumps({"columns": ["step", "r"], "data": CURVE}), {"key": "r"}),
    "columns": ("a.json", json.dumps({"Step": STEPS, "r": VALUES}), {"key": "r"}),
    "columns of episodes": ("a.json", json.dumps({"step": STEPS, "r": [[v - 1, v + 1] for v in VALUES]}), {"key": "r"}),
    "rows of episodes": ("a.jsonl", lines(lambda s, v: {"step": s, "r": [v - 1, v + 1]}), {"key": "r"}),
    "rows under a key": ("a.json", json.dumps({"log": [{"step": s, "r": v} for s, v in CURVE]}), {"key": "log/r"}),
    "arrays in cells": ("a.csv", table("step,r", "{s},[{v}]"), {"key": "r"}),
    "tensors in cells": ("a.csv", table("step,r", "{s},\"tensor({v}, device='cuda:0')\""), {"key": "r"}),
    "printed arrays": ("a.log", table("", "step={s}, r=[{v}]"), {"pattern": r"step=(?P<step>\d+), r=(\S+)"}),
    "a long cell": ("a.csv", table("step,all,r", '{s},"' + "0.25, " * 50_000 + '",{v}'), {"key": "r"}),
    "monitor from a spreadsheet": ("a.csv", table('"#{""t_start"": 5.0";;\nT;L;R', "{s};100;{v}"), {"key": "r"}),
    "monitor": ("monitor.csv", table('#{"t_start": 5.0, "env_id": "A"}\nr,l,t', "{v},100,{s}"), {"key": "r"}),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_librarys_log_gives_its_score_and_steps(name):
    file, content, scoring = LOGS[name]
    write(f"out/{file}", content)
    reading = read(file=file, expected_step=300, **scoring)
    assert (reading.score, reading.final_step, reading.curve) == (4.5, 300, CURVE)


def test_a_list_without_steps_is_a_column():
    write("out/a.json", '{"total_timesteps": 900, "returns": [1, 2, 6]}')
    reading = read(file="a.json", key="returns", last=2)
    assert (reading.score, reading.final_step) == (4, None)


def test_three_decimals_are_read_by_what_their_own_column_shows():
    write("out/a.csv", 'step,layers,r\n1,"64,64",2.5\n2,"64,64",1.125\n')
    assert read(file="a.csv", key="r").score == 1.125


def monitor(name, rows, start=50, env="Toy-v0"):
    header = json.dumps({"t_start": start, "env_id": env})
    write(f"out/{name}.monitor.csv", f"#{header}\nr,l,t\r\n" + "".join("{},{},{}\r\n".format(*row) for row in rows))


def test_the_monitors_of_one_run_are_merged_by_the_clock():
    monitor(0, [(1, 10, 1), (2, 20, 6)])
    monitor(1, [(3, 30, 1), (4, 40, 5)], start=52)
    monitor(2, [])
    reading = read(file="*.monitor.csv", key="r", last=2)
    assert (reading.score, reading.curve) == (3, [(10, 1), (40, 3), (60, 2), (100, 4)])


def test_every_monitored_environment_may_end_in_an_unfinished_episode():
    for env in range(4):
        monitor(env, [(1, 200, 1), (1, 200, 2)])
    assert read(file="*.monitor.csv", key="r", expected_step=4 * 590).final_step == 1600
    with pytest.raises(NoScoreError, match="stopped at step 1,600"):
        read(file="*.monitor.csv", key="r", expected_step=4 * 600)


@pytest.mark.parametrize("envs", [1, 4, 32])
@pytest.mark.parametrize("lengths", [(200, 200), (20, 300)])
def test_a_vector_monitor_allows_for_the_unfinished_episodes_of_all_its_environments(envs, lengths):
    rng, steps, rows = random.Random(0), 9990, []
    for _ in range(envs):
        end = 0
        while (end := end + (length := rng.randint(*lengths))) <= steps:
            rows.append((1, length, end / 1000))
    monitor("all", sorted(rows, key=lambda row: row[2]), env="None")
    assert read(file="*.csv", key="r", expected_step=envs * steps).final_step == sum(row[1] for row in rows)
    with pytest.raises(NoScoreError, match="stopped at step"):
        read(file="*.csv", key="r", expected_step=envs * steps * 2)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"name": "eval"}, "should match one run, and matches 2"),
        ({"name": "b/1"}, "should match one run, and matches 2"),
        ({"name": 1, "start": 60}, "are several runs"),
        ({"name": 1, "env": "Other-v0"}, "are several runs"),
    ],
)
def test_the_monitors_of_different_runs_are_not_merged(other, cause):
    monitor(0, [(1, 10, 1), (2, 20, 6)])
    monitor(rows=[(3, 30, 1)], **other)
    with pytest.raises(NoScoreError, match=cause):
        read(file="**/*.monitor.csv", key="r")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'step,r,note\n1,2,"open\n2,3,x\n', "a.csv, line 2: a quotation mark is left open"),
        ("a.csv", "step,r\n1,2\n2,oops\n", "a.csv, line 3: the r 'oops' is not a number"),
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "\0\0", "a.csv is not a text file"),
        ("a.csv", "Step,a - r,b - r\n1,2,3\n", "There are several runs in a.csv: a - r, b - r"),
        ("a.csv", '#{"t_start": 1}\nr,l,t\n1,2,3\n4,5', "a.csv, line 4: this row was cut off"),
        ("a.csv", "r,l,t\n1,2,3\n,2,4\n", "The score in a.csv is NaN"),
        ("a.json", '{"step": [1, 2], "r": [1]}', "a.json has 1 values of r, and 2 of step"),
        ("a.json", '{"r": [[100, 1], [200, 2]]}', "a.json: r is a list of lists"),
        ("a.json", '{"r": [1, 2, null]}', "a.json: r has a value in each of its first 2 rows"),
        ("a.json", '{\n"r": [1,\n2', "a.json, line 3: this is not JSON"),
        ("a.json", "[" * 5000, "a.json, line 1: this is not JSON"),
        ("a.npz", "PK", "a.npz is not an NPZ file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_cause_names_the_file_and_not_its_folder(name, content, cause):
    write(f"out/{name}", content)
    with pytest.raises(NoScoreError, match=f"^{re.escape(cause)}") as refusal:
        read(file=name, key="r")
    assert str(Path.cwd()) not in str(refusal.value) and not re.search(r"[.?]\.", str(refusal.value))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(text, "WINDOW", 97)
    monkeypatch.setattr(text, "MAX_MATCH", 60)


def test_matches_across_windows_are_found_once_and_whole(small_windows):
    expected = [(step, step * 1.5) for step in range(1, 300)]
    output = "".join(f"{'x' * (s * 7 % 150)}\nr \x1b[1m{v}\x1b[0m\nnot r 1\nat 1\nat {s}\n" for s, v in expected)
    assert read(output, file=None, pattern=r"^r (\S+)\n.*\n.*\nat (?P<step>\d+)$").curve == expected


@pytest.mark.parametrize("padding", range(0, 200, 13))
def test_a_passed_over_nan_counts_in_any_window_until_a_later_score(small_windows, padding):
    output = f"r=4\n{'x' * padding}\nr=nan\n{'info ' * padding}\n"
    with pytest.raises(NoScoreError, match="is NaN"):
        read(output, file=None, pattern=r"r=(\d+)")
    assert read(f"{output}r=5\n{'x' * padding}", file=None, pattern=r"r=(\d+)").score == 5


def test_a_match_without_end_is_refused(small_windows):
    with pytest.raises(NoScoreError, match="Make it stricter"):
        read("r=4" + "x" * 1000, file=None, pattern=r"r=(\d)x*")


def test_a_very_long_curve_is_thinned_and_keeps_its_ends():
    write("out/a.csv", "".join(f"{step},{step}\n" for step in range(120_000)))
    reading = read(file="a.csv", last=3)
    assert (reading.score, reading.unlogged, len(reading.curve)) == (119_998, 1, 100_000)
    assert (reading.curve[0], reading.curve[-1]) == ((0, 0), (119_999, 119_999))


def test_logs_past_a_limit_are_refused(monkeypatch):
    monkeypatch.setattr(series, "MAX_VALUES", 2)
    monkeypatch.setattr(npz, "MAX_VALUES", 2)
    monkeypatch.setattr(json_logs, "MAX_VALUE_BYTES", 20)
    write_events("out/events", CURVE)
    np.savez_compressed("out/a.npz", r=np.zeros(1000))
    write("out/a.json", json.dumps({"r": VALUES}, indent=2))
    write("out/a.jsonl", '{"r": 1}\n{"r": 2, "note": "a long one"}\n')
    for file, key, cause in [
        ("events", "charts/return", "over 2 scores"),
        ("a.npz", "r", "over 2 numbers"),
        ("a.json", "r", "may have 20 bytes"),
        ("a.jsonl", "r", "line 2: this is over 20 bytes"),
    ]:
        with pytest.raises(NoScoreError, match=cause):
            read(file=file, key=key)
