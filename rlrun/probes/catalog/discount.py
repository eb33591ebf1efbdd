"""The `discount` probe. A learner is offered rewards now against a prize of 1 later, and so names its own discount."""

import math
from dataclasses import dataclass
from functools import cached_property

from rlrun.probes.catalog.choices import Answers, ChoiceProbe
from rlrun.probes.probe import Reading
from rlrun.probes.tasks import Choices, Episode, Step, ask

_USUAL_GAMMA = 0.99
_LONGEST_DELAY = 5  # longer would tell closer discounts apart, but a value needs time to travel back each step
_SPACING = 0.14  # between offers, and between the prize's worth and the nearest offer
_MAGNITUDE = "magnitude"  # a control that clipped rewards fail, since they would pass for a low discount


@dataclass(frozen=True)
class Offer:
    reward: float
    delay: int

    @property
    def name(self) -> str:
        return f"{self.reward:.3f} against {self.delay} steps"

    @property
    def gamma(self) -> float:
        """The discount at which the prize is worth as much."""
        return self.reward ** (1 / self.delay)


class Discount(ChoiceProbe):
    """Answer 1 waits for the prize.

    A value that has not yet travelled back looks like a low discount. The control for that is a second set of offers,
    against a delay of one step: a true discount explains both sets with one number, and a lag does not.
    """

    @property
    def _gamma(self) -> float:
        return self.options.gamma or _USUAL_GAMMA

    @cached_property
    def _offers(self) -> list[Offer]:
        """By the discount that each stands for."""
        delay = max(1, round(0.55 / max(-math.log(self._gamma), 0.55 / _LONGEST_DELAY)))
        worth = self._gamma**delay
        rewards = [worth + _SPACING * steps for steps in (-5, -4, -3, -2, -1, 1, 2, 3)]
        offers = [Offer(reward, delay) for reward in rewards if 0.15 < reward < 1.2]
        offers += [Offer(share * self._gamma, 1) for share in ((0.2, 0.55, 0.85) if delay > 1 else (0.2,))]
        return sorted(offers, key=lambda it: it.gamma)

    def choices(self) -> Choices:
        longest = max(it.delay for it in self._offers)
        chain = [Step(f"{left} left", pays=float(left == 1)) for left in range(longest, 0, -1)]
        episodes = [Episode([ask(it.name, -it.reward), *chain[-it.delay :]]) for it in self._offers]
        control = Episode([ask(_MAGNITUDE, _SPACING, bonus=1 - _SPACING)])
        return Choices(actions=self.actions, episodes=[*episodes, control, Episode(chain)])

    def _bracket(self, answers: Answers, quarter: int) -> tuple[float, float] | None:
        """The discounts that its answers lie between, if one discount explains them all."""
        signs = {offer.gamma: answers.preference(offer.name, quarter).sign for offer in self._offers}
        waits, takes = ([gamma for gamma, sign in signs.items() if sign == wanted] for wanted in (1, -1))
        if not waits or len(waits) + len(takes) < len(signs) - 2 or max(waits) > min(takes, default=math.inf):
            return None
        return max(waits), min(takes, default=math.inf)

    def judge(self, answers: Answers) -> Reading:
        if not answers.prefers(_MAGNITUDE, 1):
            return Reading(
                "slow",
                "The learner has not yet learned to take the larger of two close rewards, which this probe needs. "
                "A learner that clips rewards never does.",
            )
        if not answers.prefers(self._offers[0].name, 1):
            return Reading("slow", "The learner does not yet wait even one step for five times the reward.")
        early, middle, last = (self._bracket(answers, quarter) for quarter in (1, 2, 3))
        if middle is None or last is None:
            return Reading("mixed", "No single discount explains the learner's choices yet.")
        low, high = min(middle[0], last[0]), max(middle[1], last[1])
        estimate = round(min((low + high) / 2, 1.0), 2)
        span = f"above {low:.2f}" if high >= 1 else f"from {low:.2f} to {high:.2f}"
        # An offer that stands for a discount above 1 may stay open: a policy that has stopped exploring leaves it so.
        if low < self._gamma < high and not any(low < it.gamma < min(high, 1) for it in self._offers):
            claim = "" if self.options.gamma is None else f", which fits {self._gamma:g}"
            return Reading("right", f"The learner acts as if the discount were {span}{claim}.", estimate=estimate)

        too_low = high < self._gamma
        nearest = next(it for it in self._offers if it.gamma == (high if too_low else low))
        steady = (
            early is not None
            and (early[1] <= high and early[0] >= low if too_low else early[0] >= low)
            and answers.quarters.had_time
            and not answers.is_mending(nearest.name, towards=1 if too_low else -1)
        )
        if not steady or low < self._gamma < high:
            return Reading(
                "mixed", f"The learner acts as if the discount were {span}. Its choices have not settled.", (), estimate
            )
        if self.options.gamma is None:
            text = (
                f"The learner acts as if the discount were {estimate:.2f} ({span}). "
                "No discount was given to check that against (--gamma, or `gamma` in a suite)."
            )
            return Reading("right", text, estimate=estimate)
        cause = (
            "a default or a constant takes the setting's place, or the discount is applied twice or multiplied by "
            "GAE's lambda"
            if too_low
            else "a default or a constant takes the setting's place, or the target lacks the discount, or an n-step "
            "target has gamma for gamma ** n"
        )
        text = (
            f"The learner acts as if the discount were {estimate:.2f}, not {self._gamma:g} "
            f"(its choices fit a discount {span}). Usually {cause}."
        )
        return Reading("wrong", text, ("too low" if too_low else "too high",), estimate)
