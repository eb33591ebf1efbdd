"""Group a sweep's runs by their settings, and rank the groups by mean score."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun import stats
from rlrun.config.flat import flatten
from rlrun.errors import UsageError, unknown
from rlrun.release.record.model import Curve
from rlrun.runs import metrics
from rlrun.runs.continuity import FREE_KEYS, FREE_SETTINGS, SETTLED_KEYS
from rlrun.runs.folder import RunFolder
from rlrun.tuning.curves import thinned

ALPHA = 0.05  # the chance of calling any setting worse when all are alike
_CURVE_POINTS = 2000  # of each run, far more than a plot shows
_NAMES = ("algo.name", "env.name")
_LAST = ("dataset.hash", "commit")  # named only where nothing else tells runs apart
_NEVER_NAMED = ("run_dir", "case", "logger", "launcher", "video", "checkpoint")


@dataclass(frozen=True, kw_only=True)
class RunScore:
    folder: Path
    settings: dict[str, Any]  # flat
    seed: int
    status: str  # finished, failed or unfinished
    score: float | None
    curves: dict[str, Curve]  # by metric; empty for one that the run did not log


@dataclass(kw_only=True)
class Setting:
    env: str
    values: dict[str, Any]  # those that set it apart
    runs: list[RunScore] = field(default_factory=list)
    rank: int | None = None  # within its environment; None without a score
    worse: bool | None = None  # than the first, beyond chance; None where that cannot be tested

    @property
    def name(self) -> str:
        texts = (
            value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            for value in self.values.values()
        )
        return " ".join(f"{key}={text}" for key, text in zip(self.values, texts, strict=True)) or "all runs"

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    def count(self, status: str) -> int:
        return sum(run.status == status for run in self.runs)


def read_run_score(path: Path, names: Sequence[str] = (metrics.EVAL_RETURN,)) -> RunScore:
    """With the curves of the metrics that `names` lists."""
    folder = RunFolder(path)
    manifest, result = folder.manifest(), folder.result()
    try:
        curves = {name: _read_curve(folder.metrics_file, name) for name in names}
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{folder.metrics_file} is damaged.") from None
    config = {key: value for key, value in manifest.config.items() if key not in _NEVER_NAMED}
    return RunScore(
        folder=path,
        settings=flatten(config) | {"commit": manifest.commit and manifest.commit[:7]},
        seed=manifest.config["seed"],
        status=result.status if result else "unfinished",
        score=result.score if result else None,
        curves=curves,
    )


def _read_curve(file: Path, name: str) -> Curve:
    if name == metrics.EVAL_RETURN:
        return metrics.evaluations(file, _CURVE_POINTS)
    points = [(metrics.position(row), float(row[name])) for row in metrics.iter_rows(file) if name in row]
    return thinned(points, _CURVE_POINTS)


def require_logged(runs: Sequence[RunScore]) -> None:
    """Refuse a metric that no run with a score has logged, since its plot would be empty."""
    scored = [run for run in runs if run.score is not None]
    for name in scored[0].curves:
        if not any(run.curves[name] for run in scored):
            files = (RunFolder(run.folder).metrics_file for run in scored)
            raise unknown("metric", name, {key for file in files for row in metrics.iter_rows(file) for key in row})


def _swept_keys(runs: Sequence[RunScore]) -> list[str]:
    """The keys that vary for one algorithm and environment. Another algorithm differs in many, and goes by its name."""

    def distinct(keys: Sequence[str]) -> int:
        return len({repr([run.settings.get(key) for key in ("env.id", *keys)]) for run in runs})

    every = dict.fromkeys(key for run in runs for key in run.settings)
    incidental = [key for key in every if key in (*SETTLED_KEYS, *FREE_KEYS, *FREE_SETTINGS) and key != "dataset.id"]
    chosen = [key for key in _NAMES if distinct([key]) > distinct([])]
    own = [key for key in every if key not in (*incidental, *_LAST, "seed")]
    chosen += [key for key in own if distinct([*_NAMES, key]) > distinct(_NAMES)]
    for key in (*_LAST, *incidental):
        # Nodes may settle `threads` differently. Such a key was swept only if it tells runs of one seed apart.
        beside = [*chosen, "seed"] if key in incidental else chosen
        if distinct([*beside, key]) > distinct(beside):
            chosen = [*chosen, key]
    return chosen


def rank(runs: Sequence[RunScore]) -> list[Setting]:
    """By environment, best first. A setting with a failed run comes after those without: its mean leaves that out."""
    keys, groups = _swept_keys(runs), defaultdict[str, dict[str, Setting]](dict)
    for run in runs:
        values = {key.removesuffix(".name"): run.settings[key] for key in keys if key in run.settings}
        env = run.settings["env.id"]
        seeds = groups[env].setdefault(repr(values), Setting(env=env, values=values)).runs
        earlier = next((other for other in seeds if other.seed == run.seed), None)  # one sample, however often it ran
        if earlier is None:
            seeds.append(run)
        elif run.score is not None:
            seeds[seeds.index(earlier)] = run
    return [setting for group in groups.values() for setting in _ranked(group)]


def _ranked(group: Mapping[str, Setting]) -> list[Setting]:
    scored = [setting for setting in group.values() if setting.scores]
    scored.sort(key=lambda setting: (setting.count("failed") > 0, -stats.mean(setting.scores)))
    for place, setting in enumerate(scored, 1):
        setting.rank = place
        if place > 1 and min(len(setting.scores), len(scored[0].scores)) > 1:
            # The first was picked for being highest, so the test is corrected for every ordered pair.
            p, _ = stats.welch(scored[0].scores, setting.scores)
            setting.worse = p <= ALPHA / (len(scored) * (len(scored) - 1))
    return [*scored, *(setting for setting in group.values() if not setting.scores)]
