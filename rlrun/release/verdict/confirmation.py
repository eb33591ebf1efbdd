"""What the fresh seeds show so far at every gate, and which runs the open tests need next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from rlrun.release.record.model import CaseResult, Comparison, Pooled, Revision, Trial, finished_scores
from rlrun.release.record.views import trials_by
from rlrun.release.verdict import blame, drops, floors, pooling, rules, sequential
from rlrun.release.verdict.matches import Match
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request
from rlrun.release.verdict.rules import Finding
from rlrun.release.verdict.sequential import Need
from rlrun.release.verdict.suspects import Against, Screening


class Confirmation(NamedTuple):
    """A test that is still open has the verdict that stands if the budget allows no more runs."""

    screening: Screening  # with the fresh runs in its cases, and with what they show in its comparisons
    floors: dict[str, Finding]  # by case
    needs: list[Need]  # the most urgent first


def confirm(screening: Screening, trials: Mapping[Request, Trial]) -> Confirmation:
    cases, matches = _with_trials(screening, trials)
    tested = _confirm_drops(matches, trials)
    matches = [
        replace(match, comparison=_unless_other_command(match, comparison))
        for match, (comparison, _) in zip(matches, tested, strict=True)
    ]
    split = len(screening.baseline.scores)
    baseline, baseline_need = _with_matches(screening.baseline, matches[:split], trials)
    reference, reference_need = _with_matches(screening.reference, matches[split:], trials)
    missed = {name: floors.confirm(name, cases[name], trials, len(screening.floors)) for name in screening.floors}

    by_urgency = sorted(zip(matches, tested, strict=True), key=lambda it: -drops.weight(it[0]))
    needs = [
        *_crash_checks(screening, trials),
        *(need for match, (_, need) in by_urgency if match.suspect),
        *(need for _, need in missed.values()),
        baseline_need,
        reference_need,
        *(need for match, (_, need) in by_urgency if not match.suspect),
    ]
    return Confirmation(
        replace(screening, new=replace(screening.new, cases=cases), baseline=baseline, reference=reference),
        {name: finding for name, (finding, _) in missed.items() if finding},
        [need for need in needs if need],
    )


def _with_trials(screening: Screening, trials: Mapping[Request, Trial]) -> tuple[dict[str, CaseResult], list[Match]]:
    fresh: dict[tuple[Revision, str], list[Trial]] = defaultdict(list)
    replayed: dict[tuple[Revision, str], list[Trial]] = defaultdict(list)
    for request, trial in sorted(trials.items(), key=lambda it: it[0].index):
        kind = fresh if request.index >= FIRST_FRESH_INDEX else replayed
        kind[request.revision, request.case].append(trial)
    cases = {name: replace(case, fresh=fresh[case.code, name]) for name, case in screening.new.cases.items()}
    matches = []
    for match in screening.scores:
        old_fresh, old_replayed = (trials_by(it[match.old.code, match.name], match.score) for it in (fresh, replayed))
        comparison = replace(match.comparison, old_fresh=old_fresh, old_replayed=old_replayed)
        matches.append(replace(match, comparison=comparison))
    cases = _without_shared_crashes(cases, [match for match in matches if match.score is None])
    return cases, [_with_runs(match, cases[match.name]) for match in matches]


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


def _crash_checks(screening: Screening, trials: Mapping[Request, Trial]) -> Iterator[Need]:
    """Where no seed of a case has a score, one run shows whether the older release still runs here."""
    for match in (it for it in screening.matches if not finished_scores(it.new.trials)):
        runs = [Request(match.old.code, match.name, it.index) for it in match.new.trials if it.status == "failed"][:1]
        if not sequential.has_run(runs, trials):
            yield Need(runs, runs)


def _unless_other_command(match: Match, comparison: Comparison) -> Comparison:
    """Scores that an older release gave under another suite neither clear a case nor fail it."""
    if comparison.verdict not in ("pass", "improved", "regressed") or not match.other_command:
        return comparison
    reason = (
        f"The scores of {comparison.against} are from the suite as it was then, since it cannot run today's. "
        f"Give the case a `before` with a command that {comparison.against} can run."
    )
    if comparison.verdict == "regressed":
        return replace(comparison, verdict="incomplete", reason=f"The score looks worse. {reason}")
    return replace(comparison, verdict="inconclusive", reason=reason)


def _confirm_drops(matches: list[Match], trials: Mapping[Request, Trial]) -> list[tuple[Comparison, Need | None]]:
    """The open scores share the gate's false alarms: a weighted Bonferroni correction."""
    total = sum(drops.weight(match) for match in matches if match.needs_seeds)
    # The screen picks a record for being high, perhaps by luck, so a test against it is corrected over all scores.
    record_alpha = rules.OUTSIDE_ALPHA / max(1, sum(match.effect is not None for match in matches))
    return [
        drops.confirm(match, trials, drops.Alphas(rules.CASES_ALPHA * drops.weight(match) / total, record_alpha))
        if match.needs_seeds
        else (match.comparison, None)
        for match in matches
    ]


def _with_matches(
    against: Against, matches: list[Match], trials: Mapping[Request, Trial]
) -> tuple[Against, Need | None]:
    shared = [match for match in matches if match.score is None and match.name in against.pooled_suspects]
    if not (against.pooled and shared):
        return Against(against.old, matches, against.pooled), None
    for look in range(1, pooling.LOOKS + 1):
        seeds = [(match, pooling.confirming_seeds(len(shared), match.new.criteria, look)) for match in shared]
        runs = [request for it in seeds for request in drops.requests(*it)]
        if not sequential.has_run(runs, trials):
            reason = f"The cases seem to share a drop, which is not confirmed. {rules.OUT_OF_BUDGET}"
            pooled = replace(against.pooled, verdict="incomplete", reason=reason)
            return Against(against.old, matches, pooled), Need(runs, _most_pooled_runs(shared))
        pooled = _confirm_pool(against.pooled, [drops.up_to(*it) for it in seeds])
        if pooled.verdict != "pass" or pooled.p > pooling.SCREEN_ALPHA:
            break
    return Against(against.old, matches, pooled), None


def _most_pooled_runs(shared: list[Match]) -> list[Request]:
    seeds = ((it, pooling.confirming_seeds(len(shared), it.new.criteria, pooling.LOOKS)) for it in shared)
    return [request for it in seeds for request in drops.requests(*it)]


def _confirm_pool(screened: Pooled, matches: list[Match]) -> Pooled:
    obstacles = [
        drops.obstacle(match) or f"{match.name} has runs without a score."
        for match in matches
        if drops.obstacle(match) or any(trial.score is None for trial in match.new.fresh)
    ]
    if obstacles:
        reason = f"The cases seem to share a drop, which fresh seeds could not test. {obstacles[0]}"
        return replace(screened, verdict="incomplete", reason=reason)
    effects = {it.name: drops.fresh_effect(it) for it in matches}
    pooled = pooling.pool(screened.against, effects, pooling.CONFIRM_ALPHA / pooling.LOOKS)
    pooled = pooled or replace(screened, verdict="pass", reason="")
    if pooled.verdict == "pass" and any(map(drops.replays_differ, matches)):
        effects = {it.name: drops.effect_on_record(it) for it in matches}
        today = pooling.pool(screened.against, effects, pooling.OUTSIDE_ALPHA / pooling.LOOKS)
        if today and today.verdict == "regressed":
            reason = rules.sentences(today.reason, drops.OUTSIDE.format(today.against))
            return replace(today, outside=True, reason=reason)
    return pooled
