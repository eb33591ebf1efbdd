"""The `learns` probe: six observations, each of which pays for one of two sides.

The control is a smaller bonus for a second part of the action, which is the same for every observation. An untrained
policy seldom hits on it, so a learner that has found the bonus and not the sides cannot see the observations.
"""

from collections.abc import Sequence

import numpy as np

from rlrun.probes.preferences import Preference, Quarters, onset
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.tasks import REWARD_SCALE, Bandit
from rlrun.probes.trace import Floats, Trace

_SIDES = np.array([1, -1, -1, 1, -1, 1])  # an untrained policy has them all by chance once in 64 times
_BONUS = 0.4
_PAIRS = 4  # of discrete actions; the last pair gets the bonus
_REACH = 0.7  # of the best continuous action


class Learns(Probe):
    def task(self, run: int) -> Bandit:
        if self.actions == "discrete":
            bonuses = [0.0] * (_PAIRS - 1) + [_BONUS]
            rows = [[bonus + 0.5 * side * it for bonus in bonuses for it in (-1, 1)] for side in _SIDES.tolist()]
            return Bandit(table=rows)
        scale, rows = REWARD_SCALE["continuous"], [[_REACH * side, _REACH] for side in _SIDES.tolist()]
        return Bandit(table=rows, low=[-1, -1], high=[1, 1], weights=[scale / 2, scale * _BONUS / 2], best=scale / 2)

    def _answers(self, trace: Trace) -> tuple[Floats, Floats]:
        """For the sides and for the bonus; both are 0 on average for random actions."""
        if self.actions == "continuous":
            side, bonus = trace.action.clip(-1, 1).T
            return side * _SIDES[trace.question], bonus
        pair, side = np.divmod(trace.action[:, 0], 2)
        return (2 * side - 1) * _SIDES[trace.question], np.where(pair == _PAIRS - 1, 1, -1 / (_PAIRS - 1))

    def read(self, traces: Sequence[Trace]) -> Reading:
        trace = traces[0].asked
        sides, bonus = self._answers(trace)
        quarters = Quarters(onset([sides, bonus]), len(trace), self.budget)
        each = [np.where(trace.question == index, sides, np.nan) for index in range(len(_SIDES))]
        early, middle, last = ([Preference.of(it[quarters[quarter]]) for it in each] for quarter in (1, 2, 3))
        controls = [Preference.of(bonus[quarters[quarter]]) for quarter in (1, 2, 3)]
        overall = [Preference.across(it) for it in (early, middle, last)]
        share = overall[-1].share
        if all(it.sign == 1 for it in middle + last):
            return Reading(
                "right", f"The learner takes the action that each observation rewards in {share} of its choices."
            )
        if any(np.isinf(it.error) for it in last):
            return Reading("slow", "The learner acted at random for all or nearly all of the run.")
        expected = (
            f"The learner should take the action that each observation rewards, and did so in {share} of its choices."
        )
        if quarters.had_time and all(it.sign == -1 for it in early + middle + last) and controls[-1].mean < -0.2:
            cause = (
                "It has learned to avoid the reward. Usually the sign of the loss, the advantage or the reward is "
                "flipped, or it acts by argmin."
            )
            return Reading("wrong", f"{expected} {cause}", ("avoids",))
        if not all(it.sign == 1 and it.mean > 0.45 for it in controls):
            easier = "Nor has it learned an easier reward that needs no observation, so it may just be slow."
            return Reading("slow", f"{expected} {easier}")
        if quarters.waited(self.actions) and all(abs(it.mean) + 2 * it.error < 0.15 for it in overall):
            cause = (
                "It did learn a reward that needs no observation, so it learns but cannot tell observations apart. "
                "Usually the stored observation is not the one that it acted on, or an array is overwritten in place."
            )
            return Reading("wrong", f"{expected} {cause}", ("blind",))
        return Reading("mixed", f"{expected} Its choices have not settled.")
