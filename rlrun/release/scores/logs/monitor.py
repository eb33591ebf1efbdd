"""The files of Stable-Baselines3's Monitor and VecMonitor: a row for each episode, with its length `l` and time `t`."""

import heapq
import math
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.release.scores.csv_table import CsvTable, read_table
from rlrun.release.scores.logs.series import ONE_SEED, NoScoreError, Series, several_matches, some_of, to_number
from rlrun.release.scores.scoring import NO_STEP, Scoring

_COLUMNS = ("r", "l", "t")
# From the JSON above the header, also where a spreadsheet has split it into cells and doubled its quotation marks.
_START = re.compile(rb't_start"+: *([\d.]+)')
_ENV_ID = re.compile(rb'env_id"+: *"*([^"}]*)')
_FLAGS = {"True": 1.0, "False": 0.0}  # in a column such as is_success
_SAME_MOMENT = 0.005  # seconds between two rows that one step wrote


@dataclass(frozen=True)
class _Episodes:
    """One file."""

    env_id: str
    start: float  # Unix time
    ends: "array[float]"  # likewise
    lengths: "array[float]"
    values: "array[float]"


def has_monitor_columns(table: CsvTable) -> bool:
    return all(map(table.has, _COLUMNS))


def is_monitor(path: Path) -> bool:
    return path.is_file() and has_monitor_columns(read_table(path, wanted=_COLUMNS, name=path.name))


def read_monitors(paths: Sequence[Path], scoring: Scoring) -> Series:
    """The episodes of one run's environments in the order of their ends. The step is the sum of their lengths."""
    # One run's files differ only by a number, unlike those of training and evaluation.
    if len({(path.parent, re.sub(r"\d+", "", path.name)) for path in paths}) > 1:
        raise several_matches(scoring, [f"{path.parent.name}/{path.name}" for path in paths])
    files = [_read(path, scoring.key) for path in paths]
    finished = min((file.ends[-1] for file in files if file.ends), default=math.inf)
    if len(files) > 1 and (len({file.env_id for file in files}) > 1 or any(it.start > finished for it in files)):
        raise NoScoreError(
            f"{some_of([path.name for path in paths])} are several runs: their env_id differs, or one started after "
            "another had ended. Narrow score.file."
        )
    if scoring.step not in (None, NO_STEP):
        raise NoScoreError("The step of several monitor files is the sum of their `l`. Leave out score.step.")
    series, total = Series(paths[0].name if len(paths) == 1 else str(scoring.file)), 0.0
    series.envs = _envs_in(files[0]) if len(files) == 1 and files[0].env_id in ("None", "null") else len(files)
    episodes = (zip(file.ends, file.lengths, file.values, strict=True) for file in files)
    for _, length, value in heapq.merge(*episodes, key=lambda episode: episode[0]):
        total += length
        series.add(None if scoring.step else total, value)
    return series


def _envs_in(file: _Episodes) -> int:
    """About how many environments share a VecMonitor's file, which names neither their number nor their id.

    They step together, so each one's first episode is at least as long as every episode that ended before it, and
    ends at the same moment as those that are equally long.
    """
    envs, firsts, total, longest, longest_end = 1, 0, 0.0, 0.0, 0.0
    for end, length in zip(file.ends, file.lengths, strict=True):
        total += length
        one_step = (file.ends[0] - file.start) / max(file.lengths[0], 1)  # seconds
        if length > longest or (length == longest and end - longest_end < min(one_step, _SAME_MOMENT)):
            firsts, longest, longest_end = firsts + 1, length, end
            if total <= firsts * length:  # otherwise so many environments cannot have taken these steps yet
                envs = firsts
    return envs


def _read(path: Path, key: str) -> _Episodes:
    table = read_table(path, wanted=_COLUMNS, name=path.name)
    start, env_id = (pattern.search(table.data, 0, 10_000) for pattern in (_START, _ENV_ID))
    episodes = _Episodes(
        env_id[1].decode(errors="replace") if env_id else "",
        to_number(start[1], f"{path.name}, line 1") if start else 0,
        *(array("d") for _ in range(3)),
    )
    columns = [table.column(name) for name in (key, "l", "t")]
    for row in table:
        if row.cells[0].startswith("#{"):
            raise table.error(row.line, f"a second run starts here. {ONE_SEED}.")
        flag = _FLAGS.get(table.text(row, columns[0]))
        value = table.number(row, columns[0]) if flag is None else flag
        length, time = table.number(row, columns[1]), table.number(row, columns[2])
        if length is None or time is None or not math.isfinite(length + time):
            raise table.error(row.line, "this row was cut off, or lacks a number for l or t.")
        episodes.values.append(math.nan if value is None else value)  # pandas writes NaN as an empty cell
        episodes.lengths.append(length)
        episodes.ends.append(episodes.start + time)
    return episodes
