"""The thresholds of a verdict, and what two lists of scores say about one case. See docs/statistics.md."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rlrun.release import statistics
from rlrun.release.changes import first_parting, paired_trials, what_changed
from rlrun.release.record import Case, Comparison, Criteria, Trial, finished_scores

# Each gate's share of the 5% of healthy releases that may fail. The pooled gates, in pooling.py, take another 1%.
CASES_LEVEL = 0.02
OUTSIDE_LEVEL = 0.005
FLOORS_LEVEL = 0.005
TIME_LEVEL = 0.005

SCREEN_LEVEL = 0.2
MIN_CONFIRM_SEEDS = 10
FINAL_STEP_SLACK = 0.05  # for scripts that log at episodes' ends, whose final step varies by seed

NEEDS_SCALE = (
    "The baseline is about zero or no better than random, so a drop is no share of it: give the case a `scale`."
)


@dataclass(frozen=True, kw_only=True)
class Gap:
    """How far new scores lie below old ones. `drop`, `bound` and `noise` are shares, and None without a scale."""

    criteria: Criteria
    old: list[float]  # see `oriented`
    new: list[float]
    p: float | None  # Welch's; None with a single seed
    drop: float | None
    bound: float | None
    noise: float | None  # of the difference between one old and one new seed

    @property
    def matters(self) -> bool:
        """Whether the drop, if real, is large enough to fail a release."""
        if self.drop is None:
            return statistics.mean(self.new) < statistics.mean(self.old)
        return self.drop > self.criteria.tolerance / 4

    @property
    def suspect(self) -> bool:
        large = self.drop is not None and self.drop > self.criteria.tolerance
        return self.matters and (large or self.p is None or self.p <= SCREEN_LEVEL)

    @property
    def stark(self) -> bool:
        """Whether it is beyond the tolerance, with no overlap. If a test still cannot confirm it, seeds are lacking."""
        return self.drop is not None and self.drop > self.criteria.tolerance and max(self.new) < min(self.old)


def oriented(scores: Iterable[float], criteria: Criteria) -> list[float]:
    """`scores` such that higher is better, and small enough for their sums to stay finite."""
    sign = -1 if criteria.lower_is_better else 1
    return [sign * max(-1e150, min(score, 1e150)) for score in scores]


def _scale(old: Sequence[float], criteria: Criteria) -> float | None:
    if criteria.scale is not None:
        return criteria.scale
    centre = statistics.mean(old)
    scale = abs(centre) if criteria.random is None else centre - oriented([criteria.random], criteria)[0]
    return scale if scale > max(2 * statistics.standard_error(old), 1e-12) else None


def measure(old_trials: Iterable[Trial], new_trials: Iterable[Trial], criteria: Criteria) -> Gap:
    """Each side needs a finished trial."""
    old, new = (oriented(finished_scores(trials), criteria) for trials in (old_trials, new_trials))
    p, fall = statistics.welch(old, new) if min(len(old), len(new)) > 1 else (None, None)
    scale = _scale(old, criteria)
    if scale is None:
        return Gap(criteria=criteria, old=old, new=new, p=p, drop=None, bound=None, noise=None)
    bound = None if fall is None else fall / scale
    if bound is not None and min(new) == max(new) == max(old):
        # Scores at a ceiling have no spread, which says nothing of the seeds that would collapse.
        bound = max(bound, statistics.unseen_share(len(new)))
    drop = (statistics.mean(old) - statistics.mean(new)) / scale
    noise = math.sqrt(2) * max(statistics.spread(old), statistics.spread(new)) / scale
    return Gap(criteria=criteria, old=old, new=new, p=p, drop=drop, bound=bound, noise=noise)


def within_limits(seeds: float, criteria: Criteria) -> int:
    """`seeds`, rounded up to a multiple of five, between the least that can confirm anything and the case's cap."""
    cap = criteria.max_confirm_seeds
    return min(max(5 * math.ceil(min(seeds, cap) / 5), MIN_CONFIRM_SEEDS), cap)


def confirming_seeds(gap: Gap, suspects: int) -> int:
    """Enough to see a drop of the tolerance or, where the screen saw a far larger one, half of that."""
    if gap.drop is None or gap.noise is None:
        return within_limits(2 * MIN_CONFIRM_SEEDS, gap.criteria)
    effect = max(gap.criteria.tolerance, gap.drop / 2)
    return within_limits(statistics.seeds_for(effect, gap.noise, CASES_LEVEL / suspects), gap.criteria)


def with_figures(comparison: Comparison, gap: Gap) -> Comparison:
    old_mean, new_mean = oriented([statistics.mean(gap.old), statistics.mean(gap.new)], gap.criteria)
    return replace(comparison, old_mean=old_mean, new_mean=new_mean, drop=gap.drop, bound=gap.bound, p=gap.p)


