"""Find the score among all that a trial run wrote and printed."""

import contextlib
import csv
import glob
import importlib.util
import itertools
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rlrun.config.flat import flatten
from rlrun.launch.jobs.state import JobStatus, open_output
from rlrun.release.scores.find import NoScoreError, Reading
from rlrun.release.scores.logs.series import words
from rlrun.release.scores.logs.text import LABELLED, NUMBER
from rlrun.release.scores.scoring import Scoring
from rlrun.release.trials.results import read_job_score

_MAX_FILES, _MAX_CHARACTERS, _MAX_TRIES = 200, 2_000_000, 40
_SCORE = r"\b(returns?|rewards?|rews?|scores?|success|ret)\b|^r$|^results$"
_NOT_SCORE = (
    r"\b(std|stdev|var|min|max|best|loss|len|length|count|num|norm|normalize|scale|scaling|clip|threshold|coef|weight"
    r"|time|target|intrinsic|curiosity|pred|predicted|error|discounted|shaping|steps|bonus|code|window)\b"
)
_STEP = r"(?i)(^|[\W_])(time)?(steps?|frames?)$"


@dataclass(frozen=True)
class _Candidate:
    name: str
    scoring: Scoring
    readings: list[Reading]  # one for each run

    @property
    def varies(self) -> bool:
        """Unlike a setting."""
        return len({value for reading in self.readings for _, value in reading.curve}) > 1

    @property
    def rank(self) -> tuple[bool, ...]:
        whole = bool(re.search(r"ep|return|total|sum|^r$|^results$", words(self.name)))  # unlike one step's reward
        stepped = self.readings[0].final_step is not None
        return self.varies, _is_evaluation(self.name), whole, stepped, self.scoring.file is not None

    def repeats(self, other: "_Candidate") -> bool:
        """Whether this is the other under a second name, perhaps rounded for printing."""
        ours, theirs = ([value for _, value in it.readings[0].curve] for it in (self, other))
        return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0.01, atol=0.006)


def _candidates(runs: Sequence[JobStatus]) -> list[_Candidate]:
    """The sources that give a score in each of the runs, the likeliest first."""
    named = [(name, ways) for name, ways in _sources(runs[0]) if _is_score(name)]
    found = []
    for name, ways in sorted(named, key=lambda source: _is_evaluation(source[0]), reverse=True)[:_MAX_TRIES]:
        for scoring in ways:
            with contextlib.suppress(NoScoreError):
                found.append(_Candidate(name, scoring, [read_job_score(scoring, run) for run in runs]))
                break
    return sorted(found, key=lambda it: it.rank, reverse=True)


def find_score(runs: Sequence[JobStatus]) -> Scoring | None:
    return next((it.scoring for it in _candidates(runs)), None)


def find_training_return(runs: Sequence[JobStatus]) -> Scoring | None:
    """The likeliest return of the training episodes, where the score is an evaluation's."""
    if not (found := _candidates(runs)) or _is_training(found[0].name):
        return None
    score = found[0]
    others = [it for it in found if it.varies and not (_is_evaluation(it.name) or it.repeats(score))]
    named = [it for it in others if _is_training(it.name)]
    return next((it.scoring for it in named or (others if _is_evaluation(score.name) else ())), None)


def why_unread(run: JobStatus) -> str:
    """What is wrong with the first value that is named like a score, such as that it is NaN."""
    for _, ways in itertools.islice((source for source in _sources(run) if _is_score(source[0])), 1):
        try:
            read_job_score(ways[-1], run)
        except NoScoreError as error:
            return str(error)
    return ""


def values_seen(run: JobStatus) -> list[str]:
    """The names of all values that a run reported, for a user who has to pick the score."""
    return list(dict.fromkeys(name for name, _ in _sources(run)))


def _is_score(name: str) -> bool:
    plain = words(re.sub(r"\(.*\)", "", name))
    return bool(re.search(_SCORE, plain)) and not re.search(_NOT_SCORE, plain)


def _is_evaluation(name: str) -> bool:
    return bool(re.search(r"\b(eval|test|valid)|^results$", words(name)))


def _is_training(name: str) -> bool:
    return not _is_evaluation(name) and bool(re.search(r"\b(train|rollout|collect|ep rew)", words(name)))


