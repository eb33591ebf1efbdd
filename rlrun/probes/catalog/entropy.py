"""The `entropy` probe: a reward that falls with the square of the distance from one action.

There the best soft policy is a Gaussian whose variance is the temperature over twice the reward's curvature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlrun.probes.options import ENTROPY_DIMENSIONS
from rlrun.probes.preferences import Quarters, onset
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.tasks import Bandit
from rlrun.probes.trace import Trace

# Off centre, a tanh narrows a Gaussian, so the usual target is within reach of a policy whose least std is 0.1.
_CENTRE = 0.45 * (-1.0) ** np.arange(ENTROPY_DIMENSIONS)
_TEMPERATURES = (0.45, 1.5)  # at which each run has the target entropy; most learners start at 1
_OBSERVATIONS = 4  # with one best action; batch normalisation breaks down on an input that never varies
_NEAR = 0.2  # nats a dimension; a temperature that does not move leaves the two runs 0.6 apart
_FLAT = 0.08
_CREEP = 0.04  # towards the target, in half of the run
_FEWEST_ACTIONS = 150
_LAG = 61  # steps; closer actions may share their noise, as under gSDE
_LONGEST_TURN = 4000  # steps; entropy first overshoots, and looks flat while it turns


@dataclass(frozen=True)
class _Course:
    entropy: float  # nats a dimension, at the end
    settled: bool


class Entropy(Probe):
    """The control is a second run with a steeper reward. Only a temperature that has done its work makes them agree."""

    runs = len(_TEMPERATURES)
    needs = "continuous"

    def skipped(self) -> str | None:
        return (
            "No target entropy was given (--target-entropy, or `target_entropy` in a suite)."
            if self.options.target_entropy is None
            else None
        )

    @property
    def _target(self) -> float:
        assert self.options.target_entropy is not None
        return self.options.target_entropy

    def task(self, run: int) -> Bandit:
        curvature = _TEMPERATURES[run] * np.pi * np.exp(1 - 2 * self._target)
        low, high, weights = ([float(it)] * ENTROPY_DIMENSIONS for it in (-1, 1, curvature))
        return Bandit(table=[_CENTRE.tolist()] * _OBSERVATIONS, low=low, high=high, weights=weights, power=2)

    def _course(self, trace: Trace) -> _Course:
        quarters = Quarters(onset([trace.action @ np.sign(_CENTRE) / ENTROPY_DIMENSIONS]), len(trace), self.budget)
        early, middle, last = (_entropy(trace[quarters[quarter]]) for quarter in (1, 2, 3))
        flat = abs(last - middle) <= _FLAT and np.abs(trace.action[quarters[3]].mean(0) - _CENTRE).max() < 0.15
        turned = quarters.end - quarters.start >= _LONGEST_TURN
        off = abs(last - self._target)
        stays_off = quarters.had_time and abs(early - self._target) - off <= _CREEP
        return _Course(last, bool(flat and turned and (off <= _NEAR or stays_off)))

    def is_clear(self, trace: Trace) -> bool:
        return self._course(trace).settled

    def read(self, traces: Sequence[Trace]) -> Reading:
        courses = list(map(self._course, traces))
        low, high = sorted(it.entropy for it in courses)
        if not np.isfinite([low, high]).all():
            return Reading("slow", "The learner took too few random actions to measure its entropy.")
        estimate = round((low + high) / 2, 2)
        both = (
            f"Under two scales of reward, the policy's entropy was {low:.2f} and {high:.2f} nats per action dimension"
        )
        if not all(it.settled for it in courses):
            return Reading("slow", f"{both}, and had not settled.")
        if max(high - self._target, self._target - low) <= _NEAR:
            return Reading("right", f"{both}, which fits the target of {self._target:g}.", estimate=estimate)
        off = min(abs(it - self._target) for it in (low, high))
        if low < self._target < high or off <= _NEAR or high - low > max(_NEAR, off / 3):
            text = f"{both}. The two should agree, so the temperature (alpha) is fixed or moves very slowly."
            return Reading("slow", text, advice="Try a higher learning rate for the temperature.")
        text = (
            f"The policy settles at an entropy of {estimate:.2f} nats per action dimension, not {self._target:g}: "
            f"that is {estimate * ENTROPY_DIMENSIONS:.1f} over {ENTROPY_DIMENSIONS} dimensions, not "
            f"{self._target * ENTROPY_DIMENSIONS:g}. Usually the target does not grow with the number of dimensions, "
            "the log-probability is averaged over them and not summed, or the temperature's loss has the wrong sign."
        )
        return Reading("wrong", text, ("too high" if low > self._target else "too low",), estimate)


def _entropy(trace: Trace) -> float:
    """Of a Gaussian, from the differences between actions, so that a mean that drifts slowly adds nothing."""
    # An evaluation repeats one action.
    actions = trace.action[np.sort(np.unique(trace.action, axis=0, return_index=True)[1])]
    if len(actions) < _FEWEST_ACTIONS + _LAG:
        return np.nan
    variance = np.square(actions[_LAG:] - actions[:-_LAG]).mean(0) / 2
    return float(np.log(2 * np.pi * np.e * variance.clip(1e-12)).mean() / 2)
