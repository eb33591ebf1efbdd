"""The verdict on stored scores, when nothing can be run: a t-test with Holm's correction."""

from dataclasses import replace

from rlrun import stats
from rlrun.release.record.model import CaseResult, Record, Timing, finished_scores
from rlrun.release.verdict import blame, floors, pooling, rules, timing
from rlrun.release.verdict.conclusion import conclude, conclude_case, removed_cases
from rlrun.release.verdict.matches import Match, match_cases, own_effects
from rlrun.release.verdict.more_scores import conclude_scores
from rlrun.release.verdict.probes import conclude_probes
from rlrun.release.verdict.shifts import with_shifts, without_shifts


def compare(old: Record, new: Record) -> Record:
    """`new`, judged against `old`."""
    cases = {name: without_shifts(it) for name, it in new.cases.items() if it.trials}
    olds = {name: case for name, case in old.cases.items() if case.trials and name in cases}
    # A CSV file has no criteria of its own.
    cases |= {name: replace(cases[name], criteria=olds[name].criteria) for name in olds if old.suite and not new.suite}
    for name in [name for name in olds if blame.crash_alike(olds[name].trials, cases[name].trials)]:
        cases[name] = replace(cases[name], trials=blame.excused(cases[name].trials, blame.shared_with(old.tag)))
    matches = _tested(match_cases({name: (olds[name], cases[name]) for name in olds}))
    comparisons = {match.name: match.comparison for match in matches if match.score is None}
    cases = {name: conclude_scores(name, case, matches) for name, case in cases.items()}
    timed = {
        name: (olds[name], cases[name])
        for name in olds
        if comparisons[name].verdict not in ("not_comparable", "incomplete")
    }
    for name, stored in timing.judge_stored(timed).items():
        comparisons[name] = replace(comparisons[name], timing=_interleaved_timing(*timed[name]) or stored)

    # A few stored seeds can all miss a floor by luck, so the old release's spread is allowed for as well.
    errors = {name: stats.standard_error(scores) for name in olds if (scores := finished_scores(olds[name].trials))}
    missed = floors.judge_stored({name: it for name, it in cases.items() if it.criteria.floor is not None}, errors)
    judged = {
        name: conclude_case(replace(case, baseline=comparisons.get(name), reference=None), missed.get(name))
        for name, case in cases.items()
    }
    judged |= {name: with_shifts(judged[name], olds[name]) for name in olds}
    judged |= {name: conclude_probes(name, case, old) for name, case in new.cases.items() if case.probes}
    record = Record(
        tag=new.tag,
        commit=new.commit,
        dirty=new.dirty,
        suite=new.suite,
        created=new.created,
        baseline=old.tag,
        pooled=pooling.pool(old.tag, own_effects(matches), pooling.STORED_ALPHA),
        unchecked=new.unchecked,
        cases=judged | removed_cases(replace(new, cases=judged), old),
    )
    if new.baseline == old.tag:
        record = replace(record, commits=new.commits, commit_count=new.commit_count, bench=new.bench)
    record = conclude(record)
    if new.baseline == old.tag and new.verdict != record.verdict:
        note = f"The release check of {new.tag} could run fresh seeds, and its verdict was: {new.verdict}."
        record = replace(record, notes=[*record.notes, note])
    return record


def _tested(matches: list[Match]) -> list[Match]:
    matches, effects = list(matches), {i: match.effect for i, match in enumerate(matches) if match.effect}
    p_values = [1.0 if effect.p is None else effect.p for effect in effects.values()]
    for (i, effect), p, fell in zip(effects.items(), p_values, stats.holm(p_values, rules.CASES_ALPHA), strict=True):
        if fell and effect.above_min_effect:
            comparison = rules.regressed(matches[i].comparison, effect, p, "by the stored scores")
            matches[i] = replace(matches[i], comparison=comparison)
    return matches


def _interleaved_timing(old: CaseResult, new: CaseResult) -> Timing | None:
    """What the release check found by interleaving these two, which is better evidence than their stored times."""
    for checked in (new.baseline, new.reference):
        if (
            checked
            and (checked.against, checked.old_scores) == (old.code.tag, old.scores)
            and checked.timing.new_in_turn
        ):
            return checked.timing
    return None
