"""The probes of what a learner does where an episode ends: `termination`, `time_limit` and `reset`.

In every question, answer 1 is right. The other one tempts a learner that has the question's bug, and no other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rlrun.probes.catalog.choices import Answers, ChoiceProbe
from rlrun.probes.preferences import CLEAR
from rlrun.probes.probe import Reading
from rlrun.probes.tasks import Choices, Episode, Step, ask

_SMALL = 0.25  # beside a prize of 1, so that a critic shows its effect long before it is exact
_PRIZE = Step("prize", pays=1)
_OTHER_PRIZE = Step("prize", shows=-1, pays=-1)
# Some scripts tell a truncation by the episode's length, so one comes only at the limit that the spec names.
_LEAD_IN = (Step("first", shows=0), Step("second", shows=0))
_TIME_LIMIT = len(_LEAD_IN) + 1


@dataclass(frozen=True)
class Control:
    """A choice that involves no bug, and is harder than the questions that it controls."""

    episode: Episode
    about: str  # completes "The learner has not yet learned to ..."


@dataclass(frozen=True)
class Question:
    episode: Episode
    control: Control
    expected: str  # completes "The learner should ..."
    cause: str


def _name(episode: Episode) -> str:
    return next(step.asks for step in episode.steps if step.asks)


def _controls(last: Step) -> tuple[Control, Control]:
    return (
        Control(Episode([ask("notices", 0.8 * _SMALL)], last), "take the larger of two close rewards"),
        Control(
            Episode([ask("waits", -1.4 * _SMALL), _PRIZE], last), "give up a small reward for a larger one a step later"
        ),
    )


class _EpisodeEnds(ChoiceProbe):
    questions: ClassVar[Sequence[Question]]
    controls: ClassVar[Sequence[Control]]  # a pass needs all of them, or the bugs might only not have shown yet
    practice: ClassVar[Sequence[Episode]] = [Episode([_PRIZE])]  # these keep the values of both sides known
    passed: ClassVar[str]
    # A return over several steps learns the controls with no critic, and a slow critic then looks like the bug.
    needs_critic: ClassVar[bool] = False

    def choices(self) -> Choices:
        episodes = [*(it.episode for it in self.controls), *(it.episode for it in self.questions), *self.practice]
        return Choices(actions=self.actions, episodes=episodes, time_limit=_TIME_LIMIT)

    def judge(self, answers: Answers) -> Reading:
        def is_wrong(question: Question) -> bool:
            name, control = _name(question.episode), _name(question.control.episode)
            return answers.prefers(name, -1) and answers.prefers(control, 1, since=1)

        def measured(question: Question) -> str:
            share = answers.preference(_name(question.episode)).share
            return f"The learner should {question.expected}, and did so in {share} of its choices."

        settled = [_name(it.episode) for it in self.questions if is_wrong(it)]
        had_time = answers.quarters.waited(self.actions) if self.needs_critic else answers.quarters.had_time
        if had_time and not all(map(answers.is_mending, settled)):
            # One bug can spoil several questions, and the one that names it best need not be the first to settle.
            wrong = [it for it in self.questions if answers.preference(_name(it.episode)).mean <= -CLEAR]
            findings = tuple(_name(it.episode) for it in wrong)
            return Reading("wrong", f"{measured(wrong[0])} {wrong[0].cause}", findings)
        for control in self.controls:
            if not answers.prefers(_name(control.episode), 1):
                return Reading("slow", f"The learner has not yet learned to {control.about}, which this probe needs.")
        for question in self.questions:
            if not answers.prefers(_name(question.episode), 1):
                return Reading("mixed", f"{measured(question)} Its choices have not settled.")
        least = min((answers.preference(_name(it.episode)) for it in self.questions), key=lambda it: it.mean)
        share = least.share if least.share == "100%" else f"at least {least.share}"
        return Reading("right", f"{self.passed}: {share} of its choices were right.")


class Termination(_EpisodeEnds):
    controls = notices, waits = _controls(Step("end", shows=0))
    questions = (
        Question(
            Episode([ask("last_observation", _SMALL)], last=_OTHER_PRIZE),
            notices,
            "take the larger reward, and ignore the last observation of an episode that terminates",
            "It bootstraps from that observation. Usually the target lacks the factor (1 - terminated), has it "
            "inverted, or takes every end for a truncation.",
        ),
        Question(
            Episode([ask("next_episode", _SMALL)], then=Episode([_OTHER_PRIZE])),
            notices,
            "take the larger reward, and ignore how the next episode starts",
            "It bootstraps from the first observation of the next episode. Usually the target or the advantage lacks "
            "the factor (1 - terminated), or reads it from the wrong step.",
        ),
        Question(
            Episode([*_LEAD_IN, ask("at_the_limit", _SMALL)], last=_OTHER_PRIZE, truncated=True),
            notices,
            "ignore the last observation of an episode that terminates on its last allowed step",
            "It bootstraps when `terminated` and `truncated` are both true. Usually the code tests `truncated`, or the "
            "episode's length, where it needs `truncated and not terminated`.",
        ),
    )
    passed = "The learner does not bootstrap after a termination"


class TimeLimit(_EpisodeEnds):
    controls = (waits,) = _controls(Step("end", shows=0))[1:]
    questions = (
        Question(
            Episode([*_LEAD_IN, ask("truncated", -_SMALL)], last=_PRIZE, terminated=False, truncated=True),
            waits,
            "head for a large reward although the time limit ends the episode just before that reward",
            "It does head there when no limit is in the way, so it does not bootstrap after a truncation. Usually "
            "`done = terminated or truncated` masks the target, or the observation after the reset is stored in place "
            "of the last one. A critic that does not learn has the same effect.",
        ),
    )
    needs_critic = True
    passed = "The learner bootstraps from the last observation after a truncation"


# A state that is worth little, and is also the last observation of most episodes. A transition from there into the
# next episode would make it seem better than its other side.
_POOR = Step("poor", pays=0.4, bonus=-1.0)
_LAST = Step("poor", shows=0)
_REST = Step("rest", shows=0)
# It hides the side that it pays for, so no critic can explain its reward away, and a return that runs on carries it.
_SURPRISE = Episode([Step("surprise", shows=0, pays=-1)], _LAST)


def _truncated(question: str, then: Episode) -> Episode:
    return Episode([*_LEAD_IN, ask(question, _SMALL)], _REST, terminated=False, truncated=True, then=then)


class Reset(_EpisodeEnds):
    controls = notices, waits = _controls(_LAST)
    questions = (
        Question(
            Episode([ask("credit_after_termination", _SMALL)], _LAST, then=_SURPRISE),
            notices,
            "take the larger reward, and ignore what the next episode pays",
            "Its returns run on across a termination. Usually the recursion of GAE, a Monte Carlo return or an n-step "
            "sum is not cut where an episode ends.",
        ),
        Question(
            _truncated("credit_after_truncation", _SURPRISE),
            notices,
            "take the larger reward, and ignore what the episode after a truncation pays",
            "Its returns run on across a truncation. Usually the recursion of GAE or an n-step sum is cut by "
            "`terminated` alone, where it needs `terminated or truncated`.",
        ),
        Question(
            _truncated("start_after_truncation", Episode([_OTHER_PRIZE], _LAST)),
            notices,
            "take the larger reward, and ignore how the episode after a truncation starts",
            "It bootstraps from the next episode's first observation. Usually a vector environment has reset itself, "
            "and the true last observation in `info` is not used.",
        ),
        Question(
            Episode([ask("false_transition", 0), _POOR], _LAST),
            waits,
            "avoid a state that pays little, although episodes often end in it",
            "It learns from a transition that leads from one episode's last observation to the next one's first. "
            "Usually a vector environment of Gymnasium 1 resets on the step after an end, and that step is stored.",
        ),
    )
    practice = (Episode([_PRIZE], _LAST), Episode([_POOR], _LAST), Episode([_REST], _LAST))
    passed = "The learner lets no return and no transition cross a reset"
