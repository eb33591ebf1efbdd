"""Whether a case's mean misses its floor: by fresh seeds in a check, and by the stored ones otherwise."""

import math
from collections.abc import Mapping, Sequence

from rlrun import stats
from rlrun.release.record.model import CaseResult, Criteria, Trial, finished_scores
from rlrun.release.verdict import sequential
from rlrun.release.verdict.protocol import Request
from rlrun.release.verdict.rules import FLOORS_ALPHA, OUT_OF_BUDGET, Finding, higher_is_better
from rlrun.release.verdict.sequential import Need

_UNSURE = "{}, but within the noise. A higher `max_confirm_seeds` or a lower `floor` in the suite would settle it."


def _margins(trials: Sequence[Trial], criteria: Criteria) -> list[float]:
    """How far each score is on the right side of the floor; empty without a floor."""
    if criteria.floor is None:
        return []
    floor, *scores = higher_is_better([criteria.floor, *finished_scores(trials)], criteria)
    return [score - floor for score in scores]


def _misses(trials: Sequence[Trial], criteria: Criteria) -> bool:
    return math.fsum(_margins(trials, criteria)) < 0


def _miss_text(trials: Sequence[Trial], criteria: Criteria, kind: str = "") -> str:
    scores = higher_is_better(finished_scores(trials), criteria)
    [mean] = higher_is_better([stats.mean(scores)], criteria)
    seeds = f"{len(scores)} {kind}seed{'s' * (len(scores) > 1)}"
    return f"The mean of {seeds}, {mean:.6g}, misses the floor of {criteria.floor:.6g}"


def is_suspect(case: CaseResult) -> bool:
    """A case that has a run without a score is none, since it has a worse verdict already."""
    return None not in case.scores and _misses(case.trials, case.criteria)


def confirm(
    name: str, case: CaseResult, trials: Mapping[Request, Trial], suspects: int
) -> tuple[Finding | None, Need | None]:
    """What the latest look at a suspect's fresh seeds shows, and the runs that it needs if that settles nothing."""
    if any(trial.score is None for trial in case.fresh):
        return None, None
    criteria = case.criteria
    looks = sequential.looks(criteria, len(case.trials), small_first=False)
    runs = [sequential.fresh_requests(case.code, name, look.seeds) for look in looks]
    done = sequential.looks_done(runs, trials)
    if done:
        look = looks[done - 1]
        fresh = case.fresh[: look.seeds]
        margins, miss = _margins(fresh, criteria), _miss_text(fresh, criteria, "fresh ")
        if _misses(fresh, criteria):
            if stats.monotone_below_p(margins, 0) <= FLOORS_ALPHA * look.share / suspects:
                return ("failed", f"{miss}."), None
            if look.last:
                return ("inconclusive", _UNSURE.format(miss)), None
        # Before the last look, to meet the floor is not enough: every look would be one more chance to do so by luck.
        elif look.last or stats.lower_bound(margins, 1 - look.bound_alpha) >= 0:
            return None, None
    return ("incomplete", f"{_miss_text(case.trials, criteria)}. {OUT_OF_BUDGET}"), Need(runs[done], runs[-1])


def judge_stored(cases: Mapping[str, CaseResult], errors: Mapping[str, float]) -> dict[str, Finding]:
    """Test the floors of `cases` together, each on the fresh seeds that a miss got it. `errors` add to the means'."""
    confirmed = {name for name, case in cases.items() if case.fresh and is_suspect(case)}
    runs = {name: case.fresh if name in confirmed else case.trials for name, case in cases.items()}
    p_values = [
        stats.monotone_below_p(_margins(runs[name], case.criteria), 0, errors.get(name, 0.0))
        for name, case in cases.items()
    ]
    findings: dict[str, Finding] = {}
    for (name, case), significant in zip(cases.items(), stats.holm(p_values, FLOORS_ALPHA), strict=True):
        if _misses(runs[name], case.criteria):
            miss = _miss_text(runs[name], case.criteria, "fresh " * (name in confirmed))
            findings[name] = ("failed", f"{miss}.") if significant else ("inconclusive", _UNSURE.format(miss))
    return findings
