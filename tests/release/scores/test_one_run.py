"""A log of several runs is refused; one run's is not, however its steps come."""

import json
import random
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest

from rlrun.release.scores.find import NoScoreError
from tests.support.logs import read, write, write_events


def as_format(kind, steps):
    """The scoring of a log whose values count its rows."""
    rows = [(step, float(row)) for row, step in enumerate(steps)]
    if kind == "output":
        return {"output": "".join(f"{s}: {v}\n" for s, v in rows), "file": None, "pattern": r"(?P<step>\d+): (\S+)"}
    if kind == "events":
        write_events("out/a.events", rows)
    elif kind == "npz":
        Path("out").mkdir()
        np.savez("out/a.npz", **{"timesteps": steps, "charts/return": [v for _, v in rows]})
    elif kind == "json":
        write("out/a.json", json.dumps({"charts/return": {"steps": steps, "values": [v for _, v in rows]}}))
    elif kind == "jsonl":
        write("out/a.jsonl", "".join(json.dumps({"step": s, "charts/return": v}) + "\n" for s, v in rows))
    else:
        write("out/a.csv", "step,charts/return\n" + "".join(f"{s},{v}\n" for s, v in rows))
    return {"file": f"a.{kind}", "key": "charts/return"}


@pytest.mark.parametrize("kind", ["output", "events", "npz", "json", "jsonl", "csv"])
def test_a_step_that_starts_again_is_refused_in_every_format(kind):
    scoring = as_format(kind, [10, 2000, 4000, 10, 2000, 4000])
    with pytest.raises(NoScoreError, match=r"several runs .* goes back from 4,000 to 10\."):
        read(**scoring)
    assert read(**scoring, step="none").score == 5


@pytest.mark.parametrize(
    "steps",
    [
        [0, 1000, 0],
        [20, 45, 90, 130, 35, 60, 100, 150],
        [100, 200, 300, *range(100, 2000, 100)],
        [*range(100, 2000, 100), 100, 200],
    ],
)
def test_runs_of_other_lengths_or_steps_are_several_too(steps):
    with pytest.raises(NoScoreError, match="several runs"):
        read(**as_format("csv", steps))


@pytest.mark.parametrize(
    "steps",
    [
        [100, 100, 200, 200, 300, 300],
        [500, 500, 500],
        [200, 100, 300, 400],
        [100, 300, 200, 400],
        [20, 45, 18, *range(60, 2000, 30), 1970],
    ],
)
def test_episodes_that_end_together_or_are_written_late_all_count(steps):
    reading = read(**as_format("csv", steps))
    assert (reading.score, len(reading.curve)) == (len(steps) - 1, len(steps))


def test_a_resumed_run_replaces_what_it_logged_after_its_checkpoint():
    reading = read(**as_format("csv", [100, 200, 300, 400, 500, 200, 300, 400, 500, 600]), last=6)
    assert reading.curve == [(100, 0), (200, 5), (300, 6), (400, 7), (500, 8), (600, 9)]
    assert reading.score == 35 / 6


def test_logs_of_episodes_are_told_apart():
    rng = random.Random(0)

    def ends(start, count):
        return list(accumulate((rng.randint(10, 500) for _ in range(count)), initial=start))[1:]

    for _ in range(30):
        first = ends(0, 30)
        resumed = first + ends(first[20], 30)
        assert read(**as_format("output", resumed)).final_step == resumed[-1]
        with pytest.raises(NoScoreError, match="several runs"):
            read(**as_format("output", first + ends(0, 30)))


SEEDS = [(step, seed, step + seed) for step in (100, 200) for seed in (1, 2, 3)]


@pytest.mark.parametrize(
    ("name", "content", "scoring"),
    [
        ("a.csv", "step,Seed,r\n" + "".join(f"{s},{n},{v}\n" for s, n, v in SEEDS), {"key": "r"}),
        ("a.csv", "seed,r\n1,201\n2,202\n3,203\n", {"key": "r"}),
        ("a.json", json.dumps([{"step": s, "run_id": f"x{n}", "r": v} for s, n, v in SEEDS]), {"key": "r"}),
        ("a.log", "".join(f"seed={n} step={s} r={v}\n" for s, n, v in SEEDS), {"pattern": r"r=(\S+)"}),
    ],
)
def test_seeds_side_by_side_are_refused_unless_the_score_is_their_mean(name, content, scoring):
    write(f"out/{name}", content)
    with pytest.raises(NoScoreError, match=r"several runs .* has 3 values.* set score.last to 3"):
        read(file=name, **scoring)
    assert read(file=name, last=3, **scoring).score == 202


@pytest.mark.parametrize(
    "content",
    ["step,seed,r\n1,7,1\n2,7,5\n", "step,seed,r\n10,7,1\n20,8,5\n", "step,run_id,r\n1,a,0\n2,a,0\n2,b,0\n3,b,5\n"],
)
def test_a_label_of_an_episode_or_of_a_resumed_part_is_no_second_run(content):
    write("out/a.csv", content)
    assert read(file="a.csv", key="r").score == 5


def test_without_steps_a_count_of_episodes_shows_a_second_run():
    write("out/a.csv", "episode,r\n0,1\n1,2\n2,3\n")
    reading = read(file="a.csv", key="r")
    assert (reading.final_step, reading.curve) == (None, [(1, 1), (2, 2), (3, 3)])
    write("out/a.csv", "episode,r\n0,1\n1,2\n2,3\n" * 2)
    with pytest.raises(NoScoreError, match="the episode goes back from 2 to 0"):
        read(file="a.csv", key="r")


def test_a_monitor_file_with_two_headers_holds_two_runs():
    write("out/monitor.csv", '#{"t_start": 1, "env_id": "A"}\nr,l,t\n1,5,0.1\n' * 2)
    with pytest.raises(NoScoreError, match="line 4: a second run starts here"):
        read(file="monitor.csv", key="r")
