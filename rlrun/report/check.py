"""What `rlrun release-check` prints when it ends without a verdict: a dry run, a shard, or a detached check."""

import os
import shlex
from pathlib import Path

from rlrun.launch.jobs.state import JobStatus
from rlrun.release.check.plan import Plan
from rlrun.release.record.json_format import to_json
from rlrun.release.record.model import Record, Revision
from rlrun.report.console import show_json, stdout
from rlrun.report.formatting import counted

FORMAT = 1  # of what --json prints in place of a record


def show_dry_run(plan: Plan, jobs: str, as_json: bool) -> None:
    """`jobs` describes what would be asked of this machine or of Slurm."""
    tag, commit = plan.revision.tag, plan.revision.commit
    if as_json:
        baseline, cases = plan.baseline and plan.baseline.tag, {it.name: {"seeds": it.seeds} for it in plan.cases}
        show_json({"format": FORMAT, "tag": tag, "commit": commit, "baseline": baseline, "cases": cases, "jobs": jobs})
        return
    source = (f"commit {commit[:7]}" if commit else "this folder") + " with uncommitted changes" * plan.revision.dirty
    stdout.print(f"Would check {tag} ({source}): {counted(len(plan.cases), 'case')}, {counted(plan.runs, 'run')}.")
    for role, older in (("Baseline", plan.baseline), ("Reference", plan.reference)):
        if older:
            state = "which is run first" if isinstance(older, Revision) else "recorded"
            stdout.print(f"{role}: {older.tag}, {state}.")
    for line in (*plan.notes, *(f"  {case.name}: {counted(case.seeds, 'seed')}" for case in plan.cases), jobs):
        stdout.print(line)
    stdout.print("A case that looks worse or slower adds runs to confirm it.")


def show_shard(record: Record, path: Path, as_json: bool) -> None:
    if as_json:
        show_json(to_json(record))
        return
    stdout.print(f"Screened {counted(len(record.cases), 'case')} into {os.path.relpath(path)}. --merge judges them.")


def show_detached(plan: Plan, driver: JobStatus, folder: Path, *, recorded: bool, as_json: bool) -> None:
    tag, place = plan.revision.tag, os.path.relpath(folder)
    if as_json:
        show_json({"format": FORMAT, "tag": tag, "verdict": "incomplete", "job": driver.slurm_id, "folder": place})
        return
    stdout.print(f"The check of {tag} carries on as Slurm job {driver.slurm_id}. You can log out.")
    stdout.print(f"  Progress: rlrun status {shlex.quote(place)}")
    stdout.print("  Verdict:  repeat this command" + (f", or read releases/{tag}.md" if recorded else ""))
