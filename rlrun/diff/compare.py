"""Find the first event at which two recordings differ. It is all pure functions."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlrun.diff.recording import GRADIENT, OF_OPTIMISERS, SAMPLES, Event, Indices, Recording, Stream

ROUNDING = 1e-4  # the largest relative error that another order of float32 operations may cause
# A rounding error can tip one sample over a kink, such as a ReLU's or a clip's, and so move one gradient further.
KINK, KINKS_IN_A_ROW = 0.05, 3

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


def error(old: Event | None, new: Event | None) -> float:
    """Relative to the larger array. An environment's values count as at least 1, since many are near 0 by chance."""
    if old is None or new is None:
        return 0.0 if old is new else math.inf
    if (old.stage, old.size) != (new.stage, new.size):
        return math.inf
    if old.digest == new.digest:
        return 0.0
    ours, theirs = (it.values if it.is_whole else it.values[SAMPLES:] for it in (old, new))
    distance = math.dist(ours, theirs)
    scale = max(old.norm, new.norm, 1e-30 if old.stage in OF_OPTIMISERS else 1.0)
    return distance / scale if math.isfinite(distance) else math.inf


def pair_streams(old: Recording, new: Recording) -> list[Pair]:
    """Those that start alike, and then the others of each kind in their order. So it matters little which was first."""
    pairs: list[Pair] = []
    for of_optimiser in (True, False):
        ours, theirs = (_streams_of_kind(it, of_optimiser) for it in (old, new))
        # Workers keep no pace with each other. So where both runs have the same ones, each is compared with itself.
        by_process = {it.process for it in ours} == {it.process for it in theirs}
        for by_start in (True, False):
            matched = _matched(ours, theirs, by_start, by_process)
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
    fields = ["stage", "digest", "size"]
    places = np.flatnonzero(old.events[fields][ours] != new.events[fields][theirs]).tolist()

    def error_at(place: int) -> float:
        return error(old[ours[place]], new[theirs[place]]) if place < len(ours) else 0.0

    def is_beyond_rounding(place: int) -> bool:
        if old[ours[place]].stage != GRADIENT or error_at(place) > KINK:
            return error_at(place) > ROUNDING
        # An optimiser's gradients and steps take turns.
        return all(error_at(place + 2 * later) > ROUNDING for later in range(KINKS_IN_A_ROW + 1))

    return filter(is_beyond_rounding, places) if rule.beyond_rounding else iter(places)


def _is_passed(recording: Recording, index: int, other: Recording, partner: Stream | None) -> bool:
    """Whether `other` went on without this event: to another seed, or to later updates. A worker may lag those."""
    is_overtaken = other.updates > recording.updates_at[index] + 1 and recording.source[index] in recording.learners
    return is_overtaken or partner in other.closed
