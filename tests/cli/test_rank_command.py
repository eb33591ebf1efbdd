import csv
from pathlib import Path

import pytest
from scipy import stats

from tests.support.program import rlrun
from tests.support.sweeps import stored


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


def test_with_no_score_there_is_no_answer():
    stored("algo=ppo", [...])
    assert "has a score yet" in rlrun("rank", "sweep", expect=3).stderr
