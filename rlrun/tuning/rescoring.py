"""Score the best trial's settings on seeds that the search never used.

Only the one winner is run. Choosing among several by these scores would inflate them in turn.
"""

from dataclasses import dataclass

from rlrun import stats
from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.exit_status import gave_answer
from rlrun.launch.launcher import run_jobs
from rlrun.launch.monitor.status import Progress
from rlrun.runs.folder import RunFolder
from rlrun.tuning.opening import Search
from rlrun.tuning.study import Trial


@dataclass(frozen=True)
class Rescored:
    trial: Trial
    seeds: list[int]
    scores: list[float | None]  # None for a run that failed
    causes: list[str]  # of those failures
    warnings: list[str]  # the runs' own doubts about their scores

    @property
    def _complete(self) -> list[float]:
        """Empty if any run failed, since the mean of the survivors would flatter the settings."""
        return [] if None in self.scores else [score for score in self.scores if score is not None]

    @property
    def score(self) -> float | None:
        return stats.mean(self._complete) if self._complete else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return stats.mean_interval(self._complete)


def rescore(search: Search, trial: Trial, count: int, progress: Progress) -> Rescored:
    seeds = list(search.study.fresh_seeds(count))
    jobs = search.maker.jobs(trial.point, search.folder.final(trial.number), seeds, video=True)
    statuses = run_jobs(jobs, progress=progress)
    if unanswered := [status for status in statuses if not gave_answer(status)]:
        raise NoAnswerError(f"{len(unanswered)} of {count} runs on fresh seeds did not finish: {unanswered[0].cause}.")
    results = [RunFolder(it.folder).result() if it.state == "finished" else None for it in statuses]
    scores = [result.score if result else None for result in results]
    causes = [
        f"{status.folder.name}: {status.cause or 'it left no score'}"
        for status, score in zip(statuses, scores, strict=True)
        if score is None
    ]
    warnings = dict.fromkeys(result.warning for result in results if result and result.warning)
    return Rescored(trial, seeds, scores, causes, list(warnings))
