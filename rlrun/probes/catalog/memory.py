"""The `memory` probe: a cue is shown, and at the next step the side that it showed pays."""

from rlrun.probes.catalog.choices import Answers, ChoiceProbe
from rlrun.probes.probe import Reading
from rlrun.probes.tasks import Choices, Episode, Step, ask

_CUE = Step("cue")
_CHANCE = 0.12  # a preference below this is none


def _blind(question: str) -> Step:
    """Both questions look alike, so a learner that keeps its memory at a reset cannot help using it."""
    return Step("blank", shows=0, asks=question, pays=1)


class Memory(ChoiceProbe):
    """The control shows its side, and pays a fifth as much. A cue in the episode before can only be guessed."""

    def skipped(self) -> str | None:
        return (
            None
            if self.options.memory
            else "This probe is for learners with memory (--memory, or `memory` in a suite)."
        )

    def choices(self) -> Choices:
        within = Episode([_CUE, _blind("recalls")])
        # The last observation is a cue too: a stack of frames takes that one in, and a recurrent policy does not.
        across = Episode([_CUE], last=_CUE, then=Episode([_blind("leaks")]))
        return Choices(actions=self.actions, episodes=[within, within, across, Episode([ask("notices", 0.2)])])

    def judge(self, answers: Answers) -> Reading:
        def guesses(question: str, since: int) -> bool:
            preferences = [answers.preference(question, quarter) for quarter in range(since, 4)]
            return all(abs(it.mean) < _CHANCE and it.error < _CHANCE / 2 for it in preferences)

        recalls, leaks = (answers.preference(it).share for it in ("recalls", "leaks"))
        if answers.prefers("leaks", 1):
            text = (
                f"The learner should forget a cue at a reset, and acted on the last episode's cue in {leaks} of its "
                "choices. Usually the hidden state or the stack of frames is not cleared when an episode ends."
            )
            return Reading("wrong", text, ("leaks",))
        if answers.prefers("recalls", 1) and guesses("leaks", 2):
            text = f"The learner recalls a cue in {recalls} of its choices, and forgets the cue at a reset."
            return Reading("right", text)
        text = f"The learner should recall a cue for one step, and did so in {recalls} of its choices."
        if not answers.prefers("notices", 1, since=1):
            return Reading("slow", f"{text} Nor has it learned a reward that needs no memory, so it may just be slow.")
        if answers.quarters.waited(self.actions) and guesses("recalls", 1):
            cause = (
                "It did learn a reward that needs no memory. Usually the hidden state is not passed from step to "
                "step, or is cleared by an inverted mask."
            )
            return Reading("wrong", f"{text} {cause}", ("forgets",))
        return Reading("mixed", f"{text} Its choices have not settled.")
