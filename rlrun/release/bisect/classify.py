"""How a bad commit differs from a good one (a crash, its score or its time), and which of the two another resembles."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from rlrun import stats
from rlrun.errors import NoAnswerError, UsageError
from rlrun.release.record.model import NOT_STARTED, Criteria, Revision, Timing, Trial, finished_scores
from rlrun.release.record.views import trials_by
from rlrun.release.suite.cases import ScoreSpec
from rlrun.release.verdict import blame, rules, timing
from rlrun.release.verdict.protocol import FIRST_FRESH_INDEX, Request, Runner

Measure = Literal["crash", "score", "time", "probe", "computation"]

ENDS_ALPHA = 0.01  # for each look at the two ends
ODDS = 200  # a commit is classified once one end explains its runs this much better than the other


@dataclass(frozen=True)
class Classification:
    side: Literal["good", "bad", "broken"]
    evidence: str
    sure: bool = True


class Regression(Protocol):
    measure: Measure
    description: str

    def classify(self, revision: Revision) -> Classification: ...


class TrialCache:
    """The runs of one case, each asked for once."""

    def __init__(
        self,
        runner: Runner,
        case: str,
        criteria: Criteria,
        screening_seeds: int = 5,
        more_scores: Mapping[str, ScoreSpec] | None = None,
    ) -> None:
        self.runner, self.case, self.criteria, self._screening_seeds = runner, case, criteria, screening_seeds
        self._trials: dict[Request, Trial] = {}
        self._more_scores = more_scores or {}
        self.score: str | None = None  # which of the further scores its trials have as their own

    def by_each_score(self, good: Sequence[Trial], bad: Sequence[Trial]) -> "Iterator[TrialCache]":
        """Itself, and then the same runs by each further score that the good end has."""
        yield self
        for name, spec in self._more_scores.items():
            if all(name in trial.more_scores for trial in ([*good, *bad] if spec.built_in else good)):
                view = copy.copy(self)
                view.score = name
                view.criteria = rules.training_criteria(good, self.criteria) if spec.built_in else spec.criteria
                yield view

    def trials(self, revisions: Sequence[Revision], positions: Sequence[int]) -> list[list[Trial]]:
        """The seeds come in a release check's order, screening and then fresh, so that its runs can be used."""
        indices = [
            it if it < self._screening_seeds else FIRST_FRESH_INDEX + it - self._screening_seeds for it in positions
        ]
        wanted = [[Request(revision, self.case, index) for index in indices] for revision in revisions]
        if missing := [request for requests in wanted for request in requests if request not in self._trials]:
            self._trials.update(zip(missing, self.runner.run(missing), strict=True))
        return [trials_by([self._trials[request] for request in requests], self.score) for requests in wanted]

    def looks_swapped(self, good: Revision, bad: Revision) -> bool:
        """Whether the runs so far show `good` to be the worse one."""
        worse, better = (
            [trial for it, trial in self._trials.items() if it.revision == revision] for revision in (good, bad)
        )
        if not (finished_scores(worse) and finished_scores(better)):
            return False
        effect = rules.measure(better, worse, self.criteria)
        return effect.above_min_effect and stats.permutation_p(effect.old, effect.new) <= ENDS_ALPHA

    def scores(self, trials: Sequence[Trial]) -> list[float]:
        return rules.higher_is_better(finished_scores(trials), self.criteria)

    def growing(self, first: int) -> Iterator[int]:
        """Numbers of seeds: `first`, then twice as many each time, up to the case's cap."""
        yield first
        while first < self.criteria.max_confirm_seeds:
            first = min(2 * first, self.criteria.max_confirm_seeds)
            yield first


def _fault(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in trials if trial.score is None), None)


def _nearer_end(values: Sequence[float], good: float, bad: float, noise: float, ends: int) -> tuple[bool, bool]:
    """Whether the mean of `values` is nearer to `good`, and whether that is beyond doubt: a likelihood-ratio test.

    Each value has the standard deviation `noise`, and `good` and `bad` are themselves means of `ends` such values.
    """
    lead = stats.mean(values) - (good + bad) / 2
    variance = noise * noise * (1 / len(values) + 1 / (2 * ends))
    return lead > 0, abs(lead) * (good - bad) > math.log(ODDS) * variance


