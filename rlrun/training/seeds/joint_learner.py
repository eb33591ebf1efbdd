"""Take the gradient steps of several seeds at once, as one batched model."""

import functools
from collections.abc import Iterator, Sequence

from rlrun.nn.compile.programs import accelerate_together
from rlrun.training.core.learner import Learner


class JointLearner:
    """Each learner still draws its own batches and noise. Its updates are then only noted, and run here."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        """May raise `NotCompilableError`, which leaves the learners as they were."""
        self._parts = list(zip(*(learner.parts for learner in learners), strict=True))  # [part][seed]
        self._together = [
            accelerate_together(
                "the update",
                [part.eagerly for part in parts],
                [tensor for part in parts for tensor in part.changed_tensors()],
                learners[0].agent.device,
            )
            for parts in self._parts
        ]
        self._alone = [[part.run for part in parts] for parts in self._parts]
        self._due: list[list[int]] = [[] for _ in self._parts]
        for parts, due in zip(self._parts, self._due, strict=True):
            for seed, part in enumerate(parts):
                part.run = functools.partial(due.append, seed)

    def learn(self, phases: Sequence[Iterator[None]]) -> None:
        """Run what the learners' `learning` returned. Seeds that were resumed at different steps may be out of turn."""
        while phases := [phase for phase in phases if next(phase, False) is None]:
            for together, alone, due in zip(self._together, self._alone, self._due, strict=True):
                for program in [together] if len(due) == len(alone) else [alone[seed] for seed in due]:
                    program()
                due.clear()

    def release(self) -> None:
        for parts, programs in zip(self._parts, self._alone, strict=True):
            for part, program in zip(parts, programs, strict=True):
                part.run = program
