"""The verdict of a release check: screen every case, then confirm the suspects with fresh seeds on both releases.

Nothing here draws a random number or reads a file, so the same trials always lead to the same requests and verdict.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rlrun import stats
from rlrun.release.record.model import (
    CaseResult,
    Comparison,
    Pooled,
    Record,
    Revision,
    Trial,
    finished_scores,
    suite_settings,
)
from rlrun.release.verdict import blame, pooling, rules, timing
from rlrun.release.verdict.changes import paired_trials
from rlrun.release.verdict.conclusion import conclude, conclude_case, exit_code, judge_floors, removed_cases
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request, Runner
from rlrun.release.verdict.rules import Effect

__all__ = ["exit_code", "judge"]

log = logging.getLogger(__name__)

_OUTSIDE = "{} no longer gives its recorded scores either, so the drop comes from outside the repository."


@dataclass
class _Match:
    """One case against one older release, while it is being judged."""

    name: str
    old: CaseResult
    new: CaseResult
    comparison: Comparison
    gap: Effect | None  # from the screening seeds; None if they leave nothing to test

    @property
    def recorded(self) -> list[Trial]:
        return [trial for trial in self.old.trials if trial.score is not None]

    @property
    def replays_differ(self) -> bool:
        return any(a.score != b.score for a, b in paired_trials(self.recorded, self.comparison.old_replayed))

    @property
    def obstacle(self) -> str | None:
        """Why the older release gave too few fresh scores to be compared with."""
        fresh = self.comparison.old_fresh
        unscored = [trial for trial in fresh if trial.score is None]
        if 2 * len(unscored) < len(fresh) and all(trial.status == "failed" for trial in unscored):
            return None
        return f"{self.comparison.against} could not be run again: {unscored[0].error}"

    def against_record(self) -> Effect:
        return rules.measure(self.recorded, self.new.fresh + self.comparison.old_fresh, self.new.criteria)


@dataclass
class _Order:
    """The trials that the gates need. They are run at once, so that a cluster's queue is waited for once."""

    trials: dict[tuple[Revision, str], dict[int, Trial | None]] = field(default_factory=dict)

    def add(self, code: Revision, case: str, indices: Sequence[int]) -> None:
        self.trials.setdefault((code, case), {}).update(dict.fromkeys(indices))

    def add_match(self, match: _Match, seeds: int, replays: int) -> None:
        self.add(match.new.code, match.name, _fresh_indices(seeds))
        self.add(match.old.code, match.name, _fresh_indices(seeds))
        self.add(match.old.code, match.name, [trial.index for trial in match.recorded[:replays]])

    def run(self, runner: Runner) -> None:
        requests = [Request(code, case, index) for (code, case), indices in self.trials.items() for index in indices]
        if requests:
            log.info("Confirming with more runs (%d): %s", len(requests), ", ".join({r.case: 0 for r in requests}))
            for request, trial in zip(requests, runner.run(requests), strict=True):
                self.trials[request.revision, request.case][request.index] = trial

    def results(self, code: Revision, case: str, fresh: bool) -> list[Trial]:
        ran = sorted(self.trials.get((code, case), {}).items())
        return [trial for index, trial in ran if trial and (index >= FIRST_FRESH_INDEX) == fresh]


def _fresh_indices(seeds: int) -> range:
    return range(FIRST_FRESH_INDEX, FIRST_FRESH_INDEX + seeds)


