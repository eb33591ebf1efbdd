"""The ways in which `rlrun release-check` can go: a dry run, a detached check, one shard, or the check itself."""

import logging
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from rlrun.bench.for_release import with_benchmarks
from rlrun.bench.sides import targets_in
from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.launch.launcher import describe_jobs
from rlrun.release.check import detach, shards
from rlrun.release.check.merge import save_merged
from rlrun.release.check.plan import Plan, make_plan
from rlrun.release.check.run import first_jobs, prepare, run_check, screen
from rlrun.release.record.json_format import to_json
from rlrun.release.record.model import NOT_STARTED, Record, Revision
from rlrun.release.record.store import check_tag
from rlrun.release.suite.load import find_suite, load_suite
from rlrun.release.trials.runner import TrialRunner
from rlrun.release.trials.workspace import open_workspace
from rlrun.release.verdict.blame import missing_module
from rlrun.release.verdict.conclusion import exit_code
from rlrun.report.console import show_error, show_json, stdout
from rlrun.report.formatting import counted
from rlrun.report.jobs import job_progress
from rlrun.report.record.junit import junit
from rlrun.report.record.markdown import markdown
from rlrun.report.record.terminal import show_record
from rlrun.report.record.wandb_table import store_comparison
from rlrun.runs.files import require_writable, write_output
from rlrun.runs.loggers import check_logger
from rlrun.runs.loggers.publish import publish

log = logging.getLogger(__name__)

FORMAT = 1  # of what --json prints in place of a record


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    tag: str
    overrides: list[str]
    ref: str | None
    baseline: str | None
    suite: str | None
    only: list[str] | None
    seeds: int | None
    detach: bool
    strict: bool
    bench: list[str] | None  # patterns; empty for every benchmark
    dry_run: bool
    no_record: bool
    fresh: bool
    shard: str | None
    merge: list[Path]
    junit: Path | None
    config_dirs: list[Path]
    as_json: bool
    frozen: Path | None  # set in the job that carries out a detached check

    def for_driver(self) -> list[str]:
        """The options that decide the record. The suite and the config folders are passed on frozen."""
        valued = {"tag": self.tag, "ref": self.ref, "baseline": self.baseline, "seeds": self.seeds, "junit": self.junit}
        return [
            *(f"--{name}={value}" for name, value in valued.items() if value is not None),
            *(f"--only={names}" for names in self.only or ()),
            *(f"--merge={place}" for place in self.merge),
            *["--bench"] * (self.bench is not None),
            *(f"--bench-only={pattern}" for pattern in self.bench or ()),
            *["--no-record"] * self.no_record,
            *self.overrides,
        ]


def release_check(options: CheckOptions) -> int:
    """Returns the exit code."""
    shard = None if options.shard is None else shards.parse_shard(options.shard)
    plan = _plan(options)
    plan = shards.shard_of(plan, *shard) if shard else plan
    runner = TrialRunner(
        plan.site, options.frozen.parent if options.frozen else plan.folder(options.fresh), job_progress
    )
    if options.dry_run:
        return _dry_run(options, plan, runner)
    if shard:
        return _shard(options, plan, runner, shard)
    if not options.no_record:
        plan.store.require_writable()
    screened = shards.merge_shards(plan, runner, options.merge) if options.merge else None
    if options.detach and _detached(options, plan, runner):
        return 0

    unstored: list[UsageError] = []

    def keep(record: Record, only: bool = False) -> Record:
        try:
            return record if options.no_record else save_merged(plan.store, record, markdown, only)
        except UsageError as error:  # the verdict is shown all the same
            unstored.append(error)
            return record

    record = run_check(plan, runner, keep, screened)
    if options.bench is not None:
        record = with_benchmarks(record, plan, options.bench, options.overrides)
    record = keep(record, only=bool(plan.unchecked))
    _show(options, record)
    if unstored:
        show_error(unstored[-1])
        return exit_code(record, options.strict) or unstored[-1].exit_code
    if not options.no_record:
        log.info("Wrote %s and its summary.", os.path.relpath(plan.store.path(record.tag)))
    if options.frozen:
        detach.mark_answered(options.frozen, record)
    (comparison := runner.folder / "comparison").mkdir(parents=True, exist_ok=True)
    store_comparison(comparison, plan.site.logger, record)
    publish([*dict.fromkeys(runner.curves), comparison], plan.site.logger)
    return exit_code(record, options.strict)


