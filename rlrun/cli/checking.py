"""The ways in which `rlrun release-check` can go: a dry run, a detached check, one shard, or the check itself."""

import logging
import os

from rlrun.bench.for_release import with_benchmarks
from rlrun.bench.sides import targets_in
from rlrun.cli.check_options import CheckOptions
from rlrun.errors import UsageError
from rlrun.launch.launcher import describe_jobs
from rlrun.release.check import detach, shards
from rlrun.release.check.merge import save_merged
from rlrun.release.check.plan import Plan, make_plan
from rlrun.release.check.remarks import next_steps
from rlrun.release.check.run import first_jobs, preparer_for, run_check, screen_release
from rlrun.release.record.json_format import to_json
from rlrun.release.record.model import Record
from rlrun.release.record.store import check_tag
from rlrun.release.suite.load import case_names, find_suite, load_suite
from rlrun.release.trials.curves import publish_curves
from rlrun.release.trials.runner import JobRunner
from rlrun.release.trials.workspace import open_workspace
from rlrun.release.verdict.conclusion import exit_code
from rlrun.report.check import show_detached, show_dry_run, show_shard
from rlrun.report.console import show_error, show_json
from rlrun.report.jobs import job_progress
from rlrun.report.record.junit import junit
from rlrun.report.record.markdown import markdown
from rlrun.report.record.terminal import show_record
from rlrun.report.record.wandb_table import store_comparison
from rlrun.runs.files import require_writable, write_output
from rlrun.runs.loggers import check_logger

log = logging.getLogger(__name__)


def release_check(options: CheckOptions) -> int:
    """Returns the exit code."""
    shard = None if options.shard is None else shards.parse_shard(options.shard)
    plan = _plan(options)
    plan = shards.shard_of(plan, *shard) if shard else plan
    folder = options.frozen.parent if options.frozen else plan.folder(options.fresh)
    if options.dry_run:
        show_dry_run(plan, describe_jobs(first_jobs(plan, folder)), options.as_json)
        return 0

    preparer = preparer_for(plan)
    # Once a detached check has answered, its runs give the verdict, crashes and all.
    runner = JobRunner(preparer, folder, job_progress, retry_failed=not options.detach)
    if shard:
        record = screen_release(plan, runner)
        show_shard(record, shards.write_shard(record, *shard), options.as_json)
        publish_curves(plan.workspace, runner.curves)
        return shards.shard_exit_code(record)
    if not options.no_record:
        plan.store.require_writable()
    screened = shards.merge_shards(plan, preparer, options.merge) if options.merge else None
    if options.detach and (driver := detach.detach(plan, preparer, folder, options.for_driver())):
        show_detached(plan, driver, folder, recorded=not options.no_record, as_json=options.as_json)
        return 0
    return _judge(options, plan, runner, screened)


def _plan(options: CheckOptions) -> Plan:
    """What cannot work is refused before any snapshot is taken."""
    check_tag(options.tag)
    if options.budget is not None and options.budget < 0:
        raise UsageError(
            f"--budget {options.budget}: give the most runs that may be added to the first seeds, 0 or more."
        )
    if options.shard and (options.merge or options.detach):
        raise UsageError(f"--shard cannot go with {'--merge' if options.merge else '--detach'}.")
    if options.shard and options.with_bench:
        raise UsageError("--bench needs one machine for both releases. Give it with --merge, and not with --shard.")
    if options.junit:
        require_writable(options.junit, "--junit")
    config_dirs = options.config_dirs or []
    suite = load_suite(find_suite(options.suite, config_dirs))
    workspace = open_workspace(suite, options.all_overrides, config_dirs)
    check_logger(workspace.logger)
    if options.with_bench:
        targets_in(workspace.root, [])
    if options.detach and workspace.launcher.name != "slurm":
        raise UsageError("--detach leaves the check to Slurm. Add --partition P, or launcher=slurm.")
    if options.frozen:
        detach.thaw(workspace, options.frozen)
    only = case_names(suite, options.only)
    return make_plan(
        workspace,
        options.tag,
        ref=options.ref,
        baseline=options.baseline,
        only=only,
        seeds=options.seeds,
        budget=options.budget,
    )


def _judge(options: CheckOptions, plan: Plan, runner: JobRunner, screened: Record | None) -> int:
    unstored: list[UsageError] = []

    def keep(record: Record, only: bool = False) -> Record:
        try:
            return record if options.no_record else save_merged(plan.store, record, markdown, only)
        except UsageError as error:  # the verdict is shown all the same
            unstored.append(error)
            return record

    record = run_check(plan, runner, keep, screened)
    if options.with_bench:
        record = with_benchmarks(record, plan, options.bench_only or [], options.all_overrides)
    record = keep(record, only=bool(plan.unchecked))
    show_json(to_json(record)) if options.as_json else show_record(record, next_steps=next_steps(plan, record))
    if options.junit:
        write_output(options.junit, junit(record, options.strict))
    if unstored:
        show_error(unstored[-1])
        return exit_code(record, options.strict) or unstored[-1].exit_code
    if not options.no_record:
        log.info("Wrote %s and its summary.", os.path.relpath(plan.store.path(record.tag)))
    if options.frozen:
        detach.mark_answered(options.frozen, record)
    (comparison := runner.folder / "comparison").mkdir(parents=True, exist_ok=True)
    store_comparison(comparison, plan.workspace.logger, record)
    publish_curves(plan.workspace, [*runner.curves, comparison])
    return exit_code(record, options.strict)