def judge(new: Record, baseline: Record | None, runner: Runner, reference: Record | None = None) -> Record:
    """`new`, whose cases hold their screening trials, with every verdict filled in."""
    if reference and reference.tag in (new.tag, baseline and baseline.tag):
        reference = None
    sides = [_screen(new, old) for old in (baseline, reference)]
    matches = [match for side in sides for match in side.values()]
    suspects = [match for match in matches if match.gap and match.gap.suspect]
    pools = [
        pooling.pool(old.tag, {name: it.gap for name, it in side.items() if it.gap}, pooling.SCREEN_LEVEL)
        if old
        else None
        for old, side in zip((baseline, reference), sides, strict=True)
    ]
    floors = {name: seeds for name, case in new.cases.items() if (seeds := _seeds_for_floor(case))}

    order = _Order()
    for match in suspects:
        assert match.gap
        order.add_match(match, rules.confirming_seeds(match.gap, len(suspects)), replays=len(match.recorded))
    for pooled, side in zip(pools, sides, strict=True):
        if pooled and pooled.verdict == "regressed":
            for name in pooled.cases:
                seeds = pooling.confirming_seeds(len(pooled.cases), side[name].new.criteria)
                order.add_match(side[name], seeds, replays=1)
    for name, seeds in floors.items():
        order.add(new.cases[name].code, name, _fresh_indices(seeds))
    for match in matches:
        if not finished_scores(match.new.trials):  # does the older release still run here?
            crashed = [trial.index for trial in match.new.trials if trial.status == "failed"]
            order.add(match.old.code, match.name, crashed[:1])
    order.run(runner)

    cases = {name: replace(case, fresh=order.results(case.code, name, True)) for name, case in new.cases.items()}
    for match in matches:
        fresh, replayed = (order.results(match.old.code, match.name, fresh) for fresh in (True, False))
        match.comparison = replace(match.comparison, old_fresh=fresh, old_replayed=replayed)
    cases = _without_shared_crashes(cases, matches)
    for match in matches:
        match.new = cases[match.name]
    _confirm_suspects(suspects, tested=sum(match.gap is not None for match in matches))
    for match in matches:
        match.comparison = _unless_other_command(match.comparison)
    pools = [pooled and _confirm_pool(pooled, side) for pooled, side in zip(pools, sides, strict=True)]
    missed = judge_floors({name: cases[name] for name in floors if finished_scores(cases[name].fresh)})
    _judge_times(matches, runner)

    for name, case in cases.items():
        to_baseline, to_reference = (side[name].comparison if name in side else None for side in sides)
        cases[name] = conclude_case(replace(case, baseline=to_baseline, reference=to_reference), missed.get(name))
    return conclude(
        replace(
            new,
            baseline=baseline.tag if baseline else None,
            reference=reference.tag if reference else None,
            pooled=pools[0],
            pooled_reference=pools[1],
            cases=cases | removed_cases(new, baseline),
        )
    )


def _screen(new: Record, old: Record | None) -> dict[str, _Match]:
    matches = {
        name: _Match(name, old.cases[name], case, *rules.first_look(old.cases[name], case))
        for name, case in new.cases.items()
        if old and name in old.cases and old.cases[name].trials
    }
    tested = {name: (match.comparison, match.gap) for name, match in matches.items() if match.gap}
    for name, comparison in zip(tested, rules.with_improvements(list(tested.values())), strict=True):
        matches[name].comparison = comparison
    return matches


def _without_shared_crashes(cases: dict[str, CaseResult], matches: list[_Match]) -> dict[str, CaseResult]:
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


def _seeds_for_floor(case: CaseResult) -> int:
    """The fresh seeds that a missed floor needs; 0 if it was met, or if the case has a run without a score."""
    shortfall, _ = rules.floor_shortfall(case.trials, case.criteria)
    if shortfall <= 0 or None in case.scores:
        return 0
    noise = stats.std(rules.higher_is_better(finished_scores(case.trials), case.criteria))
    return rules.within_limits(stats.seeds_for(shortfall, noise, rules.FLOORS_LEVEL), case.criteria)


def _confirm_suspects(suspects: list[_Match], tested: int) -> None:
    """Judge on the fresh seeds alone: the screening seeds were picked for looking bad."""
    gaps: list[tuple[_Match, Effect]] = []
    for match in suspects:
        if any(trial.score is None for trial in match.new.fresh):
            match.comparison = replace(match.comparison, verdict="incomplete", reason="")
        elif match.obstacle:
            _test_against_record(match, tested)
        else:
            gaps.append((match, rules.measure(match.comparison.old_fresh, match.new.fresh, match.new.criteria)))
    p_values = [stats.permutation_p(gap.old, gap.new) if gap.matters else 1.0 for _, gap in gaps]
    for (match, gap), p, confirmed in zip(gaps, p_values, stats.holm(p_values, rules.CASES_LEVEL), strict=True):
        seeds = f"{len(gap.new)} fresh seeds"
        if confirmed:
            match.comparison = rules.regressed(match.comparison, gap, p, f"on {seeds}")
            continue
        if gap.stark:
            match.comparison = rules.too_few_seeds(match.comparison, gap, "Raise the case's `max_confirm_seeds`.")
            continue
        match.comparison = rules.not_regressed(
            match.comparison, gap, f"It looked worse, but {seeds} did not confirm it."
        )
        if match.replays_differ:
            _test_against_record(match, tested)


