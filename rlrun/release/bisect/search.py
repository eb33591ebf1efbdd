"""Find the commit behind a regression. Every run is from a snapshot, so the working tree is never touched.

The search keeps no state: repeated, it asks for the same runs, and the runner has the finished ones.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from rlrun import git
from rlrun.errors import UsageError
from rlrun.release.bisect.classify import Classification, Measure, Regression, TrialCache, diagnose
from rlrun.release.bisect.computation import diagnose_computation
from rlrun.release.bisect.probes import Prober, diagnose_probes
from rlrun.release.record.model import Commit, Revision
from rlrun.release.trials.diffs import Differ
from rlrun.release.verdict.rules import sentences

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BisectStep:
    commit: Commit
    classification: Classification


@dataclass(frozen=True, kw_only=True)
class Span:
    """The commits to search: those that the later end has and the earlier one lacks."""

    good: str
    bad: str
    parents: dict[str, list[str]]  # parents come before their children
    commits: dict[str, Commit]
    note: str = ""
    fix: bool = False  # the good end is the later one, so the search is for the commit that mended it


@dataclass(frozen=True, kw_only=True)
class Bisection:
    outcome: Literal["found", "ambiguous", "no_difference"]
    case: str
    good: str
    bad: str
    reason: str
    fix: bool = False  # the candidates are the first good commit, and not the first bad one
    measure: Measure | None = None
    candidates: list[Commit] = field(default_factory=list)  # one if found; several if broken commits hide it
    steps: list[BisectStep] = field(default_factory=list)

    @property
    def commit(self) -> str | None:
        return self.candidates[0].id if self.outcome == "found" else None


def find_span(repository: Path, good_ref: str, bad_ref: str) -> Span:
    good, bad = git.resolve_commit(repository, good_ref), git.resolve_commit(repository, bad_ref)
    base = git.merge_base(repository, good, bad)
    if base is None:
        raise UsageError(f"{good_ref} and {bad_ref} share no history. In a shallow clone, run: git fetch --unshallow")
    if good == bad:
        raise UsageError(f"{good_ref} and {bad_ref} are the same commit, so they do not differ.")
    if base == bad:
        commits = _commits_between(repository, bad, good)
        note = f"{bad_ref} comes before {good_ref}, so this looks for the commit that fixed it."
        parents = git.parents_between(repository, bad, good)
        return Span(good=good, bad=bad, parents=parents, commits=commits, note=note, fix=True)
    note = (
        ""
        if base == good
        else f"{good_ref} is not an ancestor of {bad_ref}, so their merge base {base[:7]} is used as the good commit."
    )
    commits = _commits_between(repository, base, bad)
    return Span(good=base, bad=bad, parents=git.parents_between(repository, base, bad), commits=commits, note=note)


def _commits_between(repository: Path, old: str, new: str) -> dict[str, Commit]:
    subjects = git.subjects_between(repository, old, new)
    return {commit: Commit(id=commit, subject=subject) for commit, subject in subjects.items()}


def search(parents: Mapping[str, Sequence[str]], bad: str, side_of: Callable[[str], str]) -> list[str]:
    """The first bad commit or, where broken ones hide it, each that it may be. `side_of` says good, bad or broken."""
    bit = {commit: 1 << position for position, commit in enumerate(parents)}
    ancestry: dict[str, int] = {}  # a commit and its ancestors, as a set of bits
    for commit, its_parents in parents.items():
        ancestry[commit] = bit[commit]
        for parent in its_parents:
            ancestry[commit] |= ancestry.get(parent, 0)

    suspects, broken = ancestry[bad], 0
    while untested := [commit for commit in parents if bit[commit] & suspects & ~broken and commit != bad]:
        count = suspects.bit_count()
        place = {commit: (ancestry[commit] & suspects).bit_count() for commit in parents if bit[commit] & suspects}
        holes = [place[commit] for commit in place if bit[commit] & broken]
        # The commit that is farthest from both ends, and from the broken ones, since those tend to come in rows.
        commit = max(untested, key=lambda it: min(abs(place[it] - edge) for edge in (0, count, *holes)))
        side = side_of(commit)
        if side == "bad":
            bad, suspects = commit, suspects & ancestry[commit]
        elif side == "good":
            suspects &= ~ancestry[commit]
        else:
            broken |= bit[commit]
    return [commit for commit in parents if bit[commit] & suspects]


def revision_at(commit: str) -> Revision:
    return Revision(tag=commit[:7], commit=commit)


def bisect(span: Span, cache: TrialCache, seeds: int, measure: Measure | None = None) -> Bisection:
    good, bad = _ends(span)
    regression = diagnose(cache, good, bad, seeds, measure)
    if isinstance(regression, str) and span.fix and cache.looks_swapped(good, bad):
        raise _swapped(span, "scores better")
    return _locate(span, cache.case, regression)


def bisect_probes(span: Span, case: str, prober: Prober, known_failures: Collection[str] = ()) -> Bisection:
    good, bad = _ends(span)
    regression = diagnose_probes(prober, good, bad, known_failures)
    if isinstance(regression, str) and span.fix:
        worse, better = (prober(revision, None) for revision in (good, bad))
        if names := [name for name, it in worse.items() if it.verdict == "fail" and better[name].verdict == "pass"]:
            raise _swapped(span, f"is the only one to pass {', '.join(names)}")
    return _locate(span, case, regression)


def bisect_computation(span: Span, case: str, differ: Differ) -> Bisection:
    return _locate(span, case, diagnose_computation(differ, case, *_ends(span)))


def _ends(span: Span) -> tuple[Revision, Revision]:
    if span.note:
        log.info("%s", span.note)
    log.info("Comparing the good commit, %s, with the bad one, %s", span.good[:7], span.bad[:7])
    return revision_at(span.good), revision_at(span.bad)


def _swapped(span: Span, sign: str) -> UsageError:
    return UsageError(
        f"The bad commit, {span.bad[:7]}, comes before the good one, {span.good[:7]}, and {sign}. Are they swapped?"
    )


def _locate(span: Span, case: str, regression: Regression | str) -> Bisection:
    """The commit behind `regression`. A text in its place says why the two ends do not differ."""
    result = Bisection(outcome="no_difference", case=case, good=span.good, bad=span.bad, reason="", fix=span.fix)
    if isinstance(regression, str):
        ends = f"The two commits do not differ: {span.bad[:7]} is no worse than {span.good[:7]}."
        return replace(result, reason=sentences(span.note, ends, regression))
    log.info("%s", regression.description)

    steps: list[BisectStep] = []

    def side_of(commit: str) -> str:
        classification = regression.classify(revision_at(commit))
        log.info("%s is %s: %s", commit[:7], classification.side, classification.evidence)
        steps.append(BisectStep(span.commits[commit], classification))
        swapped = {"good": "bad", "bad": "good"} if span.fix else {}
        return swapped.get(classification.side, classification.side)

    candidates = search(span.parents, span.good if span.fix else span.bad, side_of)
    unsure = [step.commit.id[:7] for step in steps if not step.classification.sure]
    doubt = (
        f"The results of {', '.join(unsure)} lie between those of the good and the bad commit, so the answer is not "
        "certain. Several commits may each have caused some of the change."
    )
    return replace(
        result,
        outcome="found" if len(candidates) == 1 else "ambiguous",
        measure=regression.measure,
        candidates=[span.commits[commit] for commit in candidates],
        steps=steps,
        reason=sentences(span.note, regression.description, doubt if unsure else ""),
    )
