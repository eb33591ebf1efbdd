"""Measure what a learner prefers, and how long it has done so.

An *answer* is a number from -1 to 1 at a step that asks a question, and NaN at any other. Its mean over a stretch of
steps is the learner's *preference*: 0 for a coin, and 1 if it always gives answer 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rlrun.probes.options import Actions
from rlrun.probes.trace import Floats

CLEAR = 0.3  # 65% of the choices; exploration keeps many learners well short of 100%
_STANDARD_ERRORS = 3
_FEWEST_ANSWERS = 12
# Steps. Learners with discrete actions often copy their target network only every 10,000.
_PATIENCE = {"discrete": 24_000, "continuous": 10_000}
_DRIFT = 0.12  # the preference that counts as having begun to learn


@dataclass(frozen=True)
class Preference:
    mean: float
    error: float  # of the mean; infinite after too few answers

    @classmethod
    def of(cls, answers: Floats) -> "Preference":
        given = answers[~np.isnan(answers)]
        error = given.std() / np.sqrt(len(given)) if len(given) >= _FEWEST_ANSWERS else np.inf
        return cls(float(given.mean()) if len(given) else 0.0, float(error))

    @classmethod
    def across(cls, images: Iterable["Preference"]) -> "Preference":
        """Of a question's mirror images, which count alike however often each came up."""
        means, errors = np.array([(it.mean, it.error) for it in images]).T
        return cls(float(means.mean()), float(np.linalg.norm(errors) / len(errors)))

    @property
    def sign(self) -> int:
        """The answer that is clearly preferred, or 0."""
        return int(np.sign(self.mean)) if abs(self.mean) >= max(CLEAR, _STANDARD_ERRORS * self.error) else 0

    @property
    def share(self) -> str:
        """Of the choices that went to answer 1."""
        return f"{(1 + self.mean) / 2:.0%}"


def onset(answers: Iterable[Floats]) -> int:
    """The step at which any series first left chance for good: the end of a warm-up, or the first update.

    It is the change point of a CUSUM chart, which is where the sum of the answers, less a drift, is lowest.
    """
    sums = (np.nancumsum(sign * series - _DRIFT) for series in answers for sign in (1, -1))
    return min(len(it) - int(np.argmin(it[::-1])) for it in sums)


@dataclass(frozen=True)
class Quarters:
    """The steps since a learner began to learn, in four equal parts. Counting from there makes a warm-up harmless."""

    start: int
    end: int
    budget: int

    def __getitem__(self, index: int) -> slice:
        first, last = (self.start + (self.end - self.start) * it // 4 for it in (index, index + 1))
        return slice(first, last)

    @property
    def had_time(self) -> bool:
        """Whether it has had time to mend a mistake. If the onset was the end of a rollout, updates are that rare."""
        return self.end >= max(min(3 * self.start, 0.9 * self.budget), 1.5 * self.start, self.start + 2000)

    def waited(self, actions: Actions) -> bool:
        """Whether something that it has still not learned may count against it, even if its control was easier.

        A small budget shortens the wait, but by no more than half.
        """
        wait = np.clip(0.9 * self.budget - self.start, _PATIENCE[actions] / 2, _PATIENCE[actions])
        return self.had_time and self.end - self.start >= wait
