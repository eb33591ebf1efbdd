"""Run any case of a suite, with any seed, in any release. Checks and bisections get their trials and probes here."""

import glob
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.group import group_size
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus, read_state, update_state
from rlrun.launch.launcher import Display, run_jobs
from rlrun.launch.local.submit import runs_at_once
from rlrun.probes.result import ProbeResult
from rlrun.probes.runner import Learner, probe_learners
from rlrun.release.record.model import NOT_STARTED, Revision, Trial
from rlrun.release.trials import canaries
from rlrun.release.trials.curves import store_trial_curve
from rlrun.release.trials.prepare import CaseKey, PreparedCase, Preparer
from rlrun.release.trials.results import (
    TrialResult,
    exited_well,
    read_result,
    recorded_probe,
    shown_folder,
    unless_short,
    unrun,
)
from rlrun.release.verdict.protocol import Request
from rlrun.runs.folder import path_safe

log = logging.getLogger(__name__)


def _folders(root: Path, prepared: PreparedCase, inner: str, borrow: Path | None) -> tuple[Path, list[Path]]:
    """A folder of a case under `root` and, unless it exists, its like under the roots in `borrow`, the newest first."""
    place = Path(f"{path_safe(prepared.case.name)}-{prepared.key}", inner)
    folder = root / path_safe(prepared.release.revision.tag) / place
    others = borrow.glob(f"*/*/{glob.escape(str(place))}") if borrow and not folder.exists() else ()
    return folder, sorted(others, key=lambda it: -it.stat().st_mtime)


def _is_finished(folder: Path) -> bool:
    return (status := read_state(folder)) is not None and status.state == "finished"


def trial_job(root: Path, prepared: PreparedCase, index: int, suffix: str = "", borrow: Path | None = None) -> Job:
    """A trial's job, with its folder under `root`, unless one of the roots in `borrow` holds it finished."""
    folder, others = _folders(root, prepared, f"{index}{suffix}", None if suffix else borrow)
    job = prepared.job(next(filter(_is_finished, others), folder), index)
    if not suffix:
        return job
    # Timed runs go singly, as those of any release can. On Slurm each case's are one job, which shares no GPU.
    return replace(job, group="", chain=prepared.case.name, launcher=replace(job.launcher, runs_per_gpu=1))


def case_learner(
    root: Path, prepared: PreparedCase, only: Sequence[str] | None = None, borrow: Path | None = None
) -> Learner:
    """A probe case's learner, with its runs under `root`, unless one of the roots in `borrow` has probed it."""
    folder, others = _folders(root, prepared, "", borrow)
    return prepared.learner(next(iter(others), folder), only)


