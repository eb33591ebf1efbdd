"""What the probes that play `Choices` share: a learner's preferences for each question, over time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlrun.probes.preferences import Preference, Quarters, onset
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.tasks import Choices
from rlrun.probes.trace import Trace

_STUCK = 0.9
_MENDING = 0.15  # a preference that moves this far towards the right answer in a quarter is still changing


class Answers:
    """A learner's answers in one run of `Choices`."""

    def __init__(self, task: Choices, trace: Trace, budget: int) -> None:
        action, question = trace.action[:, 0], trace.question
        self._action = 2 * action - 1 if task.actions == "discrete" else action.clip(-1, 1)
        answer = trace.side * self._action
        self._answers = {name: np.where(question == index, answer, np.nan) for index, name in enumerate(task.questions)}
        self._side = trace.side
        self.quarters = Quarters(onset(self._answers.values()), len(trace), budget)

    def preference(self, question: str, quarter: int = 3) -> Preference:
        steps = self.quarters[quarter]
        answers, side = self._answers[question][steps], self._side[steps]
        return Preference.across(Preference.of(answers[side == it]) for it in (-1, 1))

    def prefers(self, question: str, sign: int, since: int = 2) -> bool:
        """Whether it has clearly preferred that answer in each quarter from `since` on."""
        return all(self.preference(question, quarter).sign == sign for quarter in range(since, 4))

    @property
    def is_stuck(self) -> bool:
        """Whether it has taken one action for the second half of the run, whatever it saw."""
        return abs(Preference.of(self._action[len(self._action) // 2 :]).mean) > _STUCK

    def is_mending(self, question: str, towards: int = 1) -> bool:
        return towards * (self.preference(question, 3).mean - self.preference(question, 2).mean) > _MENDING


@dataclass(frozen=True)
class ChoiceProbe(Probe):
    @abstractmethod
    def choices(self) -> Choices: ...

    @abstractmethod
    def judge(self, answers: Answers) -> Reading: ...

    @cached_property
    def _task(self) -> Choices:
        return self.choices()

    def task(self, run: int) -> Choices:
        return self._task

    def read(self, traces: Sequence[Trace]) -> Reading:
        reading = self.judge(answers := Answers(self._task, traces[0], self.budget))
        if reading.outcome == "slow" and answers.is_stuck:  # which another seed may not be
            return Reading("mixed", "The learner takes one action whatever it sees, as a saturated policy does.")
        return reading
