"""The options of `rlrun release-check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, Partition, option, with_partition


@dataclass(frozen=True)
class CheckOptions:
    tag: Annotated[str, option("--tag", "TAG", "The release's name, such as v0.4.")]
    overrides: Overrides = None
    ref: Annotated[
        str | None, option("--ref", "GIT_REF", "The commit to check. Default: the git tag TAG, else the working tree.")
    ] = None
    baseline: Annotated[
        str | None,
        option(
            "--baseline",
            "TAG",
            "The recorded release or git ref to compare with. Default: the latest version below --tag.",
        ),
    ] = None
    suite: Annotated[
        str | None, option("--suite", "quick|sota|FILE", "The cases to run. Default: ./rlrun-suite.yaml, else quick.")
    ] = None
    only: Annotated[
        list[str] | None, option("--only", "CASE,...", "Run only these cases. The record keeps its others.")
    ] = None
    seeds: Annotated[int | None, option("--seeds", "N", "Seeds for each case, in place of the suite's.")] = None
    partition: Partition = None
    detach: Annotated[bool, option("--detach", None, "Return at once, and let Slurm carry on to the verdict.")] = False
    budget: Annotated[
        int | None, option("--budget", "RUNS", "The most runs to add after each case's first seeds. Default: no limit.")
    ] = None
    strict: Annotated[bool, option("--strict", None, "Exit 3 if any case has no clear verdict.")] = False
    bench: Annotated[bool, option("--bench", None, "Add the micro-benchmarks to the record.")] = False
    bench_only: Annotated[
        list[str] | None, option("--bench-only", "PATTERN", "Add only the micro-benchmarks whose names match.")
    ] = None
    dry_run: Annotated[bool, option("--dry-run", None, "Show what would be run, and run nothing.")] = False
    no_record: Annotated[bool, option("--no-record", None, "Write nothing to releases/.")] = False
    fresh: Annotated[bool, option("--fresh", None, "Run the same seeds again instead of reusing runs.")] = False
    shard: Annotated[
        str | None, option("--shard", "I/N", "Run the I-th of N shares of the cases, for a later --merge.")
    ] = None
    merge: Annotated[
        list[Path] | None, option("--merge", "DIR", "Give the verdict from the files that --shard wrote, found in DIR.")
    ] = None
    junit: Annotated[Path | None, option("--junit", "FILE", "Also write the verdicts as JUnit XML.")] = None
    config_dirs: ConfigDirs = None
    as_json: AsJson = False
    frozen: Annotated[Path | None, typer.Option("--frozen", hidden=True)] = None  # set in a detached check's own job

    @property
    def all_overrides(self) -> list[str]:
        return with_partition(self.overrides, self.partition)

    @property
    def with_bench(self) -> bool:
        return self.bench or bool(self.bench_only)

    def for_driver(self) -> list[str]:
        """The options that decide the record. The suite and the config folders are passed on frozen."""
        valued = {"tag": self.tag, "ref": self.ref, "baseline": self.baseline, "seeds": self.seeds, "junit": self.junit}
        valued["budget"] = self.budget
        return [
            *(f"--{name}={value}" for name, value in valued.items() if value is not None),
            *(f"--only={names}" for names in self.only or ()),
            *(f"--merge={place}" for place in self.merge or ()),
            *["--bench"] * self.with_bench,
            *(f"--bench-only={pattern}" for pattern in self.bench_only or ()),
            *["--no-record"] * self.no_record,
            *self.all_overrides,
        ]
