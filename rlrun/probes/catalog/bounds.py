"""The `bounds` probe: each observation pays for one point of a lopsided action range, some of them near its ends."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rlrun.probes.preferences import Quarters, onset
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.tasks import REWARD_SCALE, Bandit
from rlrun.probes.trace import Floats, Trace

# Both ranges hold 0, where most policies start, and each leaves [-1, 1] on another side.
_LOW, _HIGH = np.array([-1.0, -2.5]), np.array([2.5, 0.5])
_WIDTH = _HIGH - _LOW
_PLACES = np.array([[0.06, 0.94], [0.94, 0.06], [0.5, 0.5]])  # [observation, dimension], as shares of the range
_SIDES = np.sign(_PLACES - 0.5)
_NEAR = 0.13  # of the range
_ROUNDING = 1e-4
_FEWEST_ACTIONS = 30


def _range(dimension: int) -> str:
    return f"[{_LOW[dimension]:g}, {_HIGH[dimension]:g}]"


class Bounds(Probe):
    """The control is that one dimension follows the observations, and that the actions no longer come closer."""

    needs = "continuous"

    def task(self, run: int) -> Bandit:
        scale = REWARD_SCALE["continuous"]
        table, weights = (_LOW + _PLACES * _WIDTH).tolist(), (scale / _WIDTH).tolist()
        return Bandit(table=table, low=_LOW.tolist(), high=_HIGH.tolist(), weights=weights, best=scale / 2)

    def read(self, traces: Sequence[Trace]) -> Reading:
        trace = traces[0].asked
        places = (trace.action - _LOW) / _WIDTH
        outside = np.abs(places - 0.5) - 0.5
        if outside.max() > _ROUNDING:
            step, dimension = np.unravel_index(outside.argmax(), outside.shape)
            furthest = trace.action[step, dimension]
            text = (
                f"The learner's actions should stay in {_range(int(dimension))}, and one was {furthest:.3g}. "
                "Usually noise is added after the clipping, a Gaussian's sample is not clipped, or actions are scaled "
                "as if the range were symmetric."
            )
            return Reading("wrong", text, ("leaves",), is_proof=True)

        sides = _SIDES[trace.question]
        following = np.where(sides[:, 0], ((places - places.mean(0)) * sides).sum(1), np.nan)
        quarters = Quarters(onset([following]), len(trace), self.budget)
        spreads = [_spread(places[quarters[quarter]], trace.question[quarters[quarter]]) for quarter in (1, 2, 3)]
        lowest, median, highest = spreads[-1]
        early, middle, last = (np.abs(it[1] - _PLACES) for it in spreads)
        if (np.maximum(middle, last) <= _NEAR).all():
            text = f"Actions reach the ends and the middle of the ranges {_range(0)} and {_range(1)}, and stay inside."
            return Reading("right", text)
        if not all(((it[1, :2] * _SIDES[:2]).sum(0) > 0.2).any() for it in spreads):
            return Reading(
                "slow", "The learner's actions do not depend on the observation yet, which this probe needs."
            )

        untried = np.maximum(lowest - _PLACES, _PLACES - highest) > _NEAR / 2
        stuck = untried & (np.minimum(middle, last) > _NEAR) & (last > early - 0.02)
        observation, dimension = np.unravel_index(np.argmax(last + stuck), last.shape)
        best, taken = (_LOW[dimension] + it[observation, dimension] * _WIDTH[dimension] for it in (_PLACES, median))
        text = f"Where the best action in {_range(int(dimension))} is {best:.2f}, the learner takes {taken:.2f}."
        if not (stuck.any() and quarters.had_time):
            return Reading("mixed", f"{text} Its actions have not settled.")
        cause = (
            "It neither tries that action nor comes closer. Usually an action in [-1, 1] is not scaled to the range, "
            "is scaled as if the range were symmetric, or is stored in other units than the policy's."
        )
        return Reading("wrong", f"{text} {cause}", tuple(f"misses {it}" for it in np.flatnonzero(stuck)))


def _spread(places: Floats, question: NDArray[np.int64]) -> Floats:
    """[low quantile, median and high quantile; observation; dimension]. NaN where there are too few actions."""
    spread = np.full((3, *_PLACES.shape), np.nan)
    for index in range(len(_PLACES)):
        if len(own := places[question == index]) >= _FEWEST_ACTIONS:
            spread[:, index] = np.quantile(own, [0.02, 0.5, 0.98], axis=0)
    return spread
