"""What the screening seeds point to, and the fresh runs that would confirm or clear it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from rlrun import stats
from rlrun.release.record.model import CaseResult, Pooled, Record, Revision, finished_scores
from rlrun.release.verdict import pooling, rules
from rlrun.release.verdict.matches import Match, match_cases, own_effects
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request


@dataclass(frozen=True)
class Against:
    """All cases against one older release, or against none."""

    old: Record | None
    scores: list[Match]  # of every score of every case
    pooled: Pooled | None  # None if too few cases differ

    @cached_property
    def matches(self) -> dict[str, Match]:
        """By case, that of its own score."""
        return {match.name: match for match in self.scores if match.score is None}

    @property
    def pooled_suspects(self) -> list[str]:
        """The cases that seem to share a drop."""
        return self.pooled.cases if self.pooled and self.pooled.verdict == "regressed" else []


@dataclass(frozen=True)
class Screening:
    """A release against its baseline and its reference, by the seeds that every case runs."""

    new: Record
    baseline: Against
    reference: Against
    floors: dict[str, int]  # the cases that missed their floor, and the fresh seeds that each needs

    @property
    def matches(self) -> list[Match]:
        return [*self.baseline.matches.values(), *self.reference.matches.values()]

    @property
    def scores(self) -> list[Match]:
        return [*self.baseline.scores, *self.reference.scores]


def find_suspects(new: Record, baseline: Record | None, reference: Record | None = None) -> Screening:
    if reference and reference.tag in (new.tag, baseline and baseline.tag):
        reference = None
    floors = {name: seeds for name, case in new.cases.items() if (seeds := _seeds_for_floor(case))}
    return Screening(new, _against(baseline, new), _against(reference, new), floors)


def _against(old: Record | None, new: Record) -> Against:
    if old is None:
        return Against(None, [], None)
    cases = {
        name: (old.cases[name], case)
        for name, case in new.cases.items()
        if name in old.cases and old.cases[name].trials and not case.probes
    }
    matches = match_cases(cases)
    return Against(old, matches, pooling.pool(old.tag, own_effects(matches), pooling.SCREEN_ALPHA))


def _seeds_for_floor(case: CaseResult) -> int:
    """The fresh seeds that a missed floor needs; 0 if it was met, or if the case has a run without a score."""
    shortfall, _ = rules.floor_shortfall(case.trials, case.criteria)
    if shortfall <= 0 or None in case.scores:
        return 0
    noise = stats.std(rules.higher_is_better(finished_scores(case.trials), case.criteria))
    return rules.within_limits(stats.seeds_for(shortfall, noise, rules.FLOORS_ALPHA), case.criteria)


def confirming_requests(screening: Screening) -> list[Request]:
    """The runs that every gate needs. They are asked for at once, so that a cluster's queue is waited for once."""
    indices: dict[tuple[Revision, str], list[int]] = defaultdict(list)

    def rerun_both(match: Match, seeds: int, replays: int) -> None:
        indices[match.new.code, match.name] += _fresh(seeds)
        indices[match.old.code, match.name] += _fresh(seeds) + [trial.index for trial in match.recorded[:replays]]

    suspects = [(match, match.effect) for match in screening.scores if match.effect and match.suspect]
    for match, effect in suspects:
        rerun_both(match, rules.confirming_seeds(effect, len(suspects)), replays=len(match.recorded))
    for against in (screening.baseline, screening.reference):
        for match in (against.matches[name] for name in against.pooled_suspects):
            rerun_both(match, pooling.confirming_seeds(len(against.pooled_suspects), match.new.criteria), replays=1)
    for name, seeds in screening.floors.items():
        indices[screening.new.cases[name].code, name] += _fresh(seeds)
    for match in screening.matches:
        if not finished_scores(match.new.trials):  # does the older release still run here?
            indices[match.old.code, match.name] += [it.index for it in match.new.trials if it.status == "failed"][:1]
    return [Request(*case, index) for case in indices for index in dict.fromkeys(indices[case])]


def _fresh(seeds: int) -> list[int]:
    return list(range(FIRST_FRESH_INDEX, FIRST_FRESH_INDEX + seeds))
