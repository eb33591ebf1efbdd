"""Find the first event at which two recordings differ. It is all pure functions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlrun.diff.distance import is_beyond_rounding, overall_error
from rlrun.diff.recording import GRADIENT, OF_OPTIMISERS, Indices, Recording, Stream

_LARGEST_KINK, _KINKS_IN_A_ROW, _RECENT_LOSSES = 0.05, 3, 8
# The second allows for parts in another order, and the first for parts that were joined or split.
_EQUAL_BY = (["stage", "size", "digest"], ["stage", "size", "parts_digest"])

_NO_EVENTS: Indices = np.zeros(0, np.int64)

Pair = tuple[Stream | None, Stream | None]


@dataclass(frozen=True)
class Rule:
    """What counts as a difference."""

    beyond_rounding: bool = False  # sound only if one run has followed the other, so that errors do not feed back
    optimisers_only: bool = False


@dataclass(frozen=True)
class Difference:
    """One place in a pair of streams. `old` and `new` are indices of events, or None for a run that has none there."""

    streams: Pair
    place: int
    old: int | None
    new: int | None

    @property
    def position(self) -> int:
        return (self.new or 0) if self.old is None else self.old


def pair_streams(old: Recording, new: Recording) -> list[Pair]:
    """Those that start alike, and then the others of each kind in their order. So it matters little which was first."""
    pairs: list[Pair] = []
    for of_optimiser in (True, False):
        ours, theirs = (_streams_of_kind(it, of_optimiser) for it in (old, new))
        begun = [[] if of_optimiser else _only_begun(it) for it in (old, new)]
        # Workers keep no pace with each other. So where both runs have the same ones, each is compared with itself.
        by_process = {it.process for it in ours} == {it.process for it in theirs}
        for by_start in (True, False):
            sides = (ours + begun[0], theirs + begun[1]) if by_start else (ours, theirs)
            matched = _matched(*sides, by_start, by_process)
            pairs += matched
            taken = dict(matched), {it for _, it in matched}
            ours, theirs = [it for it in ours if it not in taken[0]], [it for it in theirs if it not in taken[1]]
        pairs += [*((it, None) for it in ours), *((None, it) for it in theirs)]
    return pairs


def _streams_of_kind(recording: Recording, of_optimiser: bool) -> list[Stream]:
    """An environment that was only reset takes no part in the computation. An optimiser without a step comes last."""
    unused = {
        it: len(own) == 1 for it, own in recording.streams.items() if recording.of_optimisers[own[0]] == of_optimiser
    }
    streams = [it for it in unused if of_optimiser or not unused[it]]
    return sorted(streams, key=lambda it: (unused[it], it.process, it.number))


def _only_begun(recording: Recording) -> list[Stream]:
    """Environments that were reset and may yet take a step. The other run may be further on in the same episodes."""
    single = [it for it, own in recording.streams.items() if len(own) == 1 and not recording.of_optimisers[own[0]]]
    return [it for it in single if it not in recording.closed]


def _matched(ours: list[Stream], theirs: list[Stream], by_start: bool, by_process: bool) -> list[Pair]:
    alike: dict[tuple[int, int], tuple[list[Stream], list[Stream]]] = defaultdict(lambda: ([], []))
    for side, streams in enumerate((ours, theirs)):
        for stream in streams:
            alike[stream.start * by_start, stream.process * by_process][side].append(stream)
    return [pair for sides in alike.values() for pair in zip(*sides, strict=False)]


def events_of(recording: Recording, stream: Stream | None) -> Indices:
    return _NO_EVENTS if stream is None else recording.streams.get(stream, _NO_EVENTS)


def first_difference(
    old: Recording, new: Recording, rule: Rule, ended: tuple[bool, bool] = (False, False)
) -> Difference | None:
    """`ended` says for each run whether it stopped by itself, so that no more events would have come."""
    found = []
    for streams in pair_streams(old, new):
        ours, theirs = events_of(old, streams[0]), events_of(new, streams[1])
        stage = old[ours[0]].stage if len(ours) else new[theirs[0]].stage
        if rule.optimisers_only and stage not in OF_OPTIMISERS:
            continue
        shared = min(len(ours), len(theirs))
        if (place := next(_differing(old, new, ours[:shared], theirs[:shared], rule), None)) is not None:
            found.append(Difference(streams, place, int(ours[place]), int(theirs[place])))
        elif len(ours) > max(shared, 1) and (ended[1] or _is_passed(old, ours[shared], new, streams[1])):
            found.append(Difference(streams, shared, int(ours[shared]), None))
        elif len(theirs) > max(shared, 1) and (ended[0] or _is_passed(new, theirs[shared], old, streams[0])):
            found.append(Difference(streams, shared, None, int(theirs[shared])))
    return min(found, key=lambda it: it.position, default=None)


def _differing(old: Recording, new: Recording, ours: Indices, theirs: Indices, rule: Rule) -> Iterator[int]:
    """The places of a pair of streams that break the rule."""
    for place in _unequal(old, new, ours, theirs):
        if not rule.beyond_rounding or (
            is_beyond_rounding(old[ours[place]], new[theirs[place]]) and not _is_kink(old, new, ours, theirs, place)
        ):
            yield place


def _unequal(old: Recording, new: Recording, ours: Indices, theirs: Indices) -> list[int]:
    unequal = (old.events[fields][ours] != new.events[fields][theirs] for fields in _EQUAL_BY)
    return np.flatnonzero(np.logical_and(*unequal)).tolist()


def _is_kink(old: Recording, new: Recording, ours: Indices, theirs: Indices, place: int) -> bool:
    """Whether rounding may have tipped a sample over a kink of the loss, such as a ReLU's or a clip's.

    That moves one gradient further than rounding does, and leaves the loss as it was.
    """
    if old[ours[place]].stage != GRADIENT or overall_error(old[ours[place]], new[theirs[place]]) > _LARGEST_KINK:
        return False
    # An optimiser's gradients and steps take turns.
    later = range(place + 2, place + 2 * _KINKS_IN_A_ROW + 1, 2)
    if all(it < len(ours) and is_beyond_rounding(old[ours[it]], new[theirs[it]]) for it in later):
        return False
    # Losses may round badly, or differ by a constant. So this one is measured against those before it.
    recent = range(place, 0, -2)[: 1 + _RECENT_LOSSES]
    losses = old.events["loss"][ours[recent]]
    gap, *usual = np.abs(losses - new.events["loss"][theirs[recent]])
    return len(usual) < 3 or not gap > max(30 * np.median(usual), 1e-6 * max(*np.abs(losses), 1.0))


def kinks(old: Recording, new: Recording) -> list[float]:
    """The overall errors of the gradients that are off by more than rounding."""
    found = []
    for streams in pair_streams(old, new):
        ours, theirs = events_of(old, streams[0]), events_of(new, streams[1])
        for place in _unequal(old, new, ours[: len(theirs)], theirs[: len(ours)]):
            before, after = old[ours[place]], new[theirs[place]]
            if before.stage == GRADIENT and is_beyond_rounding(before, after):
                found.append(overall_error(before, after))
    return found


def _is_passed(recording: Recording, index: int, other: Recording, partner: Stream | None) -> bool:
    """Whether `other` went on without this event: to another seed, or to later updates. A worker may lag those."""
    is_overtaken = other.updates > recording.updates_at[index] + 1 and recording.source[index] in recording.learners
    return is_overtaken or partner in other.closed
