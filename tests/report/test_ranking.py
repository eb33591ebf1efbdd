import csv
import io
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from rlrun.cli.app import build_app
from rlrun.errors import UsageError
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


def test_any_metric_is_plotted_and_a_setting_without_it_says_so():
    stored("algo.lr=0.1", [3, 4])
    stored("algo.lr=0.2", [1, 2])
    for seed, first in enumerate((5, 10)):
        with Path(f"sweep/algo.lr=0.1 {seed}/metrics.jsonl").open("a") as file:
            file.writelines(f'{{"frames": {frames}, "my/$loss$": 7000}}\n' for frames in (20 + first, 40))
    words = ["rank", "sweep", "--metric", "my/$loss$", "--metric", "eval/return"]
    build_app(words)(args=words, standalone_mode=False)
    own, usual = Path("sweep/rank.svg").read_text().split('id="axes_2"')
    assert ">my/$loss$<" in own and ">7000<" in own and "2. algo.lr=0.2 (not logged)" in own
    assert ">25<" not in own  # where only one seed had logged it
    assert ">evaluation return<" in usual and "not logged" not in usual
    with pytest.raises(UsageError, match="Did you mean 'eval/return'"):
        build_app(words)(args=["rank", "sweep", "--metric", "eval/retrun"], standalone_mode=False)
