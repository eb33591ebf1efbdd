"""`rlrun release-check`."""

from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, Partition, option, with_partition


def command(
    tag: Annotated[str, option("--tag", "TAG", "The release's name, such as v0.4.")],
    overrides: Overrides = None,
    ref: Annotated[str | None, option("--ref", "GIT_REF", "Default: the git tag TAG, else the working tree.")] = None,
    baseline: Annotated[
        str | None, option("--baseline", "TAG", "A record or a git ref. Default: the highest record below TAG.")
    ] = None,
    suite: Annotated[
        str | None, option("--suite", "quick|sota|FILE", "Default: ./rlrun-suite.yaml, else quick.")
    ] = None,
    only: Annotated[list[str] | None, option("--only", "CASE,...", "Run these cases, and keep the rest.")] = None,
    seeds: Annotated[int | None, option("--seeds", "N", "Seeds for each case, in place of the suite's.")] = None,
    partition: Partition = None,
    detach: Annotated[bool, option("--detach", None, "Return at once, and let Slurm carry on to the verdict.")] = False,
    strict: Annotated[bool, option("--strict", None, "Exit 3 if any case is unsettled.")] = False,
    bench: Annotated[bool, option("--bench", None, "Add the micro-benchmarks to the record.")] = False,
    bench_only: Annotated[list[str] | None, option("--bench-only", "PATTERN", "The same, for some of them.")] = None,
    dry_run: Annotated[bool, option("--dry-run", None, "Show what would be run, and run nothing.")] = False,
    no_record: Annotated[bool, option("--no-record", None, "Write nothing to releases/.")] = False,
    fresh: Annotated[bool, option("--fresh", None, "Run the same seeds again instead of reusing runs.")] = False,
    shard: Annotated[str | None, option("--shard", "I/N", "Screen a part of the cases, for a later --merge.")] = None,
    merge: Annotated[list[Path] | None, option("--merge", "DIR", "Judge the shards found in DIR.")] = None,
    junit: Annotated[Path | None, option("--junit", "FILE", "Also write the verdicts as JUnit XML.")] = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
    frozen: Annotated[Path | None, typer.Option("--frozen", hidden=True)] = None,
) -> None:
    """Run a suite on a release, and judge its scores and times against the one before.

    Example: rlrun release-check --tag v0.4 --partition gpu
    """
    from rlrun.cli.checking import CheckOptions, release_check

    options = CheckOptions(
        tag=tag,
        overrides=with_partition(overrides, partition),
        ref=ref,
        baseline=baseline,
        suite=suite,
        only=only or None,
        seeds=seeds,
        detach=detach,
        strict=strict,
        bench=bench_only or ([] if bench else None),
        dry_run=dry_run,
        no_record=no_record,
        fresh=fresh,
        shard=shard,
        merge=merge or [],
        junit=junit,
        config_dirs=config_dirs or [],
        as_json=as_json,
        frozen=frozen,
    )
    raise typer.Exit(release_check(options))
