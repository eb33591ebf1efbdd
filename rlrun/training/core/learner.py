"""Run an algorithm's gradient steps on batches, and keep the sums of their metrics."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from rlrun.errors import RlrunError, UsageError
from rlrun.host import upload, writable
from rlrun.nn.compile.programs import Program, accelerate, preserving
from rlrun.runs.metrics import Row
from rlrun.training.agent import Agent
from rlrun.training.batches.base import Batches
from rlrun.training.core.conformance import require_tensors
from rlrun.training.rng import draw

_PRIORITY = "priority"


class Update:
    """`update` or `delayed_update`, as a function without arguments that also sums its metrics."""

    def __init__(self, learner: "Learner", method: Callable[[TensorDict], dict[str, Tensor]], every: int) -> None:
        self.every = every
        self._learner, self._method = learner, method
        agent, batches = learner.agent, learner.batches
        with preserving(agent.tensors()):
            outputs = method(learner.batch())
        require_tensors(outputs, method.__name__, '{"loss/q": loss}')
        self.names = [name for name, value in outputs.items() if value.ndim == 0]
        self.gives_priority = _PRIORITY in outputs
        self.handed_back = {
            name: value.new_zeros(batches.capacity, *value.shape[1:])
            for name, value in outputs.items()
            if value.ndim and name != _PRIORITY
        }
        # Both stay on the device. Once a metric is NaN so is its sum, so the count stops at the step before.
        self.sums = torch.zeros(len(self.names), dtype=torch.float64, device=agent.device)
        self.finite_count = torch.zeros((), dtype=torch.int64, device=agent.device)
        self._finite_count = writable(self.finite_count)
        self.run: Program = self.eagerly

    def eagerly(self) -> None:
        batches = self._learner.batches
        outputs = self._method(self._learner.batch())
        with torch.no_grad():
            for name, column in self.handed_back.items():
                column[batches.index] = outputs[name]
            if self.gives_priority and batches.priority is not None:
                batches.priority.copy_(outputs[_PRIORITY])
            if self.names:
                self.sums += torch.stack([outputs[name] for name in self.names])
            self.finite_count += (self.sums.sum().abs() < math.inf).long()

    def tensors(self) -> dict[str, Tensor]:
        columns = {f"handed_back.{name}": column for name, column in self.handed_back.items()}
        return columns | {"metric_sums": self.sums, "finite_count": self.finite_count}

    def changed_tensors(self) -> list[Tensor]:
        return [*self._learner.agent.tensors(), *self.tensors().values()]

    def check(self, updates: int, frames: int) -> None:
        if (finite := int(self._finite_count)) != updates // self.every:
            sums = zip(self.names, self.sums.tolist(), strict=True)
            if not (bad := [pair for pair in sums if not math.isfinite(pair[1])]):
                raise RlrunError(f"The device carried out {finite:,} of {updates // self.every:,} gradient steps.")
            name, value = bad[0]
            raise RlrunError(
                f"{name} became {'NaN' if math.isnan(value) else 'infinite'} at gradient step "
                f"{(finite + 1) * self.every}{f' (frame {frames})' if frames else ''}. "
                "Check the environment's values, or lower algo.lr."
            )


class Learner:
    def __init__(self, agent: Agent, batches: Batches, rng: np.random.Generator) -> None:
        self.agent, self.batches, self.rng = agent, batches, rng
        algorithm = agent.algorithm
        self.updates = 0
        self.reported = 0  # updates at the last call of `take_metrics`
        self._device = agent.device
        self._noise = torch.zeros(len(batches.index), *algorithm.update_noise.shape, device=self._device)
        self._noise_kind = algorithm.update_noise if self._noise.numel() else None
        self._noise_view = writable(self._noise)

        self.parts: list[Update] = []
        if not algorithm.plans:
            self.parts.append(Update(self, algorithm.update, 1))
        if algorithm.delay:
            self.parts.append(Update(self, algorithm.delayed_update, algorithm.delay))
        if self.batches.priority is not None and not self.parts[0].gives_priority:
            raise UsageError(f"algo.sampler=prioritized needs an update that returns {_PRIORITY!r} for each row.")

    def batch(self) -> TensorDict:
        batch = self.batches.batch().set("noise", self._noise)
        for part in self.parts:
            for name, column in part.handed_back.items():
                batch[name] = column.index_select(0, self.batches.index)
        return self.agent.normalize(batch)

    def accelerated(self) -> list[Program]:
        """A faster `run` for each of `parts`."""
        named = zip(("the update", "the delayed update"), self.parts, strict=False)
        return [accelerate(name, part.eagerly, part.changed_tensors(), self._device) for name, part in named]

    def learning(self, draws: Iterator[None] | None = None) -> Iterator[None]:
        """One learning phase, on the usual batches unless others are drawn. It yields after each update."""
        parts, rows = self.parts, len(self._noise_view)
        for _ in draws or self.batches.draws(self.rng):
            if self._noise_kind:
                self._noise_view[...] = upload(draw(self.rng, self._noise_kind, rows), self._device)
            self.updates += 1
            for part in parts:
                if not self.updates % part.every:
                    part.run()
            yield

    def check(self, frames: int) -> None:
        """Raise if any update so far gave a metric that is not finite."""
        for part in self.parts:
            part.check(self.updates, frames)

    def take_metrics(self) -> Row:
        """The mean of each metric over the updates since the last call."""
        row: Row = {}
        for part in self.parts:
            if count := self.updates // part.every - self.reported // part.every:
                row |= dict(zip(part.names, (part.sums / count).tolist(), strict=True))
                part.sums.zero_()
        self.reported = self.updates
        return row
