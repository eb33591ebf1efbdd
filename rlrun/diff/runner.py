"""Carry out procedures: make a job of each run that they ask for, and read what it leaves."""

import re
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import TypeVar

from rlrun.diff.edits import Edits
from rlrun.diff.outcome import Outcome
from rlrun.diff.recording import read_coverage, read_recording
from rlrun.diff.result import CaseDiff
from rlrun.diff.verdict import Procedure
from rlrun.diff.watcher import KEPT_FOLDER, RECORDING_FOLDER, Order, Run
from rlrun.launch.jobs.exit_status import gave_answer
from rlrun.launch.jobs.job import VIEW, Job
from rlrun.launch.jobs.state import JobStatus, log_tail
from rlrun.launch.launcher import Display, run_jobs
from rlrun.launch.snapshot.freeze import freeze_runner
from rlrun.launch.watch.job import script_trouble, watched
from rlrun.launch.watch.supervisor import ENDED_FILE
from rlrun.runs.redaction import redact

Key = TypeVar("Key")
T = TypeVar("T")

_LARGEST_SOURCE = 2**20  # bytes


@dataclass(frozen=True)
class Sides:
    """One case in two commits, the old one first."""

    jobs: tuple[Job, Job]  # each may write only to its copy of the snapshot and to its script's folder
    labels: tuple[str, str]
    folder: Path  # for the runs; finished ones are found there again
    hang_seconds: float = 300.0

    @cached_property
    def changed_paths(self) -> list[str]:
        old, new = (job.snapshot.files for job in self.jobs)
        return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))

    @cached_property
    def _sources(self) -> list[dict[str, bytes]]:
        """For each side, the changed files that are text."""
        sides = [{path: job.snapshot.code / path for path in self.changed_paths} for job in self.jobs]
        small = [
            {path: it.read_bytes() for path, it in side.items() if it.is_file() and it.stat().st_size < _LARGEST_SOURCE}
            for side in sides
        ]
        return [{path: data for path, data in side.items() if b"\0" not in data} for side in small]

    def edits_in(self, paths: Collection[str]) -> Edits:
        old, new = (
            {path: data.decode("utf-8-sig", "surrogateescape") for path, data in side.items() if path in paths}
            for side in self._sources
        )
        return Edits(old, new)

    def job(self, run: Run, runner: Path) -> Job:
        changed: dict[str, dict[str, str]] = defaultdict(dict)
        for path, data in self._sources[run.side].items() if run.traces or run.undone else ():
            changed[PurePath(path).name][str(zlib.crc32(data))] = path
        self.folder.mkdir(parents=True, exist_ok=True)
        order = self.folder.absolute() / f"{run.name}.json"
        order.write_text(Order(run, dict(changed), self.hang_seconds).to_json())
        job = self.jobs[run.side]
        job = replace(job, name=f"{job.name}/{run.name}", folder=self.folder / run.name)
        return watched(job, Run.__module__, runner, [str(order), VIEW])


def carry_out(
    procedures: Mapping[Key, tuple[Sides, Procedure[T]]],
    display: Display = nullcontext,
    shown: Callable[[Path], str] = str,
) -> dict[Key, T | CaseDiff]:
    """Their runs share the pool. `shown` gives a job's folder as a message should name it."""
    runner = freeze_runner().runner
    results: dict[Key, T | CaseDiff] = {}
    wanted = {key: next(procedure) for key, (_, procedure) in procedures.items()}
    while wanted:
        jobs = [procedures[key][0].job(run, runner) for key, runs in wanted.items() for run in runs]
        with display() as progress:  # a crash is an outcome like any other, and is not tried again
            statuses = iter(run_jobs(jobs, retry_failed=False, progress=progress))
        for key, runs in list(wanted.items()):
            (sides, procedure), ended = procedures[key], [(run, next(statuses)) for run in runs]
            try:
                if lost := next((it for _, it in ended if not gave_answer(it)), None):
                    reason = f"A job is {lost.state}: {lost.cause}. Repeat the command to run it again."
                    results[key] = CaseDiff(verdict="inconclusive", reason=reason)
                else:
                    wanted[key] = procedure.send([_outcome(sides, run, status, shown) for run, status in ended])
            except StopIteration as stop:
                results[key] = stop.value
                for kept in sides.folder.glob(f"*/attempt-*/out/{KEPT_FOLDER}"):
                    shutil.rmtree(kept)
        wanted = {key: runs for key, runs in wanted.items() if key not in results}
    return {key: results[key] for key in procedures}


def _outcome(sides: Sides, run: Run, status: JobStatus, shown: Callable[[Path], str]) -> Outcome:
    whole = read_recording(folder := status.out / RECORDING_FOLDER)
    is_cut = whole.reaches(run.limits) or (status.out / ENDED_FILE).exists()
    trouble = None if is_cut else script_trouble(status, whole.steps)
    return Outcome(
        run,
        sides.labels[run.side],
        whole.until(run.limits),
        finished=not (is_cut or trouble),
        trouble=trouble and redact(trouble.replace(f"{status.view}/", "")),
        crashed_at=trouble and _crash_place(status),
        log=f"rlrun logs {shown(status.folder)}",
        coverage=read_coverage(folder, whole),
    )


def _crash_place(status: JobStatus) -> str | None:
    """The last line of the project's own that a traceback names."""
    frames = re.findall(r'^ +File "(.+)", line (\d+)', log_tail(status.log, 100, status.output_start), re.MULTILINE)
    own = [
        f"{Path(file).relative_to(status.view)}:{line}" for file, line in frames if status.view in Path(file).parents
    ]
    return own[-1] if own else None
