"""`rlrun tune` once its search is open: run the trials, score the best again, and report."""

import contextlib
import logging
import shlex
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import NoAnswerError, RlrunError
from rlrun.launch.local.submit import Interrupted
from rlrun.launch.monitor.status import Progress
from rlrun.report import tuning as report
from rlrun.report.console import show_json
from rlrun.report.formatting import counted, printable
from rlrun.report.jobs import job_progress
from rlrun.report.tuning_plots import plot_importance, plot_progress
from rlrun.runs.files import write_output
from rlrun.tuning.best_config import write_best_config
from rlrun.tuning.opening import Search
from rlrun.tuning.pruning import MIN_PEERS
from rlrun.tuning.rescoring import Rescored, rescore
from rlrun.tuning.search import run_trials
from rlrun.tuning.standings import best_trial
from rlrun.tuning.study import Trial

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = 120


@dataclass(frozen=True, kw_only=True)
class Options:
    trials: int
    final_seeds: int
    parallel: int
    prune: bool
    plots: str  # their format
    as_json: bool


def tune(search: Search, options: Options) -> None:
    _introduce(search, options)
    try:
        with job_progress() as progress:
            best = _find_best(search, options, progress)
    except (NoAnswerError, KeyboardInterrupt) as stop:
        with contextlib.suppress(OSError):  # the terminal may have gone, which is what interrupted it
            _report(search, None, options)
        cause = "Interrupted." if isinstance(stop, Interrupted | KeyboardInterrupt) else str(stop)
        raise NoAnswerError(f"{cause} {_how_to_go_on(search)}") from None
    if best:
        write_best_config(search, best.trial)
        for warning in best.warnings:
            log.warning("%s", warning)
    _report(search, best, options)
    if best is None:
        raise RlrunError(_all_failed(search))
    if best.causes:
        raise RlrunError(
            f"The best settings failed on {len(best.causes)} of {counted(len(best.seeds), 'fresh seed')}, so they "
            f"have no score. The runs are in {search.folder.final(best.trial.number)}.\n{printable(best.causes[0])}"
        )


def _introduce(search: Search, options: Options) -> None:
    if search.study.trials:
        log.info("Going on with the search in %s. So far, %s.", search.folder.path, report.count_line(search))
    else:
        log.info("Searching in %s", search.folder.path)
    if options.prune and not search.can_prune and options.trials > MIN_PEERS:
        log.info("No trial can be pruned, since that takes two evaluations before the last. Lower eval.every.")


def _find_best(search: Search, options: Options, progress: Progress) -> Rescored | None:
    plotted = time.monotonic()

    def on_end(trial: Trial) -> None:
        nonlocal plotted
        log.info("%s", report.trial_line(search, trial, options.trials))
        if time.monotonic() - plotted > _SECONDS_BETWEEN_PLOTS:
            _write_files(search, None, options)
            plotted = time.monotonic()

    run_trials(search, options.trials, options.parallel, options.prune and search.can_prune, on_end, progress)
    if len(search.study.trials) < options.trials:
        log.info("These ranges hold only %d different settings, and each has been tried.", len(search.study.trials))
    if (trial := best_trial(search.study.trials)) is None:
        return None
    log.info("Scoring the best, trial %d, on %s.", trial.number, counted(options.final_seeds, "fresh seed"))
    return rescore(search, trial, options.final_seeds, progress)


def _write_files(search: Search, best: Rescored | None, options: Options) -> dict[str, Path]:
    folder = search.folder
    progress, importance = (folder.path / f"{name}.{options.plots}" for name in ("progress", "importance"))
    write_output(folder.table_file, report.as_csv(search))
    plot_progress(search, best, progress)
    plot_importance(search, importance)
    files = {"trials": folder.table_file, "progress": progress, "importance": importance}
    return files | ({"config": folder.best_file} if best else {})


def _report(search: Search, best: Rescored | None, options: Options) -> None:
    files = _write_files(search, best, options)
    show_json(report.as_json(search, best, files)) if options.as_json else report.show_search(search, best, files)


def _how_to_go_on(search: Search) -> str:
    place = str(search.folder.path)
    advice = f"To go on, repeat the command with {shlex.quote(f'run_dir={place}')}"
    tried = search.study.having("running", "finished")
    if tried and search.maker.config(tried[0].point).launcher.name == "slurm":
        advice += f"\nJobs that are on Slurm carry on meanwhile. To end them: rlrun cancel {shlex.quote(place)}"
    return advice


def _all_failed(search: Search) -> str:
    trials = search.study.trials
    cause = Counter(trial.cause for trial in trials).most_common(1)[0][0]
    number = next(trial.number for trial in trials if trial.cause == cause)
    seed = cause.partition(":")[0]
    run = search.folder.trial(number) / seed
    logs = f"\nFor its output: rlrun logs {shlex.quote(str(run))}" if seed.startswith("seed=") else ""
    return printable(f"Every trial failed, so there are no best settings. Trial {number}: {cause}{logs}")
