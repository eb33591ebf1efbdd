"""How far a run may have trained, judged from the steps at which it logged a score."""

from collections.abc import Iterable
from itertools import pairwise


def unlogged_steps(steps: Iterable[float]) -> float:
    """The steps after a run's last row within which the next row was due.

    That is the interval of a script that logs at fixed steps. One that logs at the ends of episodes may have been in
    a longer episode than any before, the more so the more their lengths vary.
    """
    intervals = [later - earlier for earlier, later in pairwise(steps) if later > earlier]
    return max(intervals) + 2 * (max(intervals) - min(intervals)) if intervals else 0


def is_short(final_step: float, unlogged: float, goal: float) -> bool:
    """Whether a run that had trained up to `goal` would have logged another row."""
    return final_step < goal and final_step + unlogged <= goal