def not_regressed(comparison: Comparison, gap: Gap, preface: str = "") -> Comparison:
    """`pass` if `gap` rules out a drop beyond the tolerance, else `inconclusive`."""
    tolerance = gap.criteria.tolerance
    ruled_out = gap.bound is not None and gap.bound <= tolerance
    if gap.drop is None:
        reason = NEEDS_SCALE
    elif gap.bound is None:
        reason = "A single seed rules out no drop: run more."
    elif ruled_out:
        reason = f"A drop of over {percent(tolerance)} is ruled out."
    else:
        reason = f"A drop of up to {percent(gap.bound)} is still possible: more seeds would narrow it."
    verdict = "pass" if ruled_out else "inconclusive"
    return replace(with_figures(comparison, gap), verdict=verdict, reason=sentences(preface, reason))  # type: ignore[arg-type]


def regressed(comparison: Comparison, gap: Gap, p: float, evidence: str) -> Comparison:
    size = "Worse" if gap.drop is None else f"{percent(gap.drop)} worse"
    reason = f"{size} than {comparison.against} {evidence} (p = {p:.1g})."
    reason = sentences(reason, NEEDS_SCALE if gap.drop is None else "")
    return replace(with_figures(comparison, gap), verdict="regressed", p=p, reason=reason)


def too_few_seeds(comparison: Comparison, gap: Gap, fix: str) -> Comparison:
    """No answer for a `stark` gap, which no scores could have confirmed."""
    seen = f"Every seed is worse than each of {comparison.against}'s, by {percent(gap.drop or 0)} on average"
    reason = f"{seen}, but {len(gap.new)} against {len(gap.old)} are too few to confirm any drop. {fix}"
    return replace(with_figures(comparison, gap), verdict="incomplete", reason=reason)


def first_look(old: Case, new: Case) -> tuple[Comparison, Gap | None]:
    """What the screening seeds say, short of an accusation. There is a gap unless they leave nothing to test."""
    changes = what_changed(old.conditions, new.conditions)
    comparison = Comparison(against=old.code.tag, verdict="not_comparable", old_scores=old.scores, changes=changes)
    if {trial.status for trial in old.trials} == {"lost"}:  # unlike a crash, this says nothing about the older code
        reason = f"No run of {old.code.tag} gave an answer: {old.trials[0].error}"
        return replace(comparison, verdict="incomplete", reason=reason), None
    if obstacle := _obstacle(old, new, comparison):
        return replace(comparison, reason=obstacle), None
    gap = measure(old.trials, new.trials, new.criteria)
    if len(gap.new) < len(new.trials):
        return replace(with_figures(comparison, gap), verdict="incomplete"), None
    if identical(old.trials, new.trials):
        return replace(with_figures(comparison, gap), verdict="identical", drop=0.0, bound=0.0, p=None), None
    return not_regressed(replace(comparison, parting=first_parting(old.trials, new.trials)), gap), gap


def _obstacle(old: Case, new: Case, comparison: Comparison) -> str | None:
    known = old.conditions.task and new.conditions.task  # a CSV file names no task
    if known and (task := [change for change in comparison.changes if change.kind == "task"]):
        return f"The task changed: {', '.join(f'{it.name} from {it.old} to {it.new}' for it in task)}."
    for case in (old, new):
        if not finished_scores(case.trials):
            return f"No seed of {case.code.tag} has a score."
    before, after = ([t.final_step for t in case.trials if t.final_step and t.score is not None] for case in (old, new))
    slack = 0 if all(len(steps) > len(set(steps)) == 1 for steps in (before, after)) else FINAL_STEP_SLACK
    if before and after and min(max(before), max(after)) < (1 - slack) * max(min(before), min(after)):
        return f"The final step changed from {max(before):,.0f} to {max(after):,.0f}."
    return None


def identical(old: Sequence[Trial], new: Sequence[Trial]) -> bool:
    """Whether every seed that both have gave the same fingerprint and score."""
    pairs = paired_trials(old, new)
    if not pairs or any(a.score is None or (a.score, a.fingerprint) != (b.score, b.fingerprint) for a, b in pairs):
        return False
    # Without fingerprints, equal scores could be a ceiling that both reach, unless they vary by seed.
    return pairs[0][0].fingerprint is not None or (len(pairs) == len(new) and len({a.score for a, _ in pairs}) > 2)


def with_improvements(looks: Sequence[tuple[Comparison, Gap]]) -> list[Comparison]:
    """The comparisons, with `improved` for gains that are large enough and significant over all of them."""
    gained = statistics.holm([1.0 if gap.p is None else 1 - gap.p for _, gap in looks], 1 - statistics.CONFIDENCE)
    return [
        replace(comparison, verdict="improved", reason=f"{percent(-gap.drop)} better than {comparison.against}.")
        if significant and gap.drop is not None and -gap.drop > gap.criteria.tolerance / 4
        else comparison
        for (comparison, gap), significant in zip(looks, gained, strict=True)
    ]


def floor_shortfall(trials: Iterable[Trial], criteria: Criteria) -> tuple[float, float]:
    """How far the mean score is on the wrong side of the floor, and the p of that."""
    scores = oriented(finished_scores(trials), criteria)
    if criteria.floor is None or not scores:
        return -math.inf, 1.0
    [floor] = oriented([criteria.floor], criteria)
    return floor - statistics.mean(scores), statistics.below_p(scores, floor)


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if abs(share) < 100 else "over 10,000%"


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)