def _plan(options: CheckOptions) -> Plan:
    check_tag(options.tag)
    if options.shard and (options.merge or options.detach):
        raise UsageError(f"--shard cannot go with {'--merge' if options.merge else '--detach'}.")
    if options.shard and options.bench is not None:
        raise UsageError("--bench needs one machine for both releases. Give it with --merge, and not with --shard.")
    if options.junit:
        require_writable(options.junit, "--junit")
    site = open_workspace(
        load_suite(find_suite(options.suite, options.config_dirs)), options.overrides, options.config_dirs
    )
    check_logger(site.logger)
    if options.bench is not None:
        targets_in(site.root, [])
    if options.detach and site.launcher.name != "slurm":
        raise UsageError("--detach leaves the check to Slurm. Add --partition P, or launcher=slurm.")
    if options.frozen:
        detach.thaw(site, options.frozen)
    only = options.only and [
        name.strip() for given in options.only for name in ([given] if given in site.suite.cases else given.split(","))
    ]
    return make_plan(site, options.tag, ref=options.ref, baseline=options.baseline, only=only, seeds=options.seeds)


def _show(options: CheckOptions, record: Record) -> None:
    if options.as_json:
        show_json(to_json(record))
    else:
        show_record(record)
    if options.junit:
        write_output(options.junit, junit(record, options.strict))


def _dry_run(options: CheckOptions, plan: Plan, runner: TrialRunner) -> int:
    code, script = plan.code, describe_jobs(first_jobs(plan, runner))
    if options.as_json:
        about = {
            "format": FORMAT,
            "tag": code.tag,
            "commit": code.commit,
            "baseline": plan.baseline and plan.baseline.tag,
        }
        show_json(about | {"cases": {case.name: {"seeds": case.seeds} for case in plan.cases}, "jobs": script})
        return 0
    source = (f"commit {code.commit[:7]}" if code.commit else "this folder") + " with uncommitted changes" * code.dirty
    stdout.print(f"Would check {code.tag} ({source}): {counted(len(plan.cases), 'case')}, {counted(plan.runs, 'run')}.")
    for role, older in (("Baseline", plan.baseline), ("Reference", plan.reference)):
        if older:
            stdout.print(
                f"{role}: {older.tag}, " + ("which is run first." if isinstance(older, Revision) else "recorded.")
            )
    for line in (*plan.notes, *(f"  {case.name}: {counted(case.seeds, 'seed')}" for case in plan.cases), script):
        stdout.print(line)
    stdout.print("A case that looks worse or slower adds runs to confirm it.")
    return 0


def _shard(options: CheckOptions, plan: Plan, runner: TrialRunner, shard: tuple[int, int]) -> int:
    record = screen(plan, runner)
    path = shards.write_shard(record, *shard)
    unscored = [
        (name, trial)
        for name, case in record.cases.items()
        for trial in case.trials
        if trial.score is None and trial.error != NOT_STARTED
    ]
    for name, trial in unscored:
        log.warning("%s, run %d: %s", name, trial.index, trial.error)
    if options.as_json:
        show_json(to_json(record))
    else:
        stdout.print(
            f"Screened {counted(len(record.cases), 'case')} into {os.path.relpath(path)}. --merge judges them."
        )
    publish(list(dict.fromkeys(runner.curves)), plan.site.logger)
    if any(trial.status == "failed" and not missing_module(trial.error) for _, trial in unscored):
        return RlrunError.exit_code
    return NoAnswerError.exit_code if unscored else 0


def _detached(options: CheckOptions, plan: Plan, runner: TrialRunner) -> bool:
    """Whether the check is now in Slurm's hands. If it has already ended there, its runs give the verdict at once."""
    setup = plan.site.suite.setup
    if not (setup and setup.in_job):
        prepare(plan, runner)  # mistakes show now, and not in tomorrow's log
    if (status := detach.detach(plan, runner.folder, options.for_driver())) is None:
        runner.retry_failed = False
        return False
    folder = os.path.relpath(runner.folder)
    if options.as_json:
        show_json(
            {"format": FORMAT, "tag": plan.code.tag, "verdict": "incomplete", "job": status.slurm_id, "folder": folder}
        )
        return True
    stdout.print(f"The check of {plan.code.tag} carries on as Slurm job {status.slurm_id}. You can log out.")
    stdout.print(f"  Progress: rlrun status {shlex.quote(folder)}")
    stdout.print(
        "  Verdict:  repeat this command" + ("" if options.no_record else f", or read releases/{plan.code.tag}.md")
    )
    return True