def _sources(run: JobStatus) -> Iterator[tuple[str, list[Scoring]]]:
    """Each named value, with the ways of reading it that may do for any seed, the simplest first."""
    for folder in (run.out, run.view):
        files = sorted(path for path in folder.rglob("*") if path.is_file() and ".hydra" not in path.parts)
        texts = [path for path in files if path.suffix in (".log", ".txt")]
        for path in [path for path in files if path.suffix in _KEYS or "tfevents" in path.name][:_MAX_FILES]:
            globs = _globs(path.relative_to(folder))
            yield from ((key, [Scoring(file=file, key=key) for file in globs]) for key in _keys(path))
        for path in texts[:_MAX_FILES]:
            with path.open(errors="replace") as text:
                for name, patterns in _printed(text.read(_MAX_CHARACTERS)):
                    globs = _globs(path.relative_to(folder))
                    yield name, [Scoring(file=file, pattern=pattern) for pattern in patterns for file in globs]
    with open_output(run) as output:
        for name, patterns in _printed(output.read(_MAX_CHARACTERS)):
            yield name, [Scoring(file=None, pattern=pattern) for pattern in patterns]


def _globs(path: Path) -> list[str]:
    """Names hold seeds, times and hosts, so their digits become wildcards."""
    name = "events.out.tfevents.*" if "tfevents" in path.name else re.sub(r"\d.*\d|\d", "*", glob.escape(path.name))
    folders = [glob.escape(part) for part in reversed(path.parts[:-1]) if not re.search(r"\d", part)]
    within = [f"**/{folder}/{between}{name}" for folder in folders for between in ("", "**/")]
    exact = [] if re.search(r"\d", str(path)) else [glob.escape(str(path))]
    return [f"**/{name}", *within, *exact, f"**/*{path.suffix}"]


def _csv_keys(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = next((line for line in file if not line.startswith("#")), "")
    header = [name.strip() for name in next(csv.reader([line], delimiter=max(",;\t", key=line.count)))]
    if path.suffix == ".txt" and "\t" not in line:  # Spinning Up's table has that suffix, and so has any prose
        return []
    return [path.stem] if all(re.fullmatch(NUMBER, name) for name in header) else header  # one series a file


def _json_keys(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(_MAX_CHARACTERS)
    try:
        whole = json.loads(text)
        rows = whole if isinstance(whole, list) else [whole]
    except ValueError:
        rows = [json.loads(line) for line in text.rpartition("\n")[0].splitlines() if line.strip()]
    return [key for row in rows if isinstance(row, dict) for key in (*row, *flatten(row, separator="/"))]


def _npz_keys(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as arrays:
        return [name.removesuffix(".npy") for name in arrays.namelist()]


def _event_keys(path: Path) -> list[str]:
    if not importlib.util.find_spec("tensorboard"):
        return []
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    return [value.tag for event in LegacyEventFileLoader(str(path)).Load() for value in event.summary.value]


_KEYS = {".npz": _npz_keys} | dict.fromkeys((".json", ".jsonl", ".ndjson"), _json_keys)
_KEYS |= dict.fromkeys((".csv", ".tsv", ".txt"), _csv_keys)


def _keys(path: Path) -> list[str]:
    try:
        return list(dict.fromkeys(_KEYS.get(path.suffix, _event_keys)(path)))
    except (OSError, ValueError, RecursionError, csv.Error, zipfile.BadZipFile):
        return []


def _printed(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each label that a number follows, with patterns for it: with the step on its line, and without."""
    lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text).splitlines()
    # One line of each shape is enough.
    shapes = {re.sub(r"\d+", "0", line): line for line in lines if len(line) < 1000}
    rows = [list(LABELLED.finditer(line)) for line in itertools.islice(shapes.values(), 2000)]
    labels = {found[1] for row in rows for found in row}
    cut = {found[1] for row in rows for found in row if found[4]}  # 1,234 would be read as 1

    def lead(found: re.Match[str]) -> str:
        longer = [label.removesuffix(found[1]) for label in sorted(labels) if label.endswith(found[1])]
        guard = "".join(f"(?<!{_escaped(start)})" for start in longer if start[-1:] in (" ", "/", "-"))
        between = r"\s*".join(map(_escaped, found[2].split()))
        return rf"{guard}\b{_escaped(found[1])}" + (rf"\s*{between}\s*" if between else " +")

    seen = set(cut)
    for row in rows:
        step = next((found for found in row if re.search(_STEP, found[1]) and found[1] not in cut), None)
        for found in (found for found in row if found[1] not in seen):
            seen.add(found[1])
            parts = {found.start(): f"{lead(found)}(?P<score>{NUMBER})"}
            if step and step is not found:
                parts[step.start()] = rf"{lead(step)}(?P<step>\d+)"
            yield found[1], [".*?".join(parts[at] for at in sorted(parts)), parts[found.start()]]


def _escaped(text: str) -> str:
    return re.escape(text).replace(r"\ ", " ")
