"""From runs to a verdict. Each procedure yields the runs that it needs next, and is sent their outcomes."""

from collections.abc import Callable, Collection, Generator
from dataclasses import replace
from typing import TypeVar

from rlrun.diff import phrases
from rlrun.diff.compare import Rule, pair_streams
from rlrun.diff.distance import ROUNDING, overall_error
from rlrun.diff.edits import Edits
from rlrun.diff.outcome import Contrast, Outcome
from rlrun.diff.recording import OF_OPTIMISERS, STAGES, Limits
from rlrun.diff.result import CaseDiff
from rlrun.diff.search import Culprits, find_culprits
from rlrun.diff.watcher import Run
from rlrun.digest import json_digest

T = TypeVar("T")
Procedure = Generator[list[Run], list[Outcome], T]
EditsIn = Callable[[Collection[str]], Edits]  # those of some of the changed files

_MAY_BE_ROUNDING = 10 * ROUNDING


def diff(limits: Limits, edits_in: EditsIn | None) -> Procedure[CaseDiff]:
    """Without `edits_in`, it looks for no suspects."""
    result = yield from _judge(limits, Rule(), edits_in)
    if result.verdict == "unrepeatable" and result.stage not in [STAGES[it] for it in OF_OPTIMISERS]:
        # An evaluation or a checker often has no seed, and does not change what is learned.
        second = yield from _judge(limits, Rule(optimisers_only=True), edits_in)
        if second.verdict not in ("unrepeatable", "inconclusive"):
            return phrases.without_environments(second, result)
    return result


def glance(limits: Limits, rule: Rule, name: str) -> Procedure[CaseDiff | None]:
    """Judge by one run of the new commit, where the old one is known to repeat itself. None if it may be rounding.

    The old commit's run is the same for every `name`.
    """
    [old] = yield [Run(name="old", side=0, limits=limits, rule=rule)]
    [new] = yield [Run(name=name, side=1, limits=limits, rule=rule, against="old")]
    if (contrast := Contrast(old, new, rule)).difference is None:
        return phrases.no_difference(contrast)
    return None if overall_error(*contrast.events) <= _MAY_BE_ROUNDING else phrases.different(contrast)


def _judge(limits: Limits, rule: Rule, edits_in: EditsIn | None) -> Procedure[CaseDiff]:
    names = [f"{side}{'-optimisers' * rule.optimisers_only}" for side in ("old", "new")]
    runs = [Run(name=names[side], side=side, limits=limits, rule=rule, against=names[1 - side]) for side in (0, 1)]
    old, new = yield runs
    if (contrast := Contrast(old, new, rule)).difference is None:
        return phrases.no_difference(contrast)

    if overall_error(*contrast.events) <= _MAY_BE_ROUNDING:
        # A bug can start as small as a rounding error, or come after one. So the new commit runs again, and is put back
        # on the old one's course after each step: rounding errors then stay small, and any other grows.
        first, keeping = contrast, replace(old.run, name=f"{old.run.name}-kept", against=None, keeps=True)
        again = replace(new.run, name=f"{new.run.name}-again", against=None, limits=first.just_past(limits))
        old, new = yield [keeping, again]
        if unrepeatable := _unrepeatable(first, old, new):
            return unrepeatable
        rule = replace(rule, beyond_rounding=True)
        [new] = yield [_follower(old, new, rule)]
        if (contrast := Contrast(old, new, rule)).difference is None:
            return phrases.only_rounding(first, contrast)

    near = contrast.just_past(new.run.limits)
    old_run, new_run = (replace(it.run, name=f"{it.run.name}-traced", limits=near, traces=True) for it in (old, new))
    followed = None if new_run.follows is None else new_run.against
    old, new = yield [replace(old_run, against=None, keeps=False), replace(new_run, against=followed)]
    if unrepeatable := _unrepeatable(contrast, old, new):
        return unrepeatable
    if (traced := Contrast(old, new, rule)).difference is None:
        return phrases.did_not_recur(contrast)
    culprits = None if edits_in is None else (yield from _locate(traced, edits_in))
    return phrases.different(traced, culprits)


def _unrepeatable(first: Contrast, old: Outcome, new: Outcome) -> CaseDiff | None:
    """Whether either of these second runs differs from the first of its commit."""
    rule = replace(first.rule, beyond_rounding=False)
    for before, again in ((first.old, old), (first.new, new)):
        # A crash is no difference between these two: either may have been ended before it.
        contrast = Contrast(replace(before, trouble=None), replace(again, trouble=None), rule)
        if contrast.difference:
            return phrases.unrepeatable(contrast)
    return None


def _follower(kept: Outcome, new: Outcome, rule: Rule) -> Run:
    pairs = pair_streams(kept.recording, new.recording)
    partners = {"-".join(map(str, own)): "-".join(map(str, theirs)) for theirs, own in pairs if theirs and own}
    reached = Limits(min(kept.run.limits.updates, kept.recording.updates + 1), kept.run.limits.steps)
    name = f"{kept.run.name}-followed"
    return Run(name=name, side=1, limits=reached, rule=rule, against=kept.run.name, follows=partners)


def _locate(contrast: Contrast, edits_in: EditsIn) -> Procedure[Culprits]:
    coverages, run = contrast.coverages(), contrast.new.run
    edits = edits_in({path for coverage in coverages for path, _ in coverage})
    search = find_culprits(edits, *coverages)
    try:
        tries = next(search)
        while True:
            outcomes = yield [
                replace(run, name=f"undone-{json_digest([run.name, texts], 8)}", traces=False, undone=texts)
                for texts in map(edits.undone, tries)
            ]
            tries = search.send(list(map(contrast.effect, outcomes)))
    except StopIteration as stop:
        return stop.value