@dataclass
class Crash:
    cache: TrialCache
    seeds: list[int]  # positions: one that the bad end crashes on and, if it stops early there, one that it does not
    description: str
    measure: Measure = "crash"

    def classify(self, revision: Revision) -> Classification:
        [[trial, *_]] = self.cache.trials([revision], self.seeds)
        if trial.status == "finished":
            return Classification("good", "runs")
        return Classification("bad" if trial.status == "failed" else "broken", trial.error or "")


class ScoreDrop:
    measure: Measure = "score"

    def __init__(self, cache: TrialCache, good: Revision, bad: Revision, seeds: int, description: str) -> None:
        self._cache, self._ends, self._seeds, self.description = cache, [good, bad], seeds, description
        good_trials, bad_trials = cache.trials(self._ends, range(seeds))
        falls = [a - b for a, b in zip(cache.scores(good_trials), cache.scores(bad_trials), strict=True)]
        self._telling = falls.index(max(falls))
        # A script's fingerprint covers only what it reports, which different code can match by reaching a ceiling.
        unique = all(len({t.fingerprint for t in trials}) == seeds for trials in (good_trials, bad_trials))
        self._known = {good: Classification("good", ""), bad: Classification("bad", "")} if unique else {}

    def classify(self, revision: Revision) -> Classification:
        [telling] = self._cache.trials([revision], [self._telling])
        if fault := _fault(telling):
            return Classification("broken", fault.error or "")
        for other, classification in self._known.items():
            if rules.identical(self._cache.trials([other], [self._telling])[0], telling):
                return replace(classification, evidence=f"identical to {other.tag}")
        classification = self._classify_by_scores(revision)
        if self._known and classification.side != "broken":
            self._known[revision] = classification
        return classification

    def _classify_by_scores(self, revision: Revision) -> Classification:
        for seeds in self._cache.growing(3):
            [trials] = self._cache.trials([revision], range(seeds))
            if fault := _fault(trials):
                return Classification("broken", fault.error or "")
            scores = self._cache.scores(trials)
            good, bad = map(self._cache.scores, self._cache.trials(self._ends, range(max(seeds, self._seeds))))
            noise = max(map(stats.std, (scores, good, bad)))
            is_good, sure = _nearer_end(scores, stats.mean(good), stats.mean(bad), noise, len(good))
            if sure:
                break
        # A commit that is clearly apart from both ends has only a part of the regression.
        apart = min(stats.mean(good) - stats.mean(scores), stats.mean(scores) - stats.mean(bad))
        between = apart > max((stats.mean(good) - stats.mean(bad)) / 4, 3 * noise / math.sqrt(seeds))
        evidence = f"scores {stats.mean(finished_scores(trials)):.6g} on {seeds} seeds"
        return Classification("good" if is_good else "bad", evidence, sure and not between)


class Slowdown:
    measure: Measure = "time"

    def __init__(self, cache: TrialCache, good: Revision, speeds: list[float], description: str) -> None:
        self._cache, self._good, self._speeds, self.description = cache, good, speeds, description
        self._classified = 0

    def classify(self, revision: Revision) -> Classification:
        # New indices for each commit: the good end must run again beside it, not be looked up.
        self._classified += 1
        start = 100 * self._classified
        pair = timing.TimingPair(self._cache.case, self._good, revision)
        speeds: list[float] = []
        for pairs in (2, 4, 8, 16):
            old, new = timing.run_pairs(self._cache.runner, {pair: range(start + len(speeds), start + pairs)})[pair]
            if (more := timing.log_speeds(old, new)) is None:
                return Classification("broken", next((t.error for t in new + old if t.error), "a run reported no time"))
            speeds += more
            noise = max(stats.std(speeds), stats.std(self._speeds))
            is_good, sure = _nearer_end(speeds, 0, stats.mean(self._speeds), noise, len(self._speeds))
            if sure:
                break
        ratio = math.exp(-stats.mean(speeds))
        evidence = f"takes {ratio:.2f} times as long as {self._good.tag} in {pairs} pairs of runs"
        return Classification("good" if is_good else "bad", evidence, sure)


