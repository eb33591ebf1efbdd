"""Set each score of each case against an older release's, by the screening seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rlrun import stats
from rlrun.release.record.model import CaseResult, Comparison, Timing, Trial, finished_scores, suite_settings
from rlrun.release.record.views import case_by
from rlrun.release.verdict import rules, timing
from rlrun.release.verdict.changes import paired_trials
from rlrun.release.verdict.rules import Effect


@dataclass(frozen=True)
class Match:
    """One score of one case against one older release."""

    name: str  # of the case
    score: str | None  # which of its `more_scores`; None for its own. `old` and `new` are as that score sees them
    old: CaseResult
    new: CaseResult
    comparison: Comparison  # what stands unless fresh runs say otherwise
    effect: Effect | None  # None if the screening seeds leave nothing to test
    times: Timing  # what the recorded times suggest

    @property
    def suspect(self) -> bool:
        return self.effect is not None and self.effect.suspect

    @property
    def other_command(self) -> bool:
        """Whether the older release's scores are from the suite as it was then, so that no seeds can clear the case."""
        return bool(suite_settings({change.name: change for change in self.comparison.changes}))

    @property
    def needs_seeds(self) -> bool:
        """Of a match as it was screened: whether it looks worse, or a drop is not ruled out."""
        unsure = self.effect is not None and self.comparison.verdict == "inconclusive"
        return self.suspect or (unsure and not self.other_command)

    @property
    def recorded(self) -> list[Trial]:
        return [trial for trial in self.old.trials if trial.score is not None]

    @property
    def timing_pair(self) -> timing.TimingPair:
        return timing.TimingPair(self.name, self.old.code, self.new.code)


def match_cases(cases: Mapping[str, tuple[CaseResult, CaseResult]]) -> list[Match]:
    """Of (old, new) cases. A gain is `improved` if it is large, and significant over all scores."""
    matches = []
    for name, (old, new) in cases.items():
        own = Match(name, None, old, new, *rules.first_look(old, new), timing.from_records(old, new))
        matches += [own, *_further_matches(own)]
    tested = [(i, match.effect) for i, match in enumerate(matches) if match.effect]
    gained = stats.holm([1.0 if it.gain_p is None else it.gain_p for _, it in tested], 1 - stats.CONFIDENCE)
    for (i, effect), significant in zip(tested, gained, strict=True):
        if significant and effect.drop is not None and -effect.drop > effect.criteria.tolerance / 4:
            reason = f"{rules.percent(-effect.drop)} better than {matches[i].comparison.against}."
            comparison = replace(matches[i].comparison, verdict="improved", reason=reason)
            matches[i] = replace(matches[i], comparison=comparison)
    return matches


def own_effects(matches: Sequence[Match]) -> dict[str, Effect]:
    """By case. Further scores are left out, since they share their case's runs and so are not independent of it."""
    return {match.name: match.effect for match in matches if match.effect and match.score is None}


def _further_matches(own: Match) -> Iterator[Match]:
    """Empty if even the case's own score cannot be compared."""
    identical = own.comparison.verdict == "identical"
    for score, more in own.new.more_scores.items() if own.effect or identical else ():
        recorded = own.old.more_scores.get(score)
        if recorded and not recorded.source:  # the suite says that the older release came before this score
            continue
        new = case_by(own.new, score)
        if more.built_in:
            new = replace(new, criteria=rules.training_criteria(own.old.trials, own.new.criteria))
        old = case_by(own.old, score) if recorded and recorded.source == more.source else replace(own.old, trials=[])
        # The same final weights mean the same training, even if the older record does not say what that returned.
        same = identical and (more.built_in or _equal_scores(old, new))
        yield Match(own.name, score, old, new, *_further_look(old, new, same), Timing())


def _equal_scores(old: CaseResult, new: CaseResult) -> bool:
    pairs = paired_trials(old.trials, new.trials)
    return bool(pairs) and all(a.score is not None and a.score == b.score for a, b in pairs)


def _further_look(old: CaseResult, new: CaseResult, identical: bool) -> tuple[Comparison, Effect | None]:
    tag = old.code.tag
    comparison = Comparison(against=tag, verdict="not_comparable", old_scores=old.scores)
    if identical:
        return replace(comparison, verdict="identical", drop=0.0, bound=0.0), None
    if not old.trials:
        check = f"rlrun release-check --tag {new.code.tag} --baseline {tag}"
        return replace(comparison, reason=f"The record of {tag} lacks this score. To add it, run: {check}"), None
    if not finished_scores(old.trials):
        fix = f"If {tag} logs it in another way or not at all, say so under the case's `before`."
        return replace(comparison, reason=f"No run of {tag} has this score: {old.trials[0].error} {fix}"), None
    return rules.first_look(old, new)
