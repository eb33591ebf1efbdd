"""What `Policy` does at a step, and how far rounding alone could move that."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rlrun.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.training.agent import Agent
from rlrun.training.inference.policy import Policy

TOLERANCE = 1e-4  # times 1 + a value's size. Two runtimes sum in other orders, and approximate tanh differently
_MAX_TOLERANCE = 1e-2
_SHAKE = 1e-5  # of an observation's size: about a hundred roundings in float32
_MAXIMA = (torch.argmax, Tensor.argmax, torch.max, Tensor.max)


class Approximate(NamedTuple):
    value: NDArray[Any]
    slack: NDArray[Any]  # for each entry


class Answer(NamedTuple):
    action: Any  # the environment's own
    encoded_action: NDArray[Any]  # the algorithm's: a number, or a vector
    output: Approximate  # the vector, or else a score for each number
    state: Approximate  # the algorithm's memory afterwards, flat; empty if it has none


class _NotingScores(TorchFunctionMode):
    """`act` returns only its choice. This finds the scores that it was the highest of, in any algorithm."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._shape = (1, size)
        self._seen: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in _MAXIMA and args and args[0].shape == self._shape:
            self._seen.append(args[0].detach().float().clone())
        return func(*args, **kwargs or {})

    def behind(self, action: Tensor) -> Tensor:
        """Without such scores, the action leads all others by far, so that nothing counts as a tie."""
        if self._seen and self._seen[-1].argmax() == action:
            return self._seen[-1]
        return (torch.arange(self._shape[1]) == action).float()


class Reference(Policy):
    """`Policy` on the CPU, wherever it was trained."""

    def __init__(self, folder: RunFolder, overrides: Sequence[str] = ()) -> None:
        super().__init__(folder, [*overrides, "device=cpu"])
        self._generator = torch.Generator().manual_seed(0)

    @property
    def agent(self) -> Agent:
        return self._agent

    def answer(self, observation: Any, reward: float, mask: Any) -> Answer:
        action = self._act([observation], reward, None if mask is None else [mask])[0]
        return Answer(action, *self._details)

    def _choose(self, step: TensorDict) -> dict[str, Tensor]:
        chosen, *exact = self._noting(step.clone())
        if not all(it.isfinite().all() for it in (exact[0].amax(), chosen["action"], exact[1])):
            raise UsageError("The policy computes NaN or infinity, so it is not exported. Its training diverged.")
        # Large observations that cancel in a layer make large rounding errors. Shaking them shows how large.
        shaken = [self._noting(self._shaken(step))[1:] for _ in range(2)]
        output, state = map(_approximate, exact, *shaken)
        self._details = chosen["action"][0].numpy().copy(), output, state
        return chosen

    def _noting(self, step: TensorDict) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        task = self._agent.algorithm.task
        with _NotingScores(task.actions.size) as scores:
            chosen = super()._choose(step)
        output = scores.behind(chosen["action"]) if task.discrete else chosen["action"]
        return chosen, output.flatten(), torch.zeros(0) if self._state is None else chosen["next_state"].flatten()

    def _shaken(self, step: TensorDict) -> TensorDict:
        observation = step["observation"]
        if observation.is_floating_point():  # away from 0 only, so that a number that is cast to an integer stays
            observation = observation * (1 + _SHAKE * torch.rand(observation.shape, generator=self._generator))
        return step.clone().set("observation", observation)


def _approximate(exact: Tensor, *shaken: Tensor) -> Approximate:
    value = exact.numpy().astype(np.float64)
    # An illegal action's score may be minus infinity, which nothing moves.
    finite, *others = (np.nan_to_num(it.numpy(), posinf=0, neginf=0) for it in (exact, *shaken))
    size, moved = 1 + np.abs(finite), np.abs(np.stack(others) - finite).max(initial=0)
    return Approximate(value, np.minimum(TOLERANCE * size + moved, _MAX_TOLERANCE * size))
