from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, Partition, Steps, Updates, with_partition
from rlrun.errors import NoAnswerError, UsageError
from rlrun.report.console import show_json


class Measure(StrEnum):
    score = "score"
    time = "time"
    computation = "computation"


def command(
    good: Annotated[str, typer.Option(metavar="REF", help="A commit without the regression.", show_default=False)],
    bad: Annotated[str, typer.Option(metavar="REF", help="A commit with the regression.", show_default=False)],
    case: Annotated[
        str, typer.Option("--case", metavar="CASE", help="The suite's case that regressed.", show_default=False)
    ],
    overrides: Overrides = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="The suite that has the case.")] = None,
    measure: Annotated[Measure | None, typer.Option(help="What changed. Default: the score, else the time.")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Seeds to start with for --good and --bad.")
    ] = None,
    updates: Updates = None,
    steps: Steps = None,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
) -> None:
    """Find the commit behind a regression in score or time, or behind a failing probe. Run it again to resume.

    If the good commit is the later one, this finds the commit that fixed it. With --measure computation it finds the
    first commit that computes differently, as `rlrun diff` sees it.

    Example: rlrun bisect --good v0.3 --bad v0.4 --case ppo_cartpole
    """
    from rlrun.diff.recording import Limits
    from rlrun.digest import json_digest
    from rlrun.git import repository_root
    from rlrun.release.bisect.classify import TrialCache
    from rlrun.release.bisect.search import bisect, bisect_computation, bisect_probes, find_span, revision_at
    from rlrun.release.suite.load import find_suite, load_suite, select
    from rlrun.release.trials.diffs import Differ
    from rlrun.release.trials.prepare import Preparer
    from rlrun.release.trials.runner import JobRunner
    from rlrun.release.trials.workspace import open_workspace
    from rlrun.report.bisection import bisection_json, show_bisection
    from rlrun.report.jobs import job_progress
    from rlrun.runs.folder import fresh_path, runs_home

    repository = repository_root(Path.cwd())
    if repository is None:
        raise UsageError("rlrun bisect searches the git repository that it runs in, and this folder is in none.")
    span = find_span(repository, good, bad)
    overrides, config_dirs = with_partition(overrides, partition), config_dirs or []
    workspace = open_workspace(load_suite(find_suite(suite, config_dirs)), overrides, config_dirs)
    chosen = select(workspace.suite, [case], seeds)[0]
    if chosen.probe and measure:
        raise UsageError(f"--measure {measure.value}: {case!r} is a probe case, which has neither a score nor a time.")
    if (updates or steps) and measure != Measure.computation:
        raise UsageError("--updates and --steps say how far `--measure computation` looks, and need that option.")
    # All bisections share their finished runs, and use those of release checks too.
    folder = runs_home() / "bisections" / f"bisect-{json_digest('bisect', 6)}"
    preparer = Preparer(workspace, checks_configs=measure != Measure.computation)
    runner = JobRunner(preparer, folder, job_progress, borrow=runs_home() / "checks")
    prepared = runner.preparer.prepare(revision_at(span.good), [case])[case]  # also measures a random policy's score
    if isinstance(prepared, UsageError):
        raise UsageError(f"The good commit, {span.good[:7]}, cannot run {case!r}. {prepared}")
    if probe := chosen.probe:
        result = bisect_probes(span, case, lambda at, only: runner.probe(at, [case], only)[case], probe.known_failures)
    elif measure == Measure.computation:
        differ = Differ(preparer, fresh_path("diff"), Limits.of(updates, steps), job_progress)
        result = bisect_computation(span, case, differ)
    else:
        cache = TrialCache(runner, case, prepared.criteria, chosen.seeds, chosen.more_scores)
        result = bisect(
            span, cache, chosen.seeds, ("time" if measure == Measure.time else "score") if measure else None
        )
    if as_json:
        show_json(bisection_json(result))
    else:
        show_bisection(result)
    if result.outcome == "ambiguous":
        raise typer.Exit(NoAnswerError.exit_code)