def _test_against_record(match: _Match, tested: int) -> None:
    """Test today's runs against the recorded scores, for a baseline that no longer gives them or cannot be run.

    The screen picked this record for being high, perhaps by luck, so the test is corrected over all `tested` cases.
    """
    comparison, obstacle, criteria = match.comparison, match.obstacle, match.new.criteria
    gap = rules.measure(match.recorded, match.new.fresh, criteria)
    together = gap if obstacle else match.against_record()
    p = stats.permutation_p(together.old, together.new)
    fell = gap.matters and p <= rules.OUTSIDE_LEVEL / tested
    if obstacle and fell:
        comparison = rules.regressed(comparison, gap, p, "by its record")
        match.comparison = replace(comparison, reason=rules.sentences(comparison.reason, obstacle))
    elif obstacle:
        match.comparison = replace(comparison, verdict="incomplete", reason=f"It looks worse, and {obstacle}")
    elif fell and rules.measure(match.recorded, comparison.old_fresh, criteria).matters:
        comparison = rules.regressed(comparison, gap, p, "by its record")
        reason = rules.sentences(comparison.reason, _OUTSIDE.format(comparison.against))
        match.comparison = replace(comparison, outside=True, reason=reason)
    elif together.stark and not fell:
        fix = (
            f"{comparison.against} no longer gives its recorded scores either. Find the cause, or record it anew: "
            f"rlrun release-check --tag {comparison.against} --fresh"
        )
        match.comparison = rules.too_few_seeds(comparison, gap, fix)
    elif comparison.verdict == "pass":
        preface = f"{comparison.against} no longer gives its recorded scores."
        doubted = rules.not_regressed(comparison, gap, preface)
        match.comparison = comparison if doubted.verdict == "pass" else doubted


def _confirm_pool(screened: Pooled, side: dict[str, _Match]) -> Pooled:
    if screened.verdict == "pass":
        return screened
    matches = [side[name] for name in screened.cases]
    obstacles = [
        match.obstacle or f"{match.name} has runs without a score."
        for match in matches
        if match.obstacle or any(trial.score is None for trial in match.new.fresh)
    ]
    if obstacles:
        reason = f"The cases seem to share a drop, which fresh seeds could not test. {obstacles[0]}"
        return replace(screened, verdict="incomplete", reason=reason)
    gaps = {it.name: rules.measure(it.comparison.old_fresh, it.new.fresh, it.new.criteria) for it in matches}
    pooled = pooling.pool(screened.against, gaps, pooling.CONFIRM_LEVEL) or replace(screened, verdict="pass", reason="")
    if pooled.verdict == "pass" and any(match.replays_differ for match in matches):
        today = pooling.pool(screened.against, {it.name: it.against_record() for it in matches}, pooling.OUTSIDE_LEVEL)
        if today and today.verdict == "regressed":
            return replace(today, outside=True, reason=rules.sentences(today.reason, _OUTSIDE.format(today.against)))
    return pooled


def _judge_times(matches: list[_Match], runner: Runner) -> None:
    timed = [
        match
        for match in matches
        if match.comparison.verdict != "not_comparable"
        and all(t.score is not None for t in match.new.trials + match.new.fresh)
    ]
    rivals = [timing.TimingPair(match.name, match.old.code, match.new.code) for match in timed]
    screened = [timing.screen(match.old, match.new) for match in timed]
    # A case that learns worse does other work, and fails already, so no runs are spent on its time.
    screened = [
        replace(it, verdict="not_comparable")
        if match.comparison.verdict == "regressed" and it.verdict != "same"
        else it
        for match, it in zip(timed, screened, strict=True)
    ]
    for match, judged in zip(timed, timing.confirm(runner, rivals, screened), strict=True):
        match.comparison = replace(match.comparison, timing=judged)