def diagnose(cache: TrialCache, good: Revision, bad: Revision, seeds: int, measure: Measure | None) -> Regression | str:
    """The first of a crash, a lower score and a longer time that sets `bad` apart; else what was found instead."""
    findings = []
    if measure != "time":
        found = _diagnose_score(cache, good, bad, seeds)
        if not isinstance(found, str):
            return found
        findings.append(found)
    if measure != "score":
        found = _diagnose_time(cache, good, bad)
        if not isinstance(found, str):
            return found
        findings.append(found)
    return rules.sentences(*findings)


def _diagnose_score(cache: TrialCache, good: Revision, bad: Revision, least_seeds: int) -> Regression | str:
    for seeds in cache.growing(max(least_seeds, 5)):
        old, new = cache.trials([good, bad], range(seeds))
        for revision, trials in ((good, old), (bad, new)):
            if lost := next((trial for trial in trials if trial.status == "lost" and trial.error != NOT_STARTED), None):
                raise NoAnswerError(f"{revision.tag} gave no answer: {lost.error}")
        if blame.crash_alike(old, new):
            raise NoAnswerError(f"{bad.tag} fails: {new[0].error}\n{blame.shared_with(good.tag)}")
        if fault := _fault(old):
            raise UsageError(f"The good commit, {good.tag}, fails: {fault.error}\nChoose a commit that runs.")
        views, effects = list(cache.by_each_score(old, new)), []
        for view in views:
            old, new = view.trials([good, bad], range(seeds))
            if fault := _fault(new):
                whole = [new.index(max(new, key=lambda it: it.final_step or 0))] if fault.final_step else []
                positions = list(dict.fromkeys([new.index(fault), *whole]))
                return Crash(view, positions, f"{bad.tag} fails where {good.tag} runs: {fault.error}")
            if rules.identical(old, new):
                continue
            effects.append(effect := rules.measure(old, new, view.criteria))
            if effect.above_min_effect and stats.permutation_p(effect.old, effect.new) <= ENDS_ALPHA / len(views):
                before, after = (stats.mean(finished_scores(trials)) for trials in (old, new))
                score = "The score" if view.score is None else f"The score {view.score!r}"
                description = (
                    f"{score} goes from {before:.6g} at {good.tag} to {after:.6g} at {bad.tag}, on {seeds} seeds."
                )
                return ScoreDrop(view, good, bad, seeds, description)
        if not effects:
            return "Their results are identical."
        if all(
            not it.above_min_effect and it.bound is not None and it.bound <= it.criteria.tolerance for it in effects
        ):
            break
    if len(bounds := [effect.bound for effect in effects if effect.bound is not None]) < len(effects):
        return f"{seeds} seeds show no drop. {rules.NEEDS_SCALE}"
    if max(bounds) <= 0:
        return f"{seeds} seeds rule out any drop."
    return f"{seeds} seeds show no drop, and rule out one of over {rules.percent(max(bounds))}."


def _diagnose_time(cache: TrialCache, good: Revision, bad: Revision) -> Regression | str:
    pair = timing.TimingPair(cache.case, good, bad)
    timings = suspected = {pair: Timing(verdict="slower")}
    timed: dict[timing.TimingPair, timing.TimedRuns] = {}
    while wanted := timing.next_pairs(timings):
        timed = timing.joined(timed, timing.run_pairs(cache.runner, wanted))
        timings = timing.confirm(suspected, timed, 2 * ENDS_ALPHA)
    judged = timings[pair]
    speeds = timing.log_speeds(judged.old_in_turn, judged.new_in_turn)
    if speeds is None:
        raise NoAnswerError(judged.reason)
    if judged.verdict == "slower":
        return Slowdown(cache, good, speeds, f"{bad.tag}: {judged.reason}")
    return judged.reason or "Their times are the same."
