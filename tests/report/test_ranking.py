import csv
import io
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from rlrun.report import ranking
from rlrun.tuning.ranking import Setting, rank, read_run_score
from tests.support.sweeps import stored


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
