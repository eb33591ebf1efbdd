"""What the screening seeds point to, and so which tests go on with fresh seeds."""

from dataclasses import dataclass
from functools import cached_property

from rlrun.release.record.model import Pooled, Record
from rlrun.release.verdict import floors, pooling
from rlrun.release.verdict.matches import Match, match_cases, own_effects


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
    floors: list[str]  # the cases that missed their floor

    @property
    def matches(self) -> list[Match]:
        return [*self.baseline.matches.values(), *self.reference.matches.values()]

    @property
    def scores(self) -> list[Match]:
        return [*self.baseline.scores, *self.reference.scores]


def find_suspects(new: Record, baseline: Record | None, reference: Record | None = None) -> Screening:
    if reference and reference.tag in (new.tag, baseline and baseline.tag):
        reference = None
    missed = [name for name, case in new.cases.items() if floors.is_suspect(case)]
    return Screening(new, _against(baseline, new), _against(reference, new), missed)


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
