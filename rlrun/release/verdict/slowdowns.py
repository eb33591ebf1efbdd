"""Which cases are worth timing. A busy machine makes all stored times longer at once, so few of them need to be."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from rlrun.release.record.model import Timing
from rlrun.release.verdict import timing
from rlrun.release.verdict.rules import OUT_OF_BUDGET, percent, sentences
from rlrun.release.verdict.timing import LOAD_ALLOWANCE, TimedRuns, TimingPair

SAMPLE = 3  # of the cases that look slower, so many are timed even if they do not stand out from the others


class Times(NamedTuple):
    timings: dict[TimingPair, Timing]  # as they stand if nothing more is timed
    wanted: dict[TimingPair, range]  # the next repeats of each open pair, the most urgent first


def judge_times(
    stored: Mapping[TimingPair, Timing], timed: Mapping[TimingPair, TimedRuns], gains_alone: bool = True
) -> Times:
    """`stored` is what the recorded times suggest. Once one case is confirmed slower, all that look so are timed.

    Without `gains_alone`, a gain is timed only in a round that a possible slowdown needs anyway.
    """
    timings = dict(stored)
    compared = [pair for pair, it in stored.items() if it.verdict != "not_comparable"]
    compared.sort(key=lambda pair: -(stored[pair].change or 0))
    chosen: set[TimingPair] = set()
    for tag in {pair.old.tag for pair in compared}:  # each older release was recorded under a load of its own
        chosen |= _worth_timing({pair: stored[pair] for pair in compared if pair.old.tag == tag})
    tested = timing.confirm({pair: stored[pair] for pair in compared if pair in chosen}, timed)
    others = {pair: stored[pair] for pair in compared if pair not in chosen and stored[pair].verdict != "same"}
    # The release fails already, so these further tests add nothing to the false alarms.
    if any(it.verdict == "slower" and it.new_in_turn for it in tested.values()):
        tested |= timing.confirm({pair: it for pair, it in others.items() if it.verdict == "slower"}, timed)
    wanted = timing.next_pairs(tested)
    tested |= {pair: _cut_short(tested[pair], pair) for pair in wanted}
    if not gains_alone and all(stored[pair].verdict == "faster" and pair not in timed for pair in wanted):
        wanted = {}
    doubtful = {pair.old.tag for pair, it in tested.items() if it.verdict == "inconclusive"}
    timings |= {pair: _untimed(it, pair, pair.old.tag in doubtful) for pair, it in others.items()}
    return Times(timings | tested, wanted)


def _worth_timing(stored: Mapping[TimingPair, Timing]) -> set[TimingPair]:
    """Those that stand out from the load, and a sample for a shared slowdown. `stored` has the slowest first."""
    chosen = set([pair for pair, it in stored.items() if it.verdict == "slower"][:SAMPLE])
    for pair, it in stored.items():
        assert it.old_seconds and it.new_seconds
        others = [other.change or 0 for key, other in stored.items() if key is not pair]
        load = max(1 + median(others), 1e-9) if len(others) > 2 else 1
        slower = timing.estimate([it.old_seconds * load], [it.new_seconds], it.min_seconds).verdict == "slower"
        # A gain fails nothing, so only a large one is worth its runs.
        expected = it.old_seconds * max(load, 1 / (1 + LOAD_ALLOWANCE))
        if slower or (it.verdict == "faster" and it.new_seconds * (1 + LOAD_ALLOWANCE) < expected):
            chosen.add(pair)
    return chosen


def _stored_text(stored: Timing, pair: TimingPair) -> str:
    direction = "longer" if (stored.change or 0) > 0 else "less time"
    return (
        f"The case's runs took {percent(abs(stored.change or 0))} {direction} than the recorded ones of {pair.old.tag}"
    )


def _untimed(stored: Timing, pair: TimingPair, doubtful: bool) -> Timing:
    text = _stored_text(stored, pair)
    if stored.verdict == "faster":
        return replace(stored, verdict="same", reason=f"{text}, which a less busy machine could explain.")
    if doubtful:
        reason = f"{text}, as other cases did. Only the slowest were timed again, with no clear answer: see those."
        return replace(stored, verdict="inconclusive", reason=reason)
    reason = f"{text}, but the cases that looked slowest were no slower when both releases were timed again."
    return replace(stored, verdict="same", reason=reason)


def _cut_short(so_far: Timing, pair: TimingPair) -> Timing:
    """The verdict if the budget allows no further round."""
    if so_far.new_in_turn:
        return replace(so_far, reason=sentences(so_far.reason, OUT_OF_BUDGET))
    if so_far.verdict == "faster":
        return _untimed(so_far, pair, False)
    seen = _stored_text(so_far, pair) if so_far.verdict == "slower" else "The case looks slower beside the other cases"
    return replace(so_far, verdict="inconclusive", reason=f"{seen}, and it was not timed again. {OUT_OF_BUDGET}")
