"""Whether a command stopped short of its budget, judged from the steps at which it logged a score."""

from collections.abc import Sequence

from rlrun.release.record.model import Trial
from rlrun.release.scores.steps import is_short, unlogged_steps

MAY_DIFFER = "If runs may differ in length, set score.expected_step to the least that will do"
SHORT_BELOW = 0.95  # of another run's final step: a smaller difference is never held against a run


def different_final_steps(old: Sequence[Trial], new: Sequence[Trial]) -> tuple[float, float] | None:
    """The furthest step of each release, if every run of one ended clearly before every run of the other."""
    before, after = ([it for it in trials if it.final_step and it.score is not None] for trials in (old, new))
    if not (before and after):
        return None
    earlier, later = sorted(([it.final_step or 0 for it in trials] for trials in (before, after)), key=max)
    unlogged = min(max(unlogged_steps(step for step, _ in it.curve) for it in trials) for trials in (before, after))
    if max(earlier) < SHORT_BELOW * min(later) and is_short(max(earlier), unlogged, min(later)):
        return max(it.final_step or 0 for it in before), max(it.final_step or 0 for it in after)
    return None
