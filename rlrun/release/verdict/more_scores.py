"""The verdict on each further score of a case."""

from collections.abc import Sequence
from dataclasses import replace

from rlrun.release.record.model import CaseResult, CaseVerdict, Comparison, MoreScore, finished_scores
from rlrun.release.record.views import NOT_LOGGED
from rlrun.release.verdict.matches import Match


def conclude_scores(
    name: str, case: CaseResult, baseline: Sequence[Match], reference: Sequence[Match] = ()
) -> CaseResult:
    """`case`, with its `more_scores` judged by those of the matches that are its own."""

    def comparison(matches: Sequence[Match], score: str) -> Comparison | None:
        found = next((it.comparison for it in matches if (it.name, it.score) == (name, score)), None)
        # All but the figures is the same for every score, and the case's own comparison has it.
        return found and replace(found, old_fresh=[], old_replayed=[], changes=[], parting=None, final_steps=None)

    judged = {}
    for score, more in case.more_scores.items():
        more = replace(more, baseline=comparison(baseline, score), reference=comparison(reference, score))
        verdict, reason = _finding(case, score, more)
        judged[score] = replace(more, verdict=verdict, reason=reason)
    return replace(case, more_scores=judged)


def _finding(case: CaseResult, score: str, more: MoreScore) -> tuple[CaseVerdict, str]:
    runs = case.trials + case.fresh
    if lacking := [trial for trial in runs if trial.score is not None and score not in trial.more_scores]:
        cause = lacking[0].more_errors.get(score, NOT_LOGGED)
        # If the baseline lacks it too, the mistake is most likely in the suite.
        shared = more.baseline is not None and all(it is None for it in more.baseline.old_scores)
        verdict: CaseVerdict = "incomplete" if shared or more.built_in else "failed"
        return verdict, f"{len(lacking)} of {len(finished_scores(runs))} runs lack this score: {cause}"
    for grave in ("regressed", "incomplete"):
        for old in (more.baseline, more.reference):
            if old and old.verdict == grave:
                return old.verdict, old.reason
    return (more.baseline.verdict, more.baseline.reason) if more.baseline else ("new", "")
