"""Run a search's trials as jobs: start new ones as others end, and stop those that are hopeless."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rlrun.errors import NoAnswerError, UsageError
from rlrun.launch.jobs.exit_status import is_own_failure
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.launcher import Submission, submit_jobs
from rlrun.launch.monitor.cancel import request_cancel
from rlrun.launch.monitor.listing import find_runs
from rlrun.launch.monitor.status import Progress
from rlrun.release.record.model import Curve
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import evaluations
from rlrun.runs.redaction import redact
from rlrun.tuning.curves import mean_curve, thinned
from rlrun.tuning.jobs import trials_at_once
from rlrun.tuning.opening import Search
from rlrun.tuning.pruning import is_hopeless, quorum
from rlrun.tuning.sampler import next_point
from rlrun.tuning.study import State, Trial

_CURVE_POINTS = 100  # that the study keeps of a trial
_READING_SHARE = 0.05  # of the time, the most that goes to reading metrics


def default_parallel(trials: int) -> int:
    """A trial learns only from those that have ended, so a search in one wave would be a random one."""
    return max(4, trials // 5)


def run_trials(
    search: Search, count: int, parallel: int, prune: bool, on_end: Callable[[Trial], None], progress: Progress
) -> None:
    """Return once `count` trials have ended, or every point of the space has been tried."""
    _Scheduler(search, count, parallel, prune, on_end, progress).run()


class _Scheduler:
    """Each decision is stored before it is acted on, so the process may be killed between any two lines."""

    _submission: Submission

    def __init__(
        self, search: Search, count: int, parallel: int, prune: bool, on_end: Callable[[Trial], None], show: Progress
    ) -> None:
        self._search, self._study = search, search.study
        self._count, self._parallel, self._prune, self._on_end, self._show = count, parallel, prune, on_end, show
        self._width = parallel  # less, once a trial's jobs have shown how many fit
        self._unsubmitted = search.study.having("running")  # left by an earlier command
        self._live: dict[int, list[Job]] = {}  # by trial
        self._jobs: dict[Path, tuple[Trial, Job]] = {}
        self._scores: dict[Path, float] = {}
        self._retried: set[Path] = set()
        self._next_reading = 0.0

    def run(self) -> None:
        ended = [self._search.folder.trial(trial.number) for trial in self._study.having("pruned", "failed")]
        request_cancel([run for folder in ended if folder.is_dir() for run in find_runs(folder)])
        with submit_jobs([], retry_failed=False, progress=self._while_waiting) as self._submission:
            self._fill()
            for status in self._submission.as_completed():
                self._job_ended(status)
                self._fill()

    def _fill(self) -> None:
        study = self._study
        while len(self._live) < self._width:
            if self._unsubmitted:
                self._start(self._unsubmitted.pop(0))
            elif len(study.trials) < self._count and (
                point := next_point(self._search.space, study.trials, study.seed)
            ):
                study.trials.append(Trial(number=len(study.trials) + 1, point=point))
                self._start(study.trials[-1])
            else:
                return

    def _start(self, trial: Trial) -> None:
        maker, folder = self._search.maker, self._search.folder
        try:
            config = maker.config(trial.point)
            jobs = maker.jobs(trial.point, folder.trial(trial.number), self._study.search_seeds)
        except UsageError as error:  # values that are valid, but not together
            self._end(trial, "failed", str(error))
            return
        trial.budget, trial.unit = config.budget, config.unit
        folder.save(self._study)
        self._width = trials_at_once(jobs, self._parallel)
        self._live[trial.number] = jobs
        self._jobs |= {job.folder: (trial, job) for job in jobs}
        self._submission.submit(jobs)

    def _job_ended(self, status: JobStatus) -> None:
        trial, job = self._jobs[status.folder]
        run = RunFolder(job.folder)
        if trial.state != "running":
            if status.state == "cancelled":  # it saved its replay buffer as it stopped, and will never go on
                shutil.rmtree(run.checkpoints, ignore_errors=True)
        elif status.live:
            raise NoAnswerError(f"The jobs of trial {trial.number} cannot start: {status.cause}.")
        elif status.state == "cancelled":
            raise NoAnswerError(f"A run of trial {trial.number} was cancelled, so the search has stopped.")
        elif status.state == "finished" and (result := run.result()) and result.score is not None:
            self._scores[job.folder] = result.score
            if all(each.folder in self._scores for each in self._live[trial.number]):
                trial.scores = [self._scores[each.folder] for each in self._live[trial.number]]
                trial.curve = thinned(mean_curve(self._curves(trial), self._study.seeds), _CURVE_POINTS)
                self._end(trial, "finished")
        elif is_own_failure(status) or job.folder in self._retried:
            self._end(trial, "failed", f"{job.folder.name}: {status.cause or 'it left no score'}")
        else:  # it was lost, which says nothing about its settings unless it happens again
            self._retried.add(job.folder)
            self._submission.submit([job])

    def _end(self, trial: Trial, state: State, cause: str = "") -> None:
        trial.state, trial.cause = state, redact(cause)
        self._search.folder.save(self._study)
        for job in self._live.pop(trial.number, []):
            if job.folder not in self._scores:
                self._submission.cancel(job)
        self._on_end(trial)

    def _while_waiting(self, statuses: Sequence[JobStatus]) -> None:
        if self._prune and (began := time.monotonic()) >= self._next_reading:
            for trial in [self._study.trials[number - 1] for number in self._live]:
                if is_hopeless(trial, curves := self._curves(trial), self._study.trials):
                    trial.curve = thinned(mean_curve(curves, quorum(len(curves))), _CURVE_POINTS)
                    self._end(trial, "pruned")
            self._next_reading = began + (time.monotonic() - began) / _READING_SHARE
        self._show([status for status in statuses if self._jobs[status.folder][0].state == "running"])

    def _curves(self, trial: Trial) -> list[Curve]:
        return [_evaluations(job.folder) for job in self._live[trial.number]]


def _evaluations(folder: Path) -> Curve:
    try:
        return evaluations(RunFolder(folder).metrics_file)
    except (OSError, ValueError, TypeError):  # a network file system can show a hole in a file that is growing
        return []
