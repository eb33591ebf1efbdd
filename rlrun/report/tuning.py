"""A search's outcome as text, JSON and CSV."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlrun.launch.jobs.job import split_overrides
from rlrun.report.console import stdout
from rlrun.report.formatting import Column, counted, format_return, printable
from rlrun.report.layout import Page
from rlrun.runs.redaction import redact
from rlrun.runs.spreadsheet import csv_row
from rlrun.tuning.importance import importances, trials_needed
from rlrun.tuning.opening import Search
from rlrun.tuning.rescoring import Rescored
from rlrun.tuning.standings import merit
from rlrun.tuning.study import Trial

FORMAT = 1
IMPORTANCE = "Importance is the share of the variance in the trials' ranks that a setting alone explains."
UNCLEAR = "`unclear` means that these trials cannot tell its effect from chance, not that it has none."
_TRIALS_SHOWN = 5


def trial_line(search: Search, trial: Trial, count: int) -> str:
    settings = " ".join(f"{key}={text}" for key, text in search.space.settings(trial.point).items())
    if trial.state == "finished":
        outcome = f"scored {format_return(trial.score)}"
    elif trial.state == "pruned":
        step, value = trial.curve[-1]
        outcome = f"was pruned at {trial.unit} {step:,.0f}, with {format_return(value)}"
    else:
        outcome = f"failed ({trial.cause})"
    return printable(f"Trial {trial.number} of {max(count, len(search.study.trials))} {outcome}: {settings}")


def count_line(search: Search) -> str:
    study = search.study
    counts = {state: len(study.having(state)) for state in ("finished", "pruned", "failed")}
    parts = [f"{count:,} {state}" for state, count in counts.items() if count]
    parts += [f"{len(running):,} unfinished"] if (running := study.having("running")) else []
    return (
        f"{counted(len(study.trials), 'trial')} of {counted(study.seeds, 'seed')}: {', '.join(parts) or 'none begun'}"
    )


def no_importance(search: Search) -> str:
    """Why there is no estimate."""
    needed, ended = trials_needed(search.space), len(search.study.having("finished", "pruned", "failed"))
    if ended < needed:
        return f"The importance of these settings takes at least {needed} trials to estimate, and {ended} have ended."
    return "All trials did alike, so no setting's importance can be estimated."


def train_command(search: Search) -> str:
    return shlex.join(["rlrun", "train", "--config-dir", str(search.folder.config_dir), "tuned=best"])


def _overrides(search: Search, trial: Trial) -> list[str]:
    """All that `rlrun train` needs to repeat the trial, on any seed and in any place."""
    _, own = split_overrides(search.space.overrides(trial.point))
    return redact([override for override in own if not re.match(r"\+*(run_dir|seed)=", override)])


def _trial_row(search: Search, trial: Trial) -> dict[str, Any]:
    step, value = trial.curve[-1] if trial.state == "pruned" else (None, None)
    return {
        "trial": trial.number,
        "state": trial.state,
        "settings": search.space.settings(trial.point),
        "score": trial.score if trial.state == "finished" else None,
        "scores": trial.scores,
        "pruned_at": None if step is None else int(step),
        "pruned_with": value,
        "cause": trial.cause,
    }


def as_json(search: Search, best: Rescored | None, files: Mapping[str, Path]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "folder": str(search.folder.path),
        "best": best and _best_json(search, best),
        "seeds": list(search.study.search_seeds),
        "trials": [_trial_row(search, trial) for trial in search.study.trials],
        "importance": [vars(each) for each in importances(search.space, search.study.trials)],
        "files": {name: str(path) for name, path in files.items()},
    }


def _best_json(search: Search, best: Rescored) -> dict[str, Any]:
    return {
        "trial": best.trial.number,
        "overrides": _overrides(search, best.trial),
        "settings": search.space.settings(best.trial.point),
        "score": best.score,
        "interval": best.interval,
        "seeds": best.seeds,
        "scores": best.scores,
        "search_score": best.trial.score,
        "command": train_command(search),
    }


def as_csv(search: Search) -> str:
    """A row for each trial, with a column for each key that was searched."""
    keys, rest = (
        [each.key for each in search.space.dimensions],
        ["score", "scores", "pruned_at", "pruned_with", "cause"],
    )
    lines = [csv_row(["trial", "state", *keys, *rest])]
    for trial in search.study.trials:
        row = _trial_row(search, trial)
        row["scores"] = str(trial.scores or "")
        values = [_cell(row["settings"][key]) for key in keys]
        lines.append(csv_row([trial.number, trial.state, *values, *(row[name] for name in rest)]))
    return "\n".join(lines) + "\n"


def _cell(text: str) -> float | str:
    """As text, a negative number would be taken for a formula and get an apostrophe."""
    return float(text) if re.fullmatch(r"-\d+(\.\d+)?(e[-+]?\d+)?", text) else text


def show_search(search: Search, best: Rescored | None, files: Mapping[str, Path]) -> None:
    page = Page(stdout)
    page.say(count_line(search), "bold")
    if finished := sorted(search.study.having("finished"), key=merit, reverse=True)[:_TRIALS_SHOWN]:
        settings = [search.space.settings(trial.point) for trial in finished]
        columns = [
            Column("Trial", "name", [str(trial.number) for trial in finished]),
            Column("Search score", "figure", [format_return(trial.score) for trial in finished]),
            *(Column(key, "figure", [each[key] for each in settings]) for key in settings[0]),
        ]
        page.table(columns, lambda title: False)
        _show_importance(page, search)
    if best:
        _show_best(page, search, best)
    stdout.print()
    for name, path in files.items():
        stdout.print(page.text(f"{name:<12}{path}"))
    if best:
        stdout.print(page.text(f"\nTo train with the best settings:\n  {train_command(search)}"))


def _show_importance(page: Page, search: Search) -> None:
    if found := importances(search.space, search.study.trials):
        columns = [
            Column("Setting", "name", [each.key for each in found]),
            Column("Importance", "figure", [f"{each.share:.0%}" for each in found]),
            Column("Effect", "name", ["clear" if each.clear else "unclear" for each in found]),
        ]
        page.table(columns, lambda title: False)
    stdout.print()
    page.say(f"{IMPORTANCE} {UNCLEAR}" if found else no_importance(search), "dim")


def _show_best(page: Page, search: Search, best: Rescored) -> None:
    settings = shlex.join(f"{key}={text}" for key, text in search.space.settings(best.trial.point).items())
    stdout.print()
    page.say(f"Best: trial {best.trial.number}, {settings}", "bold")
    seeds = counted(len(best.seeds), "fresh seed")
    if best.score is None:
        page.say(f"No score: {len(best.causes)} of {seeds} failed.", "bold red")
    else:
        low, high = best.interval or (0, 0)
        spread = f" (95% interval {format_return(low)} to {format_return(high)})" if low < high else ""
        alike = ", the same on each" if best.interval and low == high else ""
        page.say(f"Score: {format_return(best.score)} on {seeds}{spread}{alike}", "bold")
    own = format_return(best.trial.score)
    page.say(f"It scored {own} in the search. A winner's own score is biased upwards, so do not quote that.", "dim")
