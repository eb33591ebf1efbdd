"""What `rlrun release-check` prints when it ends without a verdict: a dry run, a shard, or a detached check."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from rlrun.launch.jobs.state import JobStatus
from rlrun.release.check.plan import Plan
from rlrun.release.record.json_format import to_json
from rlrun.release.record.model import Record, Revision
from rlrun.release.suite.cases import CaseSpec
from rlrun.report.console import show_json, stdout
from rlrun.report.formatting import counted

FORMAT = 1  # of what --json prints in place of a record


def show_dry_run(plan: Plan, jobs: str, as_json: bool) -> None:
    """`jobs` describes what would be asked of this machine or of Slurm."""
    tag, commit = plan.revision.tag, plan.revision.commit
    if as_json:
        baseline = plan.baseline and plan.baseline.tag
        cases = {
            it.name: {"seeds": it.seeds} | ({"probes": it.probe.options.names} if it.probe else {}) for it in plan.cases
        }
        shown = {"format": FORMAT, "tag": tag, "commit": commit, "baseline": baseline, "cases": cases, "jobs": jobs}
        show_json(shown | {"at_most": plan.worst_case._asdict(), "budget": plan.budget})
        return
    source = (f"commit {commit[:7]}" if commit else "this folder") + " with uncommitted changes" * plan.revision.dirty
    stdout.print(f"Would check {tag} ({source}): {counted(len(plan.cases), 'case')}, {plan.work}.")
    for role, older in (("Baseline", plan.baseline), ("Reference", plan.reference)):
        if older:
            unrecorded = "which is run first" if plan.scored else "which probes do not need"
            state = unrecorded if isinstance(older, Revision) else "recorded"
            stdout.print(f"{role}: {older.tag}, {state}.")
    for line in (*plan.notes, *(f"  {case.name}: {_work(case)}" for case in plan.cases), jobs):
        stdout.print(line)
    for line in _extra_runs(plan):
        stdout.print(line)
    if any(case.probe for case in plan.cases):
        stdout.print("Of the probes, only `learns` is counted above. The others run once it has passed.")


def _extra_runs(plan: Plan) -> Iterator[str]:
    fresh, fresh_rounds, timed, timed_rounds = plan.worst_case
    if fresh:
        yield (
            "Cases that look worse or are inconclusive get fresh seeds until they are settled: "
            f"at most {counted(fresh, 'more run')}, in {counted(fresh_rounds, 'round')}."
        )
    if timed:
        yield (
            f"Cases that look slower or much faster are timed: at most {counted(timed, 'more run')}, "
            f"in {counted(timed_rounds, 'round')}."
        )
    if fresh and plan.budget is None:
        yield "Most cases need few of these runs or none. To limit them, pass --budget RUNS."
    elif fresh:
        yield f"The budget allows {counted(plan.budget or 0, 'more run')} in all. Cases that need more stay unsettled."


def _work(case: CaseSpec) -> str:
    return f"the probes {', '.join(case.probe.options.names)}" if case.probe else counted(case.seeds, "seed")


def show_shard(record: Record, path: Path, as_json: bool) -> None:
    if as_json:
        show_json(to_json(record))
        return
    stdout.print(f"Ran {counted(len(record.cases), 'case')} into {os.path.relpath(path)}, with no verdict yet.")
    stdout.print("Once every shard is done, repeat the command with --merge DIR in place of --shard.")


def show_detached(plan: Plan, driver: JobStatus, folder: Path, *, recorded: bool, as_json: bool) -> None:
    tag, place = plan.revision.tag, os.path.relpath(folder)
    if as_json:
        show_json({"format": FORMAT, "tag": tag, "verdict": "incomplete", "job": driver.slurm_id, "folder": place})
        return
    stdout.print(f"The check of {tag} carries on as Slurm job {driver.slurm_id}. You can log out.")
    stdout.print(f"  Progress: rlrun status {shlex.quote(place)}")
    stdout.print("  Verdict:  repeat this command" + (f", or read releases/{tag}.md" if recorded else ""))
