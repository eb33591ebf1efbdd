"""Put trials in order, from those that failed to the best."""

from collections.abc import Sequence

from rlrun.tuning.curves import mean_height, value_at
from rlrun.tuning.study import Trial


def merit(trial: Trial) -> tuple[float, float]:
    """Of a finished trial. Many reach the top of a task such as CartPole, and then the faster learner wins."""
    return trial.score, mean_height(trial.curve)


def best_trial(trials: Sequence[Trial]) -> Trial | None:
    return max((trial for trial in trials if trial.state == "finished"), key=merit, default=None)


def standings(trials: Sequence[Trial]) -> dict[int, float]:
    """By number, for each trial that has ended: the share of finished trials that it beat, a tie counting half.

    A pruned trial is set against where they stood at its last step. A failed one is below all the others.
    """
    finished = [trial for trial in trials if trial.state == "finished"]
    merits = [merit(trial) for trial in finished]
    found = {}
    for trial in trials:
        if trial.state == "finished":
            found[trial.number] = _share_beaten(merit(trial), merits)
        elif trial.state == "pruned":
            step, value = trial.curve[-1]
            then = [value_at(other.curve, step) for other in finished if other.unit == trial.unit]
            found[trial.number] = _share_beaten((value,), [(other,) for other in then if other is not None])
        elif trial.state == "failed":
            found[trial.number] = -1.0
    return found


def _share_beaten(own: tuple[float, ...], others: Sequence[tuple[float, ...]]) -> float:
    return sum((own > other) + (own == other) / 2 for other in others) / max(1, len(others))
