from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Partition, Steps, Updates, argument, option, with_partition
from rlrun.errors import NoAnswerError, RlrunError, UsageError

_WORKING_TREE = "working-tree"


def command(
    arguments: Annotated[
        list[str], argument("OLD [NEW] [KEY=VALUE]...", "Git refs, and overrides. NEW is the working tree by default.")
    ],
    cases: Annotated[
        list[str] | None,
        option("--case", "CASE,...", "The suite's cases to compare. Default: all but the probe cases."),
    ] = None,
    suite: Annotated[
        str | None,
        option("--suite", "NAME|FILE", "The suite that has the cases. Default: ./rlrun-suite.yaml, else quick."),
    ] = None,
    updates: Updates = None,
    steps: Steps = None,
    suspects: Annotated[bool, typer.Option(help="Search for the lines that cause a difference.")] = True,
    hang_seconds: Annotated[
        float, typer.Option(min=1, metavar="S", help="Give up on a script that takes no step for so long.")
    ] = 300,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
) -> None:
    """Say whether two commits compute the same numbers and, if not, which changed line is the cause.

    Example: rlrun diff main
    """
    from rlrun.diff.recording import Limits
    from rlrun.release.suite.load import case_names, find_suite, load_suite, select
    from rlrun.release.trials.diffs import Differ
    from rlrun.release.trials.prepare import Preparer
    from rlrun.release.trials.workspace import open_workspace
    from rlrun.report.console import show_json
    from rlrun.report.diff import diffs_as_json, show_diffs
    from rlrun.report.jobs import job_progress
    from rlrun.runs.folder import fresh_path

    overrides = [it for it in arguments if "=" in it or it.startswith("~")]
    refs = [it for it in arguments if it not in overrides]
    if len(refs) not in (1, 2):
        raise UsageError(f"Give one or two git refs, as in `rlrun diff main`, and not {len(refs)}.")
    if ranges := [it for it in refs if ".." in it]:
        raise UsageError(f"{ranges[0]} is a range. Give its two ends, as in `rlrun diff v0.3 v0.4`.")
    loaded = load_suite(find_suite(suite, config_dirs or []))
    names = [case.name for case in select(loaded, case_names(loaded, cases)) if not case.probe]
    if not names:
        raise UsageError("These are all probe cases, and diff compares training runs. Name another with --case.")
    workspace = open_workspace(loaded, with_partition(overrides, partition), config_dirs or [])
    old = workspace.freeze_named(refs[0])
    new = workspace.freeze_named(refs[1]) if refs[1:] else workspace.freeze(_WORKING_TREE, None)

    preparer, limits = Preparer(workspace, checks_configs=False), Limits.of(updates, steps)
    folder = fresh_path("diff")
    differ = Differ(preparer, folder, limits, job_progress, hang_seconds=hang_seconds)
    shared = [name for name in names if workspace.case_in(old, name) and workspace.case_in(new, name)]
    results = differ.diff(old, new, names if cases or not shared else shared, suspects)
    show_json(diffs_as_json(results, folder)) if as_json else show_diffs(results)
    if differing := [name for name, it in results.items() if it.verdict == "different"]:
        raise RlrunError(f"{new.tag} computes differently from {old.tag} in {', '.join(differing)}.")
    if unsure := [name for name, it in results.items() if it.verdict in ("unrepeatable", "inconclusive")]:
        raise NoAnswerError(f"No answer for {', '.join(unsure)}. Each reason above says why.")
