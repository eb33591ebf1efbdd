import random
from dataclasses import replace

import numpy as np
import pytest

from rlrun import stats
from rlrun.release.record.json_format import read_record, to_json, write_record
from rlrun.release.record.model import Trial
from rlrun.release.verdict.shifts import PLOTTED, SHIFTS_ALPHA, find_shifts
from rlrun.release.verdict.stored import compare
from rlrun.report.record import phrases
from tests.support.releases import World, noisy, with_trials


def logging(score=100, **means):
    def run(rng, index):
        metrics = {name: [0.0] * 6 + [mean + index % 5 / 20] * 2 for name, mean in means.items()}
        return Trial(index=index, score=rng.gauss(score, 1), metrics=metrics)

    return run


def test_shifts_come_clearest_first_with_what_came_and_went_and_fail_nothing():
    old, new = logging(loss=1, entropy=-6, kl=2, gone=0), logging(loss=3, entropy=-1, kl=2, fresh=0)
    world = World(v1={"a": old}, v2={"a": new})
    record = world.check()
    case = record.cases["a"]
    assert (record.verdict, case.verdict, case.appeared, case.vanished) == ("pass", "pass", ["fresh"], ["gone"])
    assert [(it.metric, round(it.old), round(it.new)) for it in case.shifts] == [("entropy", -6, -1), ("loss", 1, 3)]
    assert compare(world.screened("v1"), world.screened("v2")).cases["a"].shifts == case.shifts
    assert phrases.metric_lines(compare(record, record).cases["a"]) == []


def test_a_metric_that_now_ends_as_nan_in_every_run_is_named():
    def broken(rng, index):
        return replace(logging(kl=2, rare=1)(rng, index), not_finite=["kl", "loss", *["rare"] * (index == 0)])

    case = World(v1={"a": logging(kl=2, loss=1, rare=1)}, v2={"a": broken}).check().cases["a"]
    assert phrases.metric_lines(case) == ["Now NaN or infinite: kl, loss"]


def test_too_few_seeds_or_a_baseline_without_metrics_is_said_and_not_taken_for_no_shift():
    world = World(v1={"a": logging(entropy=-6)}, v2={"a": logging(entropy=-1)})
    bare = with_trials(world.screened("v1"), "a", metrics={})
    for record in (world.check(seeds=3), compare(bare, world.screened("v2"))):
        assert (record.cases["a"].shifts, record.cases["a"].appeared) == (None, [])
        assert "metrics of a were not compared" in phrases.remarks(record)[0]
    assert len(world.check(seeds=4).cases["a"].shifts) == 1
    assert phrases.remarks(World(v1={"a": noisy(100)}, v2={"a": noisy(100)}).check()) == []


def test_a_case_that_regressed_is_explained_by_its_fresh_seeds_too():
    case = World(v1={"a": logging(entropy=-6)}, v2={"a": logging(50, entropy=-1)}).check(seeds=2).cases["a"]
    assert (case.verdict, [shift.metric for shift in case.shifts]) == ("regressed", ["entropy"])


@pytest.mark.parametrize(("metrics", "seeds"), [(1, 5), (100, 5), (10, 8)])
def test_a_healthy_case_shows_a_shift_at_most_one_time_in_twenty(metrics, seeds):
    tables = np.random.default_rng(0).lognormal(size=(600, 2 * seeds, metrics))
    assert np.mean([stats.max_t_test(table, seeds)[0][1] <= SHIFTS_ALPHA for table in tables]) <= 0.05


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([-6.1, -5.9, -6.0, -6.2, -5.8], [-1.1, -0.9, -1.0, -1.2, -0.8]),
        ([3e-4] * 5, [1e-3] * 5),
        ([0.011, 0.012, 0.009, 0.01, 0.008], [1e5, 1e6, 1e7, 1e8, 1e9]),
    ],
)
def test_seeds_that_are_clearly_apart_show_among_hundreds_of_metrics(old, new):
    rng = random.Random(0)

    def trial(value):
        others = {
            f"{kind}{i}": [draw()] for i in range(100) for kind, draw in (("x", rng.random), ("gamma", lambda: 0.99))
        }
        return Trial(index=0, metrics=others | {"moved": [value], "flag": [float(rng.random() < 0.5)]})

    found = [shift.metric for shift in find_shifts(list(map(trial, old)), list(map(trial, new)))]
    assert found[0] == "moved" and not any(name.startswith("gamma") for name in found)


def test_a_record_keeps_the_shifts_and_plots_only_the_clearest(tmp_path):
    means = {f"m{i}": 0 for i in range(10)}
    record = World(v1={"a": logging(**means)}, v2={"a": logging(50, **dict.fromkeys(means, 5))}).check()
    write_record(tmp_path / "v2.json", record)
    stored, case = read_record(tmp_path / "v2.json").cases["a"], record.cases["a"]
    assert (stored.shifts, stored.trials) == (case.shifts, case.trials)
    assert stored.fresh == [replace(trial, metrics={}) for trial in case.fresh]
    assert ["new_band" in shift for shift in to_json(record)["cases"]["a"]["shifts"]] == [
        i < PLOTTED for i in range(10)
    ]
