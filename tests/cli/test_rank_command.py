import csv
import io
import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from scipy import stats

from rlrun.config.compose import load_config
from rlrun.report import ranking
from rlrun.runs.folder import Manifest, Result, RunFolder
from rlrun.tuning.ranking import Setting, rank, read_run_score
from tests.support.program import rlrun


def stored(overrides, scores):
    """A score of None is a failed run, and "..." an unfinished one."""
    for seed, score in enumerate(scores):
        config = load_config([*overrides.split(), f"seed={seed}"]).to_dict()
        (folder := RunFolder(Path("sweep") / f"{overrides} {seed}")).path.mkdir(parents=True)
        folder.write_manifest(Manifest(id="a", release="dev", commit=None, dirty=False, case="a", config=config))
        rows = [{"frames": 10 * n, "updates": n, "eval/return": float(n + seed)} for n in (1, 2)]
        folder.metrics_file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        if score is not ...:
            folder.write_result(Result(status="failed" if score is None else "finished", score=score))


def ranked():
    return [
        (it.name, it.rank, len(it.scores)) for it in rank([read_run_score(path) for path in Path("sweep").iterdir()])
    ]


def test_settings_are_ranked_with_intervals_curves_and_a_csv_file():
    best = [100, 110, 90, 105, 95]
    stored("algo.lr=0.1 algo.epochs=1", [10, 12, 9, 11, 8])
    stored("algo.lr=0.1 algo.epochs=2", best)
    stored("algo.lr=0.2 algo.epochs=1", [99, 80, 115, 90, ...])
    stored("algo.lr=0.2 algo.epochs=2", [500, None, None, None, None])
    said = rlrun("rank", "sweep", env={"COLUMNS": "40", "FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout
    rows = list(csv.DictReader(Path("sweep/rank.csv").read_text().splitlines()))
    assert [(row["algo.lr"], row["algo.epochs"], row["against_first"], row["failed"]) for row in rows] == [
        ("0.1", "2", "best", "0"),
        ("0.2", "1", "unclear", "0"),
        ("0.1", "1", "worse", "0"),
        ("0.2", "2", "", "4"),
    ]
    assert [float(rows[0][end]) for end in ("low", "high")] == pytest.approx(
        stats.t.interval(0.95, 4, 100, stats.sem(best))
    )
    assert "unclear" in said and "1. algo.lr=0.1 algo.epochs=2" in Path("sweep/rank.svg").read_text()


def test_an_algorithm_goes_by_its_name_and_environments_are_ranked_apart():
    for overrides, score in (("algo=ppo", 1), ("algo=dqn", 2), ("algo=ppo env=acrobot", -5)):
        stored(overrides, [score])
    assert sorted(ranked()) == [("algo=dqn", 1, 1), ("algo=ppo", 1, 1), ("algo=ppo", 2, 1)]


def test_a_key_that_the_machine_settles_counts_only_if_it_was_swept():
    stored("threads=1", [1, 2])
    stored("threads=2", [3, 4])
    assert ranked() == [("threads=2", 1, 2), ("threads=1", 2, 2)]
    for name in ("threads=1 0", "threads=2 1"):
        Path("sweep", name).rename(name)
    assert ranked() == [("all runs", 1, 2)]


def test_with_no_score_there_is_no_answer():
    stored("algo=ppo", [...])
    assert "has a score yet" in rlrun("rank", "sweep", expect=3).stderr


def test_keys_that_vary_together_are_both_named():
    stored("algo.lr=0.1 algo.hidden=[8]", [1])
    stored("algo.lr=0.2 algo.hidden=[9]", [2])
    assert [name for name, *_ in ranked()] == ["algo.lr=0.2 algo.hidden=[9]", "algo.lr=0.1 algo.hidden=[8]"]


def test_a_band_stays_within_what_the_seeds_scored(monkeypatch):
    stored("algo=ppo", [1, 2])  # their curves run from 1 to 2, and from 2 to 3
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *args, **kwargs: (drawn.append(self), save(self, *args, **kwargs))
    )
    ranking.plot_curves(rank([read_run_score(path) for path in Path("sweep").iterdir()]), Path("rank.svg"))
    [band] = drawn[0].axes[0].collections
    assert {tuple(point) for point in band.get_paths()[0].vertices} == {(10, 1), (10, 2), (20, 2), (20, 3)}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", "\n=1", " =1", "\u00a0+1", "\uff1d1"])
def test_no_cell_of_the_csv_file_is_a_formula(text):
    written = ranking.as_csv([Setting(env=text, values={text: text, "note": "a\r=1", "low_bound": -1})])
    [row] = csv.DictReader(io.StringIO(written, newline=""))
    assert row["env"] == row[f"'{text}"] == f"'{text}" and row["setting"].startswith("'")
    assert (row["note"], row["low_bound"]) == ("a\r=1", "-1")


def test_a_long_runs_curve_is_thinned_between_its_ends():
    stored("algo=ppo", [1])
    [path] = Path("sweep").iterdir()
    RunFolder(path).metrics_file.write_text("".join(f'{{"frames": {n}, "eval/return": {n}}}\n' for n in range(5003)))
    assert read_run_score(path).curve == [(n, n) for n in (*range(0, 5003, 4), 5002)]