class JobRunner:
    """The `Runner` of real jobs. Their folders lie under `folder`, where finished ones are found again."""

    def __init__(
        self,
        preparer: Preparer,
        folder: Path,
        display: Display = nullcontext,
        *,
        retry_failed: bool = True,
        borrow: Path | None = None,
    ) -> None:
        """With `retry_failed`, runs that crashed under an earlier command are tried again."""
        self.preparer, self.folder, self._workspace = preparer, folder, preparer.workspace
        self.display, self._retry_failed, self._borrow = display, retry_failed, borrow
        self.queues = self._workspace.launcher.name == "slurm"
        self.results: dict[Request, TrialResult] = {}  # all that is known of each trial that `run` has returned
        self.curves: list[Path] = []  # the folders that hold a curve for wandb
        self._read: dict[CaseKey, dict[Path, TrialResult]] = defaultdict(dict)  # so no crashed seed is tried twice

    def run(self, requests: Sequence[Request], *, screening: bool = False) -> list[Trial]:
        """`screening` marks a release's first runs, which may be worth a wait for canaries on Slurm."""
        self.results |= self._run(requests, "", screening)
        return [self.results[request].trial for request in requests]

    def run_interleaved(self, requests: Sequence[Request]) -> list[Trial]:
        # A run's time means something only beside those that it alternated with, so no other sequence may reuse it.
        results = self._run(requests, "-" + json_digest([repr(request) for request in requests], 6), False)
        return [results[request].trial for request in requests]

    def probe(
        self, revision: Revision, names: Sequence[str], only: Sequence[str] | None = None
    ) -> dict[str, dict[str, ProbeResult]]:
        """The results of these probe cases, which share the pool. A case that cannot be set up has them all `lost`."""
        learners, results = {}, {}
        for name, prepared in self.preparer.prepare(revision, names).items():
            if isinstance(prepared, UsageError):
                spec = self._workspace.suite.cases[name].probe
                assert spec
                lost = ProbeResult(verdict="inconclusive", reason=str(prepared), trouble="lost")
                results[name] = dict.fromkeys(only or spec.options.names, lost)
            else:
                learners[name] = case_learner(self.folder, prepared, only, self._borrow)
        if learners:
            results |= probe_learners(learners, self.display, retry_failed=self._retry_failed, shown=shown_folder)
        return {name: {probe: recorded_probe(it) for probe, it in results[name].items()} for name in names}

    def _run(self, requests: Sequence[Request], suffix: str, screening: bool) -> dict[Request, TrialResult]:
        """A `suffix` for the jobs' folders makes them interleaved."""
        answers = {
            revision: self.preparer.prepare(revision, [it.case for it in requests if it.revision == revision])
            for revision in dict.fromkeys(it.revision for it in requests)
        }
        cases = {it: case for it in requests if not isinstance(case := answers[it.revision][it.case], UsageError)}
        jobs = {it: trial_job(self.folder, case, it.index, suffix, self._borrow) for it, case in cases.items()}
        if self._retry_failed:
            self._read_rejected(cases, self._unread(jobs))
        for wave in filter(None, self._waves(self._unread(jobs), bool(suffix), screening)):
            with self.display() as progress:
                batch = [jobs[request] for request in wave]
                serial = bool(suffix) and not self.queues
                statuses = run_jobs(batch, serial=serial, retry_failed=self._retry_failed, progress=progress)
            for it, status in zip(wave, statuses, strict=True):
                self._read[it.revision, it.case][jobs[it].folder] = read_result(cases[it].case, it.index, status)

        settled, results = self._settled(cases), {}
        for it in requests:
            if it not in jobs or (folder := jobs[it].folder) not in settled:
                why = NOT_STARTED if it in jobs else str(answers[it.revision][it.case])
                results[it] = TrialResult(unrun(self._workspace.suite.cases[it.case], it.index, why))
                continue
            results[it] = result = settled[folder]
            if result.trial.status != "lost" and folder.is_relative_to(self.folder.absolute()):
                _mark(folder, result)
                if cases[it].case.command and not suffix:
                    store_trial_curve(folder, cases[it], result)
                    self.curves.append(folder)
        return results

    def _unread(self, jobs: Mapping[Request, Job]) -> dict[Request, Job]:
        return {it: job for it, job in jobs.items() if job.folder not in self._read[it.revision, it.case]}

    def _read_rejected(self, cases: Mapping[Request, PreparedCase], jobs: Mapping[Request, Job]) -> None:
        """A run that left no score is read again before it is run again, since the fault may have been the suite's."""
        stored = {it: status for it, job in jobs.items() if (status := read_state(job.folder)) and exited_well(status)}
        if rejected := [it for it, status in stored.items() if status.state == "failed"]:
            for it, status in stored.items():
                self._read[it.revision, it.case][jobs[it].folder] = read_result(cases[it].case, it.index, status)
            settled = self._settled(cases)
            for it in rejected:
                if settled[jobs[it].folder].trial.score is None:
                    del self._read[it.revision, it.case][jobs[it].folder]

    def _waves(self, jobs: Mapping[Request, Job], interleaved: bool, screening: bool) -> Iterable[list[Request]]:
        def known(request: Request) -> list[Trial]:
            return [result.trial for result in self._read[request.revision, request.case].values()]

        requests = list(jobs)
        if interleaved or not jobs:
            return [requests]
        # Seeds that share a process cost little more than their canary would.
        batched, single = ([it for it in requests if (group_size(jobs[it]) > 1) == kind] for kind in (True, False))
        waves: Iterator[list[Request]] = iter([single])
        if not self.queues:
            waves = canaries.local_waves(single, known, runs_at_once(list(jobs.values())))
        elif screening and len(single) > self._workspace.suite.canary_above:
            log.info("Running one seed of each case first, to see that it starts.")
            waves = canaries.slurm_waves(single, known)
        return itertools.chain([batched + next(waves, [])], waves)

    def _settled(self, cases: Mapping[Request, PreparedCase]) -> dict[Path, TrialResult]:
        """The results of these cases by folder, each now that the case's other seeds are known."""
        settled: dict[Path, TrialResult] = {}
        for key, prepared in {(it.revision, it.case): prepared for it, prepared in cases.items()}.items():
            own = self._read[key]
            settled |= zip(own, unless_short(list(own.values()), prepared.case.score.expected_step), strict=True)
        return settled


def _mark(folder: Path, result: TrialResult) -> None:
    """A job that exited with 0 counts as finished only if it has a score."""
    state = "finished" if result.trial.status == "finished" else "failed"

    def marked(status: JobStatus | None) -> JobStatus | None:
        is_wrong = status and exited_well(status) and status.state != state
        return status.but(state=state, cause=result.cause) if status and is_wrong else None

    update_state(folder, marked)
