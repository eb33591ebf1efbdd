"""The thresholds of a verdict, and what two lists of scores say about one case. See docs/checking/statistics.md."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rlrun import stats
from rlrun.release.record.model import (
    CaseResult,
    CaseVerdict,
    Comparison,
    Criteria,
    Trial,
    finished_scores,
    suite_settings,
)
from rlrun.release.suite.cases import MAX_SEEDS
from rlrun.release.verdict.changes import curve_divergence, paired_trials, what_changed
from rlrun.release.verdict.early_stops import different_final_steps

# Each gate's share of the 5% of healthy releases that may fail. The pooled gates, in pooling.py, take another 1%.
CASES_ALPHA = 0.02
OUTSIDE_ALPHA = 0.01
FLOORS_ALPHA = 0.005
TIME_ALPHA = 0.005

SCREEN_ALPHA = 0.1
FUTILITY_ALPHA = 0.2  # above this p, more seeds are unlikely to confirm a drop

NEEDS_SCALE = (
    "The baseline's score is about zero or no better than random, so a drop cannot be put as a percentage. "
    "Give the case a `scale`: the number of points that count as 100%."
)
OUT_OF_BUDGET = "The budget ran out: repeat the command with a higher --budget, or with none."

Finding = tuple[CaseVerdict, str]


@dataclass(frozen=True, kw_only=True)
class Effect:
    """How far new scores lie below old ones. `drop`, `bound` and `noise` are shares, and None without a scale."""

    criteria: Criteria
    old: list[float]  # see `higher_is_better`
    new: list[float]
    p: float | None  # of a fall; None with a single seed
    gain_p: float | None
    drop: float | None
    bound: float | None
    noise: float | None  # of the difference between one old and one new seed
    confidence: float = stats.CONFIDENCE  # of the bound

    @property
    def above_min_effect(self) -> bool:
        """Whether the drop, if real, is large enough to fail a release."""
        if self.drop is None:
            return stats.mean(self.new) < stats.mean(self.old)
        return self.drop > self.criteria.tolerance / 4

    def looks_worse(self, alpha: float) -> bool:
        large = self.drop is not None and self.drop > self.criteria.tolerance
        return self.above_min_effect and (large or self.p is None or self.p <= alpha)

    @property
    def suspect(self) -> bool:
        return self.looks_worse(SCREEN_ALPHA)

    @property
    def ruled_out(self) -> bool:
        """Whether a drop beyond the tolerance is."""
        return self.bound is not None and self.bound <= self.criteria.tolerance

    @property
    def nearly_cleared(self) -> bool:
        """Whether a few more seeds could rule out a drop. At a ceiling that takes many, whatever they score."""
        return not _at_ceiling(self.old, self.new) and (self.drop is None or self.drop <= self.criteria.tolerance)

    @property
    def fully_separated(self) -> bool:
        """Whether it is beyond the tolerance, with no overlap. If a test still cannot confirm it, seeds are lacking."""
        return self.drop is not None and self.drop > self.criteria.tolerance and max(self.new) < min(self.old)


def higher_is_better(scores: Iterable[float], criteria: Criteria) -> list[float]:
    """`scores` such that higher is better, and small enough for their sums to stay finite."""
    sign = -1 if criteria.lower_is_better else 1
    return [sign * max(-1e150, min(score, 1e150)) for score in scores]


def _scale(old: Sequence[float], criteria: Criteria) -> float | None:
    if criteria.scale is not None:
        return criteria.scale
    centre = stats.mean(old)
    scale = abs(centre) if criteria.random is None else centre - higher_is_better([criteria.random], criteria)[0]
    return scale if scale > max(2 * stats.standard_error(old), 1e-12) else None


def training_criteria(old: Iterable[Trial], criteria: Criteria) -> Criteria:
    """For a train case's mean training return, which gets the scale of the case's own score in the `old` runs.

    A mean over the whole run can lie near a random policy's, and would make a share of that distance mostly noise.
    """
    return replace(criteria, floor=None, scale=_scale(higher_is_better(finished_scores(old), criteria), criteria))


def measure(
    old_trials: Iterable[Trial], new_trials: Iterable[Trial], criteria: Criteria, confidence: float = stats.CONFIDENCE
) -> Effect:
    """Each side needs a finished trial."""
    old, new = (higher_is_better(finished_scores(trials), criteria) for trials in (old_trials, new_trials))
    p, gain_p, fall = stats.monotone_welch(old, new, confidence) if min(len(old), len(new)) > 1 else (None, None, None)
    effect = Effect(criteria=criteria, old=old, new=new, p=p, gain_p=gain_p, drop=None, bound=None, noise=None)
    if (scale := _scale(old, criteria)) is None:
        return effect
    drop = (stats.mean(old) - stats.mean(new)) / scale
    bound = None if fall is None else fall / scale
    if bound is not None and _at_ceiling(old, new):
        # Scores at a ceiling have no spread, which says nothing of the seeds that would collapse.
        # Repeated looks cost nothing here: to see no collapse at a later one is to have seen none at the earlier ones.
        bound = max(bound, drop + (1 - drop) * stats.unseen_share(len(new)))
    noise = math.sqrt(2) * max(stats.std(old), stats.std(new)) / scale
    return replace(effect, drop=drop, bound=bound, noise=noise, confidence=confidence)


def with_old_winsorised(effect: Effect) -> Effect:
    """`effect`, with the bound that it has if the lowest old score is raised to the next, where that bound is smaller.

    One collapsed old seed adds more to the spread than it takes from the mean. To raise it only makes the drop larger.
    """
    if effect.bound is None or _at_ceiling(effect.old, effect.new):
        return effect
    _, *others = sorted(effect.old)
    old = [others[0], *others]
    if (scale := _scale(old, effect.criteria)) is None:
        return effect
    df = min(len(old), len(effect.new)) - 1
    fall = stats.mean(old) - stats.lower_bound(effect.new, effect.confidence, stats.standard_error(old), df)
    return replace(effect, bound=min(effect.bound, fall / scale))


def _at_ceiling(old: list[float], new: list[float]) -> bool:
    """Whether most old seeds share their highest score, and the new ones have not all passed it."""
    return 2 * old.count(max(old)) > len(old) and min(new) <= max(old)


def _seeds_to_clear(effect: Effect) -> int:
    """About how many seeds would confirm the drop or rule out one of the tolerance, if the scores stay as they are."""
    room = max(effect.criteria.tolerance - max(effect.drop or 0, 0), effect.drop or 0)
    seeds = stats.seeds_for(room, effect.noise or 0, 1 - effect.confidence, power=0.8)
    if _at_ceiling(effect.old, effect.new) and room < 1:
        seeds = max(seeds, math.log(1 - stats.CONFIDENCE) / math.log(1 - room))
    return 5 * math.ceil(min(max(seeds, 1.5 * len(effect.new)), MAX_SEEDS) / 5)


def with_figures(comparison: Comparison, effect: Effect) -> Comparison:
    old_mean, new_mean = higher_is_better([stats.mean(effect.old), stats.mean(effect.new)], effect.criteria)
    p = None if effect.p is None else max(effect.p, stats.smallest_p(len(effect.old), len(effect.new)))
    return replace(comparison, old_mean=old_mean, new_mean=new_mean, drop=effect.drop, bound=effect.bound, p=p)


def not_regressed(
    comparison: Comparison, effect: Effect, preface: str = "", fix: str = "check again with --seeds {}"
) -> Comparison:
    """`pass` if `effect` rules out a drop beyond the tolerance, else `inconclusive`. `fix` gets the seeds to try."""
    if effect.drop is None:
        reason = NEEDS_SCALE
    elif effect.bound is None:
        reason = "A single seed cannot rule out a drop. Check again with --seeds 5."
    elif effect.ruled_out:
        reason = f"A drop of over {percent(effect.criteria.tolerance)} is ruled out."
    else:
        reason = (
            f"A drop of up to {percent(effect.bound)} is still possible, and the tolerance is "
            f"{percent(effect.criteria.tolerance)}. More seeds would narrow it: {fix.format(_seeds_to_clear(effect))}."
        )
    verdict = "pass" if effect.ruled_out else "inconclusive"
    return replace(with_figures(comparison, effect), verdict=verdict, reason=sentences(preface, reason))  # type: ignore[arg-type]


def regressed(comparison: Comparison, effect: Effect, p: float, evidence: str) -> Comparison:
    size = "Worse" if effect.drop is None else f"{percent(effect.drop)} worse"
    least = stats.smallest_p(len(effect.old), len(effect.new))
    reason = f"{size} than {comparison.against} {evidence} ({p_text(p, least)})."
    reason = sentences(reason, NEEDS_SCALE if effect.drop is None else "")
    return replace(with_figures(comparison, effect), verdict="regressed", p=max(p, least), reason=reason)


def p_text(p: float, least: float = 1 / stats.SHUFFLES) -> str:
    """A p below the `least` that the seeds can show rests on a model alone, and is given as a limit."""
    return f"p = {p:.1g}" if p > least else f"p <= {_rounded_up(least):.1g}"


def _rounded_up(value: float) -> float:
    unit = 10 ** math.floor(math.log10(value))
    return unit * math.ceil(round(value / unit, 6))


def too_few_seeds(comparison: Comparison, effect: Effect, fix: str) -> Comparison:
    """No answer for a `fully_separated` effect, which no scores could have confirmed."""
    seen = f"Every seed is worse than each of {comparison.against}'s, by {percent(effect.drop or 0)} on average"
    reason = f"{seen}, but {len(effect.new)} seeds against {len(effect.old)} are too few to confirm any drop. {fix}"
    return replace(with_figures(comparison, effect), verdict="incomplete", reason=reason)


def first_look(old: CaseResult, new: CaseResult) -> tuple[Comparison, Effect | None]:
    """What the screening seeds say, short of an accusation. There is an effect unless they leave nothing to test."""
    changes = what_changed(old.conditions, new.conditions)
    comparison = Comparison(against=old.code.tag, verdict="not_comparable", old_scores=old.scores, changes=changes)
    if {trial.status for trial in old.trials} == {"lost"}:  # unlike a crash, this says nothing about the older code
        reason = f"No run of {old.code.tag} gave an answer: {old.trials[0].error}"
        return replace(comparison, verdict="incomplete", reason=reason), None
    if obstacle := _obstacle(old, new, comparison):
        return replace(comparison, reason=obstacle), None
    effect = measure(old.trials, new.trials, new.criteria)
    if len(effect.new) < len(new.trials):
        return replace(with_figures(comparison, effect), verdict="incomplete"), None
    if identical(old.trials, new.trials, is_unchanged(old, new, comparison)):
        pairs = paired_trials(old.trials, new.trials)
        effect = measure([it for it, _ in pairs], [it for _, it in pairs], new.criteria)
        return replace(with_figures(comparison, effect), verdict="identical", drop=0.0, bound=0.0, p=None), None
    steps, divergence = different_final_steps(old.trials, new.trials), curve_divergence(old.trials, new.trials)
    return not_regressed(replace(comparison, final_steps=steps, parting=divergence), effect), effect


def is_unchanged(old: CaseResult, new: CaseResult, comparison: Comparison) -> bool:
    """Whether both releases have the same files, settings and packages."""
    return old.code.snapshot is not None and old.code.snapshot == new.code.snapshot and not comparison.changes


def _obstacle(old: CaseResult, new: CaseResult, comparison: Comparison) -> str | None:
    """Why the scores cannot be set side by side, and what to do about it."""
    if not finished_scores(new.trials):
        return f"No seed of {new.code.tag} has a score."
    if not finished_scores(old.trials):
        return (
            f"The baseline is broken, and not {new.code.tag}: no seed of {old.code.tag} has a score. "
            f"{old.trials[0].error or 'No cause was recorded.'}\nName another baseline with --baseline. If the case is "
            f"newer than {old.code.tag}, set its `since` in the suite. If {old.code.tag} needs another command, put "
            "that under the case's `before`."
        )
    check = f"rlrun release-check --tag {new.code.tag} --baseline {old.code.tag}"
    if old.conditions.task and new.conditions.task:  # a CSV file names no task
        if task := [change for change in comparison.changes if change.kind == "task"]:
            changed = ", ".join(f"{it.name} from {it.old} to {it.new}" for it in task)
            if "env.id" in new.conditions.task:
                return f"The task changed: {changed}. To give both releases one task, set it in the case's `train`."
            return (
                f"The way of scoring changed: {changed}. If {old.code.tag} logs its score under another name, put "
                f"that under the case's `before`. To score both releases in today's way, run: {check}"
            )
    elif old.conditions.settings and new.conditions.settings:
        return f"One of the records does not say which task was run. To find out, run: {check}"
    # Under one command, the final step is the code's own choice, and so a part of its result.
    same_command = suite_settings(old.conditions.settings) == suite_settings(new.conditions.settings)
    if not same_command and (steps := different_final_steps(old.trials, new.trials)):
        return (
            f"The releases ran different commands, and the final step changed from {steps[0]:,.0f} to {steps[1]:,.0f}. "
            f"Give both the same budget in the suite, and run: {check}"
        )
    return None


def identical(old: Sequence[Trial], new: Sequence[Trial], unchanged: bool = False) -> bool:
    """Whether every seed that both have gave the same fingerprint and score. `unchanged`: code and conditions are."""
    pairs = paired_trials(old, new)
    if not pairs or any(a.score is None or (a.score, a.fingerprint) != (b.score, b.fingerprint) for a, b in pairs):
        return False
    # Without fingerprints, equal scores could be a ceiling that both reach, unless they vary by seed.
    telling = unchanged or len({a.score for a, _ in pairs}) > 2
    return pairs[0][0].fingerprint is not None or (len(pairs) == len(new) and telling)


def percent(share: float, signed: bool = False) -> str:
    """For a sentence, as in 20%; `signed`, for a table's column, as in +20.0%."""
    if signed:
        return f"{share:+,.1%}" if round(share, 3) else "0.0%"
    return f"{share:.1%}".replace(".0%", "%") if abs(share) < 100 else "over 10,000%"


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)
