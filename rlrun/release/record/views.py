"""A case as one of its further scores sees it, so that all that works on a score works on those too."""

from collections.abc import Sequence
from dataclasses import replace

from rlrun.release.record.model import CaseResult, Comparison, Trial

NOT_LOGGED = "It was not logged."


def trials_by(trials: Sequence[Trial], score: str | None) -> list[Trial]:
    """`trials`, with that one of their `more_scores` as the score. A run that lacks it has failed."""

    def view(trial: Trial) -> Trial:
        if score is None or trial.score is None:
            return trial
        if score in trial.more_scores:
            return replace(trial, score=trial.more_scores[score])
        return replace(trial, status="failed", score=None, error=trial.more_errors.get(score, NOT_LOGGED))

    return list(map(view, trials))


def case_by(case: CaseResult, score: str | None) -> CaseResult:
    """`case`, with the runs and the verdict of that one of its `more_scores`. None stands for its own score."""
    if score is None:
        return case
    more = case.more_scores[score]

    def with_runs(own: Comparison | None, shared: Comparison | None) -> Comparison | None:
        if own is None or shared is None:
            return None
        fresh, replayed = trials_by(shared.old_fresh, score), trials_by(shared.old_replayed, score)
        return replace(own, old_fresh=fresh, old_replayed=replayed)

    return CaseResult(
        code=case.code,
        criteria=more.criteria,
        conditions=case.conditions,
        trials=trials_by(case.trials, score),
        fresh=trials_by(case.fresh, score),
        verdict=more.verdict,
        reason=more.reason,
        baseline=with_runs(more.baseline, case.baseline),
        reference=with_runs(more.reference, case.reference),
    )
