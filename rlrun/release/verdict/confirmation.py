"""What the fresh seeds show about the scores of the suspects."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from rlrun import stats
from rlrun.release.record.model import CaseResult, Comparison, Pooled, Revision, Trial, finished_scores, suite_settings
from rlrun.release.record.views import trials_by
from rlrun.release.verdict import blame, pooling, rules
from rlrun.release.verdict.changes import paired_trials
from rlrun.release.verdict.matches import Match
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request
from rlrun.release.verdict.rules import Effect
from rlrun.release.verdict.suspects import Against, Screening

_OUTSIDE = "{} no longer gives its recorded scores either, so the drop comes from outside the repository."


def confirm(screening: Screening, trials: Mapping[Request, Trial]) -> Screening:
    """`screening` with `trials` in its cases and comparisons, and each suspicion about a score settled by them."""
    fresh: dict[tuple[Revision, str], list[Trial]] = defaultdict(list)
    replayed: dict[tuple[Revision, str], list[Trial]] = defaultdict(list)
    for request in sorted(trials, key=lambda it: it.index):
        kind = fresh if request.index >= FIRST_FRESH_INDEX else replayed
        kind[request.revision, request.case].append(trials[request])
    cases = {name: replace(case, fresh=fresh[case.code, name]) for name, case in screening.new.cases.items()}
    matches = []
    for match in screening.scores:
        old_fresh, old_replayed = (trials_by(it[match.old.code, match.name], match.score) for it in (fresh, replayed))
        comparison = replace(match.comparison, old_fresh=old_fresh, old_replayed=old_replayed)
        matches.append(replace(match, comparison=comparison))
    cases = _without_shared_crashes(cases, [match for match in matches if match.score is None])
    matches = [_with_runs(match, cases[match.name]) for match in matches]
    matches = [
        replace(match, comparison=_unless_other_command(comparison))
        for match, comparison in zip(matches, _confirm_suspects(matches), strict=True)
    ]
    split = len(screening.baseline.scores)
    return replace(
        screening,
        new=replace(screening.new, cases=cases),
        baseline=_with_matches(screening.baseline, matches[:split]),
        reference=_with_matches(screening.reference, matches[split:]),
    )


def _with_runs(match: Match, case: CaseResult) -> Match:
    trials, fresh = trials_by(case.trials, match.score), trials_by(case.fresh, match.score)
    return replace(match, new=replace(match.new, trials=trials, fresh=fresh))


def _without_shared_crashes(cases: dict[str, CaseResult], matches: list[Match]) -> dict[str, CaseResult]:
    """A crash is no fault of the release if nothing ran, and an older release crashes alike today in any case."""
    cases = dict(cases)
    for match in matches:
        old, name, why = match.comparison, match.name, blame.shared_with(match.comparison.against)
        if blame.crash_alike(old.old_replayed, match.new.trials):
            lone = [other for other in cases if all(it.name != other for it in matches)]
            for other in (it for it in (name, *lone) if blame.crash_alike(old.old_replayed, cases[it].trials)):
                cases[other] = replace(cases[other], trials=blame.excused(cases[other].trials, why))
        elif blame.crash_alike(old.old_fresh, cases[name].fresh):
            cases[name] = replace(cases[name], fresh=blame.excused(cases[name].fresh, why))
        elif blame.vary_in_length(match.old.trials, cases[name].trials):
            why = f"The runs of {old.against} differ in length too."
            cases[name] = replace(cases[name], trials=blame.excused(cases[name].trials, why))
        elif finished_scores(match.old.trials) and blame.causes(match.old.trials) & blame.causes(cases[name].trials):
            why = f"Some runs of {old.against} failed in the same way, so the fault is older than this release."
            cases[name] = replace(cases[name], trials=blame.explained(cases[name].trials, why))
    return cases


def _unless_other_command(comparison: Comparison) -> Comparison:
    """Scores that an older release gave under another suite neither clear a case nor fail it."""
    if comparison.verdict not in ("pass", "improved", "regressed"):
        return comparison
    if not suite_settings({change.name: change for change in comparison.changes}):
        return comparison
    reason = (
        f"The scores of {comparison.against} are from the suite as it was then, since it cannot run today's. "
        "Give the case a `before` with a command that it can run."
    )
    if comparison.verdict == "regressed":
        return replace(comparison, verdict="incomplete", reason=f"It looks worse. {reason}")
    return replace(comparison, verdict="inconclusive", reason=reason)


def _replays_differ(match: Match) -> bool:
    return any(a.score != b.score for a, b in paired_trials(match.recorded, match.comparison.old_replayed))


def _obstacle(match: Match) -> str | None:
    """Why the older release gave too few fresh scores to be compared with."""
    fresh = match.comparison.old_fresh
    unscored = [trial for trial in fresh if trial.score is None]
    if 2 * len(unscored) < len(fresh) and all(trial.status == "failed" for trial in unscored):
        return None
    return f"{match.comparison.against} could not be run again: {unscored[0].error}"


def _fresh_effect(match: Match) -> Effect:
    return rules.measure(match.comparison.old_fresh, match.new.fresh, match.new.criteria)


def _effect_on_record(match: Match) -> Effect:
    """Of all that ran today, in either release, against the recorded scores."""
    return rules.measure(match.recorded, match.new.fresh + match.comparison.old_fresh, match.new.criteria)


def _confirm_suspects(matches: list[Match]) -> list[Comparison]:
    """Judge on the fresh seeds alone: the screening seeds were picked for looking bad."""
    comparisons, tested = [match.comparison for match in matches], sum(match.effect is not None for match in matches)
    effects: dict[int, Effect] = {}
    for i, match in enumerate(matches):
        if not match.suspect:
            continue
        if any(trial.score is None for trial in match.new.fresh):
            comparisons[i] = replace(match.comparison, verdict="incomplete", reason="")
        elif _obstacle(match):
            comparisons[i] = _test_against_record(match, match.comparison, tested)
        else:
            effects[i] = _fresh_effect(match)
    p_values = [stats.permutation_p(it.old, it.new) if it.above_min_effect else 1.0 for it in effects.values()]
    for (i, effect), p, fell in zip(effects.items(), p_values, stats.holm(p_values, rules.CASES_ALPHA), strict=True):
        seeds = f"{len(effect.new)} fresh seeds"
        if fell:
            comparisons[i] = rules.regressed(comparisons[i], effect, p, f"on {seeds}")
        elif effect.fully_separated:
            comparisons[i] = rules.too_few_seeds(comparisons[i], effect, "Raise the case's `max_confirm_seeds`.")
        else:
            preface = f"It looked worse, but {seeds} did not confirm it."
            comparisons[i] = rules.not_regressed(comparisons[i], effect, preface)
            if _replays_differ(matches[i]):
                comparisons[i] = _test_against_record(matches[i], comparisons[i], tested)
    return comparisons


def _test_against_record(match: Match, comparison: Comparison, tested: int) -> Comparison:
    """Test today's runs against the recorded scores, for a baseline that no longer gives them or cannot be run.

    The screen picked this record for being high, perhaps by luck, so the test is corrected over all `tested` cases.
    """
    obstacle, criteria = _obstacle(match), match.new.criteria
    effect = rules.measure(match.recorded, match.new.fresh, criteria)
    together = effect if obstacle else _effect_on_record(match)
    p = stats.permutation_p(together.old, together.new)
    fell = effect.above_min_effect and p <= rules.OUTSIDE_ALPHA / tested
    if obstacle and not fell:
        return replace(comparison, verdict="incomplete", reason=f"It looks worse, and {obstacle}")
    if fell and (obstacle or rules.measure(match.recorded, comparison.old_fresh, criteria).above_min_effect):
        comparison = rules.regressed(comparison, effect, p, "by its record")
        reason = rules.sentences(comparison.reason, obstacle or _OUTSIDE.format(comparison.against))
        return replace(comparison, outside=not obstacle, reason=reason)
    if together.fully_separated and not fell:
        fix = (
            f"{comparison.against} no longer gives its recorded scores either. Find the cause, or record it anew: "
            f"rlrun release-check --tag {comparison.against} --fresh"
        )
        return rules.too_few_seeds(comparison, effect, fix)
    doubted = rules.not_regressed(comparison, effect, f"{comparison.against} no longer gives its recorded scores.")
    return doubted if comparison.verdict == "pass" and doubted.verdict != "pass" else comparison


def _with_matches(against: Against, matches: list[Match]) -> Against:
    shared = [match for match in matches if match.score is None and match.name in against.pooled_suspects]
    pooled = _confirm_pool(against.pooled, shared) if against.pooled and shared else against.pooled
    return Against(against.old, matches, pooled)


def _confirm_pool(screened: Pooled, matches: list[Match]) -> Pooled:
    obstacles = [
        _obstacle(match) or f"{match.name} has runs without a score."
        for match in matches
        if _obstacle(match) or any(trial.score is None for trial in match.new.fresh)
    ]
    if obstacles:
        reason = f"The cases seem to share a drop, which fresh seeds could not test. {obstacles[0]}"
        return replace(screened, verdict="incomplete", reason=reason)
    pooled = pooling.pool(screened.against, {it.name: _fresh_effect(it) for it in matches}, pooling.CONFIRM_ALPHA)
    pooled = pooled or replace(screened, verdict="pass", reason="")
    if pooled.verdict == "pass" and any(map(_replays_differ, matches)):
        effects = {it.name: _effect_on_record(it) for it in matches}
        today = pooling.pool(screened.against, effects, pooling.OUTSIDE_ALPHA)
        if today and today.verdict == "regressed":
            return replace(today, outside=True, reason=rules.sentences(today.reason, _OUTSIDE.format(today.against)))
    return pooled
