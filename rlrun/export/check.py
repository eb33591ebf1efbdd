"""Run an exported file on recorded steps, and hold it to what `Policy` did in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from rlrun.config.schema import ActionEncoding
from rlrun.envs.checks import brief
from rlrun.envs.spaces import DiscreteActions, Options, action_decoder, vector_layout
from rlrun.errors import RlrunError
from rlrun.export.actions import entries
from rlrun.export.episodes import Step
from rlrun.export.fields import fields_of
from rlrun.export.formats import Runner
from rlrun.export.interface import Interface
from rlrun.export.reference import Answer

Row = Sequence[NDArray[Any]]  # an array for each input or output, without a batch axis


class MismatchError(RlrunError):
    """The file does not do what the policy does."""


@dataclass(frozen=True)
class Checked:
    steps: int
    episodes: int
    batch_sizes: tuple[int, ...]
    max_difference: float | None  # in the action's floats, in the environment's units; None if it has none
    near_ties: int  # steps in which rounding decided a discrete choice the other way


class ActionJudge:
    """Whether an action is the policy's own, or one that rounding could have made of it."""

    def __init__(self, space: Space[Any], encoding: ActionEncoding) -> None:
        self._fields = list(fields_of(space))
        actions, self._decode = action_decoder(space, encoding)
        self._layout = None if isinstance(actions, DiscreteActions) else vector_layout(space, encoding)

    def arrays(self, action: Any) -> Row:
        return [field.read(action) for field in self._fields]

    def accepts(self, found: Row, answer: Answer) -> bool:
        value, slack = answer.output
        if self._layout is None:
            close = self._decode(np.flatnonzero(_near_best(value, slack)))
            return any(all(map(np.array_equal, found, self.arrays(action))) for action in close)
        # Scaling, clipping and rounding keep the order, so the ends of the slack decode to the ends of a range.
        ends = self._decode(np.stack([value - slack, value + slack]).astype(np.float32))
        lows, highs = (self._leaves(self.arrays(action)) for action in ends)
        start = 0
        for part, leaf, low, high in zip(self._layout, self._leaves(found), lows, highs, strict=True):
            own, start = slice(start, start + entries(part)), start + entries(part)
            if isinstance(part, Options):
                if not _chose_near_best(leaf, part, value[own], slack[own]):
                    return False
            elif not ((low <= leaf) & (leaf <= high)).all():
                return False
        return True

    def _leaves(self, arrays: Row) -> list[NDArray[Any]]:
        return [
            leaf for it, array in zip(self._fields, arrays, strict=True) for leaf in array.reshape(len(it.leaves), -1)
        ]


def _near_best(scores: NDArray[Any], slack: NDArray[Any]) -> NDArray[np.bool_]:
    return scores >= scores.max() - slack[scores.argmax()]


def _chose_near_best(chosen: NDArray[Any], options: Options, scores: NDArray[Any], slack: NDArray[Any]) -> bool:
    cuts = np.cumsum(options.counts)[:-1]
    choices = zip(chosen.astype(np.int64) - options.firsts, np.split(scores, cuts), np.split(slack, cuts), strict=True)
    return all(place in np.flatnonzero(_near_best(*own)) for place, *own in choices)


def check(run: Runner, interface: Interface, judge: ActionJudge, steps: Sequence[Step]) -> Checked:
    """One step at a time with its memory, and then the same steps side by side. Raises `MismatchError`."""
    rows, carried, results = [], [], []
    state = empty = np.zeros(interface.state_size, np.float32)
    for number, step in enumerate(steps):
        rows.append(interface.row(step, empty if step.first else state))
        (outputs,) = _run(run, interface, rows[-1:])
        if interface.state_size:
            # The algorithm's memory is compared, and then goes on from the policy's, so that rounding cannot pile up.
            own = step.answer.state.value
            state = np.concatenate([outputs[-1][: len(empty) - len(own)], own], dtype=np.float32)
        carried.append(state)
        results.append((number, *_compare(outputs, step.answer, state, judge, f"at step {number}")))
    sizes = (2, 7, len(steps))
    for size in sizes:
        for start in range(0, len(steps) - size + 1, size):
            for number, outputs in enumerate(_run(run, interface, rows[start : start + size]), start):
                where = f"at step {number}, in a batch of {size},"
                results.append((number, *_compare(outputs, steps[number].answer, carried[number], judge, where)))
    differences = [difference for _, difference, _ in results if difference is not None]
    tied = {number for number, _, is_tie in results if is_tie}
    return Checked(len(steps), sum(it.first for it in steps), (1, *sizes), max(differences, default=None), len(tied))


def _run(run: Runner, interface: Interface, rows: Sequence[Row]) -> list[Row]:
    try:
        outputs = run([np.stack(column) for column in zip(*rows, strict=True)])
    except Exception as error:  # each runtime has its own kinds
        raise MismatchError(f"it fails on a batch of {len(rows)}: {str(error).strip().rstrip('.')}") from error
    found = [(it.dtype.name, it.shape) for it in outputs]
    if found != (wanted := [(port.dtype, (len(rows), *port.shape)) for port in interface.outputs]):
        raise MismatchError(f"its outputs are {found}, and should be {wanted}")
    return [[output[row, ...] for output in outputs] for row in range(len(rows))]


def _compare(
    outputs: Row, answer: Answer, state: NDArray[Any], judge: ActionJudge, where: str
) -> tuple[float | None, bool]:
    """The largest difference in the action's floats, and whether a tie went the other way."""
    wanted = judge.arrays(answer.action)
    found = outputs[: len(wanted)]
    if not judge.accepts(found, answer):
        shown = [", ".join(brief(it.tolist()) for it in action) for action in (found, wanted)]
        raise MismatchError(f"{where} its action is {shown[0]}, and the policy's is {shown[1]}")
    pairs = list(zip(found, wanted, strict=True))
    is_tie = any((a != b).any() for a, b in pairs if a.dtype.kind != "f")
    if len(state) and not (is_tie and answer.encoded_action.ndim == 0):  # dt remembers the choice that it made
        slack = np.concatenate([np.zeros(len(state) - len(answer.state.slack)), answer.state.slack])
        if not ((off := np.abs(outputs[-1] - state)) <= slack).all():
            raise MismatchError(f"{where} its memory differs from the policy's by {off.max():.2g}")
    floats = [float(np.abs(a.astype(np.float64) - b).max(initial=0)) for a, b in pairs if a.dtype.kind == "f"]
    return max(floats, default=None), is_tie
