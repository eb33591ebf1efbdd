import csv
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlrun.config.logger import LoggerSettings
from rlrun.errors import UsageError
from rlrun.runs.loggers import check_logger
from rlrun.runs.metrics import read_rows
from tests.support.scripted_run import Attempt, made_up_rows, new_run


def csv_rows(path):
    with (path / "metrics.csv").open(newline="") as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]


def scalars(path):
    events = EventAccumulator(str(path / "tensorboard"), purge_orphaned_data=False).Reload()
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def killed_three_times(folder):
    for checkpoint, rows in [(0, 7), (3, 12), (10, 11)]:
        Attempt(folder, checkpoint).train(rows)
    Attempt(folder, checkpoint=10).train(20).finish()
    return folder.path


def test_the_csv_of_a_killed_run_has_every_row_once(tmp_path):
    assert csv_rows(killed_three_times(new_run(tmp_path / "run", "csv"))) == made_up_rows(20)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_events_of_a_killed_run_have_every_value_once(tmp_path):
    assert scalars(killed_three_times(new_run(tmp_path / "run", "tensorboard"))) == {
        name: [(row["frames"], row[name]) for row in made_up_rows(20) if name in row]
        for name in ("updates", "train/return", "eval/return")
    }


def test_a_row_can_be_read_as_soon_as_it_is_logged(tmp_path):
    attempts = [Attempt(new_run(tmp_path / name, name)).train(2) for name in ("csv", "tensorboard")]
    assert csv_rows(tmp_path / "csv") == made_up_rows(2)
    assert scalars(tmp_path / "tensorboard")["updates"] == [(100, 0), (200, 1)]
    for attempt in attempts:
        attempt.interrupt()


def test_a_budget_in_updates_is_the_x_axis(tmp_path):
    Attempt(new_run(tmp_path / "run", "tensorboard", {"train": {"updates": 2}})).train(2).finish()
    assert scalars(tmp_path / "run")["train/return"] == [(0, 0.0), (1, 0.25)]


def test_a_metric_name_stays_text_in_a_spreadsheet(tmp_path):
    folder = new_run(tmp_path / "run", "csv")
    folder.metrics_file.write_text('{"frames": 1, "updates": 0, "=1+1,\\"": -2}\n')
    Attempt(folder, checkpoint=1).interrupt()
    assert csv_rows(folder.path) == [{"frames": 1, "updates": 0, "'=1+1,\"": -2}]


def test_a_logger_that_breaks_warns_once_and_the_run_goes_on(tmp_path, warnings):
    attempt = Attempt(new_run(tmp_path / "run", "csv")).train(2)
    (tmp_path / "run/metrics.csv").unlink()
    (tmp_path / "run/metrics.csv").mkdir()
    attempt.train(8).finish()
    assert ["csv logger stopped" in warning for warning in warnings()] == [True]
    assert read_rows(attempt.folder.metrics_file) == made_up_rows(8)


def test_a_missing_extra_gives_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    check_logger(LoggerSettings(name="csv"))
    with pytest.raises(UsageError, match=r"pip install .*\[tensorboard\]"):
        check_logger(LoggerSettings(name="tensorboard"))
