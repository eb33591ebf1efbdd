"""The `seeding` probe: two runs with one seed, and a third with another.

All three get the same episodes, so their actions differ only by the learner's own randomness. The environment's
generator, which the script should seed too, is recorded apart.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rlrun.probes.catalog.choices import Answers
from rlrun.probes.probe import Probe, Reading
from rlrun.probes.tasks import Choices, Episode, Step, ask
from rlrun.probes.trace import Floats, Trace

_OTHER_SEED = 1000
_EASY = "easy"
_SHORTEST_LIFE = 2  # steps; every episode here has one
_LONGEST_CHECK = 100  # steps that a checker such as `check_env` may take before the script seeds a copy
_TOSS_UPS = 4  # questions that pay only noise, on which the least difference in the weights shows


class Seeding(Probe):
    """The control is an easy question. A run goes on until that is learned, so that it covers the updates too."""

    runs = 3

    def skipped(self) -> str | None:
        return None if self.options.takes_seed else "The command has no {seed}."

    def task(self, run: int) -> Choices:
        toss_ups = [Episode([Step(f"toss-up {it}", asks=f"toss-up {it}", noise=0.5)]) for it in range(_TOSS_UPS)]
        return Choices(actions=self.actions, episodes=[Episode([ask(_EASY, 1)])] * 2 + toss_ups, ignores_seed=True)

    def seed(self, seed: int, run: int) -> int:
        return seed + _OTHER_SEED * (run == 2)

    def is_clear(self, trace: Trace) -> bool:
        answers = Answers(self.task(0), trace, self.budget)
        return answers.prefers(_EASY, 1) and len(trace) >= answers.quarters.start + 1000

    def read(self, traces: Sequence[Trace]) -> Reading:
        first, again, other = map(_training_copies, traces)
        draws, actions = ([[getattr(it, field) for it in run] for run in (first, again, other)] for field in _FIELDS)
        if _agreement(*draws[:2]) is not None:
            text = (
                "With one seed, the environment should draw the same random numbers twice, and did not. Usually the "
                "first `reset` is not given the seed, or a worker's seed comes from the time or its process id."
            )
            return Reading("wrong", text, ("environment differs",), is_proof=True)
        if (step := _agreement(*actions[:2])) is not None:
            text = (
                f"With one seed, two runs should act alike, and first differed at step {step * len(first) + 1:,}. "
                "Usually one generator is not seeded: that of `action_space.sample`, NumPy, `random`, torch, or a "
                "`default_rng()` that draws batches. Threads and some CUDA kernels have the same effect."
            )
            return Reading("wrong", text, ("actions differ",), is_proof=True)
        if not all(map(self.is_clear, traces)):
            return Reading("slow", "The learner has not learned an easy choice, so the runs may hold no update.")
        if _agreement(actions[0], actions[2]) is None:
            text = (
                "With another seed the learner should act differently, and took the very same actions. Usually a "
                "constant takes the place of the seed for the networks and the exploration."
            )
            return Reading("wrong", text, ("actions repeat",))
        if _agreement(draws[0], draws[2]) is None or all(np.ptp(it) == 0 for it in draws[0]):
            text = (
                "The environment should draw other random numbers with another seed and in each episode, and drew the "
                "same. Usually `reset` is given a constant seed, or the same seed every time."
            )
            return Reading("wrong", text, ("environment repeats",))
        steps = min(len(it) for it in traces[:2])
        text = f"The learner repeats {steps:,} steps exactly with one seed, and differs with another."
        if len({it[0] for it in draws[0]}) < len(first):
            text += " But several copies of the environment have the same seed, and would play the same episodes."
        return Reading("right", text)


_FIELDS = ("draw", "action")


def _training_copies(trace: Trace) -> list[Trace]:
    """The steps of each copy of the environment, without those of an evaluation or a checker, which need no seed."""
    if np.median(_lengths(trace)) < _SHORTEST_LIFE:  # each episode has a copy of its own
        return [trace]
    seeded = np.flatnonzero(trace.seedings)
    if len(seeded) >= len(trace) / 4:
        # Copies that train take turns. One that evaluates takes many steps between two of the others.
        steps = [np.flatnonzero(trace.copy == it) for it in np.setdiff1d(trace.copy, trace.copy[seeded])]
        apart = [trace.copy[it[0]] for it in steps if len(np.unique(seeded.searchsorted(it))) < 0.3 * len(it)]
        trace = trace[~np.isin(trace.copy, apart)]
    lengths = _lengths(trace)
    usual = np.abs(np.log(lengths / np.quantile(lengths, 0.5, method="lower"))) <= np.log(1.25)
    copies = [trace[trace.copy == it] for it in np.unique(trace.copy[usual])]
    return [it[int(it.seedings[:_LONGEST_CHECK].argmax()) :] for it in copies]


def _lengths(trace: Trace) -> NDArray[np.int64]:
    """For each step, how many its copy took."""
    _, inverse, lengths = np.unique(trace.copy, return_inverse=True, return_counts=True)
    return lengths[inverse]


def _agreement(ours: Sequence[Floats], theirs: Sequence[Floats]) -> int | None:
    """For how many steps each of our series agrees with one of theirs; None if to the end. Workers have no order."""

    def first_difference(one: Floats, other: Floats) -> float:
        steps = min(len(one), len(other))
        differs = (one[:steps] != other[:steps]).reshape(steps, -1).any(axis=1)
        return differs.argmax() if differs.any() else np.inf

    step = min((max((first_difference(one, other) for other in theirs), default=0) for one in ours), default=0)
    return None if step == np.inf else int(step)
