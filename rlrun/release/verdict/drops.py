"""The sequential test of one score against one older release: confirm a drop, clear it, or ask for more seeds.

A drop is confirmed on the fresh seeds alone, since the screening seeds were picked for looking bad. Those do count
towards ruling it out, since a few fresh seeds can miss a collapse that the screening has shown.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from rlrun import stats
from rlrun.release.record.model import Comparison, Trial, finished_scores
from rlrun.release.verdict import rules, sequential
from rlrun.release.verdict.changes import paired_trials
from rlrun.release.verdict.matches import Match
from rlrun.release.verdict.protocol import Request
from rlrun.release.verdict.rules import Effect
from rlrun.release.verdict.sequential import Look, Need

OUTSIDE = (
    "{} no longer gives its recorded scores either, so the drop comes from outside the repository. "
    "Look at what changed in the packages, the data or the hardware."
)


class Alphas(NamedTuple):
    """One score's part of each gate's false alarms, over all of its looks."""

    fresh: float
    record: float


class _Result(NamedTuple):
    comparison: Comparison
    settled: bool = True  # False: another look is worth its runs


def weight(match: Match) -> float:
    """The worse a score looks, the more of the false alarms it gets. The fresh seeds have no say in this."""
    p = match.effect.p if match.effect else None
    return 1 / max(rules.SCREEN_ALPHA if p is None else p, 0.02)


def requests(match: Match, seeds: int) -> list[Request]:
    """Fresh seeds in both releases, and recorded ones again, to see if the older release still gives its scores."""
    scores = finished_scores(match.recorded)
    tied = match.suspect and len(set(scores)) < len(scores)  # then one equal score may be a ceiling, and shows little
    replays = [Request(match.old.code, match.name, trial.index) for trial in match.recorded[: None if tied else 1]]
    old, new = (sequential.fresh_requests(case.code, match.name, seeds) for case in (match.old, match.new))
    return [*replays, *old, *new]


def up_to(match: Match, seeds: int) -> Match:
    """`match` with only its first fresh seeds. Other tests may have asked for more, and for reasons of their own."""
    comparison = replace(match.comparison, old_fresh=match.comparison.old_fresh[:seeds])
    return replace(match, new=replace(match.new, fresh=match.new.fresh[:seeds]), comparison=comparison)


def replays_differ(match: Match) -> bool:
    return any(a.score != b.score for a, b in paired_trials(match.recorded, match.comparison.old_replayed))


def obstacle(match: Match) -> str | None:
    """Why the older release gave too few fresh scores to be compared with."""
    fresh = match.comparison.old_fresh
    unscored = [trial for trial in fresh if trial.score is None]
    if 2 * len(unscored) < len(fresh) and all(trial.status == "failed" for trial in unscored):
        return None
    return f"{match.comparison.against} could not be run again: {unscored[0].error}"


def fresh_effect(match: Match) -> Effect:
    return rules.measure(match.comparison.old_fresh, match.new.fresh, match.new.criteria)


def overall_effect(match: Match, confidence: float = stats.CONFIDENCE) -> Effect:
    """Of the screening seeds and the fresh ones together."""
    old, new = match.recorded + match.comparison.old_fresh, match.new.trials + match.new.fresh
    return rules.measure(old, new, match.new.criteria, confidence)


def effect_on_record(match: Match) -> Effect:
    """Of all that ran today, in either release, against the recorded scores."""
    return rules.measure(match.recorded, match.new.fresh + match.comparison.old_fresh, match.new.criteria)


def confirm(match: Match, trials: Mapping[Request, Trial], alphas: Alphas) -> tuple[Comparison, Need | None]:
    """What the latest look shows, and the runs that the next one needs. Without them, the comparison stands."""
    assert match.effect
    if any(trial.score is None for trial in match.new.fresh):
        return replace(match.comparison, verdict="incomplete", reason=""), None
    looks = sequential.looks(match.new.criteria, len(match.new.trials), match.effect.nearly_cleared)
    runs = [requests(match, look.seeds) for look in looks]
    done = sequential.looks_done(runs, trials)
    seen = up_to(match, looks[done - 1].seeds if done else 0)
    if done:
        comparison, settled = _look(seen, looks[done - 1], alphas)
        comparison = replace(comparison, old_fresh=match.comparison.old_fresh)
        if settled or done == len(looks):
            return comparison, None
    else:
        comparison = match.comparison
    return _cut_short(seen, comparison), Need(runs[done], runs[-1])


def _cut_short(match: Match, comparison: Comparison) -> Comparison:
    """The verdict if the budget allows no further look. There is no answer while the score looks worse."""
    effect = overall_effect(match)
    if effect.suspect or comparison.verdict == "incomplete":
        size = "worse" if effect.drop is None or effect.drop <= 0 else f"{rules.percent(effect.drop)} worse"
        reason = f"The score looks {size} than {comparison.against}, which is not confirmed. {rules.OUT_OF_BUDGET}"
        return replace(rules.with_figures(comparison, effect), verdict="incomplete", reason=reason)
    return replace(comparison, verdict="inconclusive", reason=f"A drop is not ruled out. {rules.OUT_OF_BUDGET}")


def _look(match: Match, look: Look, alphas: Alphas) -> _Result:
    if why := obstacle(match):
        return _without_older_release(match, why, alphas.record * look.share)
    criteria, comparison = match.new.criteria, match.comparison
    # Where the look has two bounds, they share its chance of error.
    confidence = 1 - (look.bound_alpha / 2 if look.share else look.bound_alpha)
    fresh = rules.with_old_winsorised(rules.measure(comparison.old_fresh, match.new.fresh, criteria, confidence))
    seeds = f"{len(fresh.new)} fresh seeds"
    if p := _significant_p(fresh, alphas.fresh * look.share):
        return _Result(rules.regressed(comparison, fresh, p, f"on {seeds}"))
    if fresh.fully_separated:
        return _Result(rules.too_few_seeds(comparison, fresh, "Raise the case's `max_confirm_seeds`."), False)

    overall = rules.with_old_winsorised(overall_effect(match, confidence))
    # One collapsed screening seed widens the overall bound for long. Enough fresh seeds outweigh one, but not several.
    outweighed = overall.drop is not None and overall.drop <= criteria.tolerance / 2
    effect = fresh if look.share and outweighed and fresh.ruled_out else overall
    preface = f"The score looked worse, but {seeds} did not confirm that." if match.suspect else f"{seeds} were added."
    comparison = rules.not_regressed(comparison, effect, preface, "raise the case's `max_confirm_seeds` to {}")
    # Without a scale no bound can clear it, so only a drop that may yet be confirmed is worth more seeds.
    futile = not all(it.looks_worse(rules.FUTILITY_ALPHA) for it in (fresh, overall))
    result = _Result(comparison, futile and (effect.ruled_out or effect.drop is None))
    return _against_record(match, result, look, alphas.record) if replays_differ(match) else result


def _significant_p(effect: Effect, alpha: float) -> float | None:
    if not effect.above_min_effect or stats.smallest_p(len(effect.old), len(effect.new)) > alpha:
        return None
    p = stats.permutation_p(effect.old, effect.new)
    return p if p <= alpha else None


def _without_older_release(match: Match, why: str, alpha: float) -> _Result:
    """The fresh seeds against the recorded scores, which can confirm a drop and never clears one."""
    effect = rules.measure(match.recorded, match.new.fresh, match.new.criteria)
    if p := _significant_p(effect, alpha):
        comparison = rules.regressed(match.comparison, effect, p, "by its recorded scores")
        return _Result(replace(comparison, reason=rules.sentences(comparison.reason, why)))
    if match.suspect or effect.suspect:
        comparison = replace(match.comparison, verdict="incomplete", reason=f"The score looks worse, and {why}")
    else:
        comparison = replace(match.comparison, reason=rules.sentences(match.comparison.reason, why))
    # A baseline that crashes now and then may have done so in most of a few seeds.
    old = match.comparison.old_fresh
    unlucky = bool(finished_scores(old)) and all(trial.status != "lost" for trial in old)
    return _Result(comparison, not (effect.suspect or unlucky))


def _against_record(match: Match, result: _Result, look: Look, alpha: float) -> _Result:
    """Today's runs of both releases against the recorded scores, which the older release no longer gives."""
    comparison, criteria = result.comparison, match.new.criteria
    tag, today = comparison.against, effect_on_record(match)
    effect = rules.measure(match.recorded, match.new.trials + match.new.fresh, criteria)
    p = _significant_p(today, alpha * look.share)
    if p and effect.above_min_effect and rules.measure(match.recorded, comparison.old_fresh, criteria).above_min_effect:
        comparison = rules.regressed(comparison, effect, p, "by its recorded scores")
        return _Result(
            replace(comparison, outside=True, reason=rules.sentences(comparison.reason, OUTSIDE.format(tag)))
        )
    if today.fully_separated and not p:
        fix = (
            f"{tag} no longer gives its recorded scores either. Find the cause, or record it anew: "
            f"rlrun release-check --tag {tag} --fresh"
        )
        return _Result(rules.too_few_seeds(comparison, effect, fix), False)
    doubted = rules.not_regressed(comparison, effect, f"{tag} no longer gives its recorded scores.")
    if comparison.verdict == "pass" and doubted.verdict != "pass":
        return _Result(doubted, False)
    # The record does not grow, so further looks can only sharpen a result that is nearly significant.
    promising = _significant_p(today, rules.OUTSIDE_ALPHA) is not None if look.share else today.suspect
    return _Result(comparison, result.settled and not promising)
