"""Find the edits that cause a difference, by undoing some of them and running again.

This is group testing: a block of edits whose undoing changes nothing is cleared, and any other is split.
"""

import itertools
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlrun.diff.edits import Edit, Edits

# What undoing some edits does to the value that differs. It `moves` if it is neither commit's, and the run is `spoiled`
# if it crashes or differs earlier, as it does when the edits that are left depend on those that were undone.
Effect = Literal["stays", "goes", "moves", "spoiled"]
Coverage = Mapping[tuple[str, int], int]  # see `read_coverage`

_ROUNDS, _ROUNDS_IN_A_GROUP = 10, 2  # of two runs


@dataclass(frozen=True)
class Culprits:
    edits: list[Edit]  # the likeliest first
    confirmed: bool  # undoing these, with any that they depend on, makes the difference go
    ran: int  # how many edits had run


class _Unit(NamedTuple):
    """Edits that are undone together."""

    edits: list[Edit]
    weight: float  # how likely it is to be the cause, beside the others


def find_culprits(edits: Edits, old: Coverage, new: Coverage) -> Generator[list[set[Edit]], list[Effect], Culprits]:
    """Yields what to undo in the next runs, and is sent their effects. The coverages end at the difference."""
    first_run = {edit: max(_first_runs(edit, old, new), default=-1) for edit in edits.all}
    ran = {edit for edit, position in first_run.items() if position >= 0}
    groups = [group for group in edits.groups() if not ran.isdisjoint(group)]
    rearranging = {edit for group in groups for edit in edits.only_rearranges(group)}

    def unlikeliness(edit: Edit) -> tuple[bool, bool, int, bool]:
        """Code that had run long before has already given many right values."""
        return edit not in ran, edit in rearranging, -first_run[edit], not (edit.old and edit.new)

    groups = sorted((sorted(group, key=unlikeliness) for group in groups), key=lambda it: unlikeliness(it[0]))
    found, confirmed = yield from _narrow(groups, _ROUNDS)
    suspects = [it for it in found if it in ran and it not in rearranging] or [it for it in found if it in ran]
    if confirmed and len(suspects) > 1:
        fewer, confirmed_alone = yield from _narrow([[it] for it in suspects], _ROUNDS_IN_A_GROUP)
        suspects = fewer if confirmed_alone else suspects
    return Culprits(suspects, confirmed, len(ran))


def _first_runs(edit: Edit, old: Coverage, new: Coverage) -> list[int]:
    sides = ((edit.old, old), (edit.new, new))
    return [ran[edit.path, line] for it, ran in sides if it for line in (0, *it.lines) if (edit.path, line) in ran]


def _narrow(groups: list[list[Edit]], rounds: int) -> Generator[list[set[Edit]], list[Effect], tuple[list[Edit], bool]]:
    """The edits that were not cleared, the likeliest first, and whether undoing them makes the difference go."""
    pending = [[_Unit(group, 1 / (rank + 3)) for rank, group in enumerate(groups)]] if groups else []
    enough: list[_Unit] = []  # the smallest block so far whose undoing makes it go
    left: dict[Effect, list[_Unit]] = {"moves": [], "spoiled": []}
    most_together = 1
    for _ in range(rounds):
        pending = _thirds(pending[0]) if len(pending) == 1 else pending
        # There may be several causes, or ones that depend on each other.
        together = left["moves"] + left["spoiled"] * (not pending)
        joint = [together] * (len(together) > most_together)
        most_together = max(most_together, len(together))
        tries, pending = [*joint, *pending[: 2 - len(joint)]], pending[2 - len(joint) :]
        if not tries:
            break
        effects = yield [set(_edits(block)) for block in tries]
        if joint and effects[0] == "goes":
            return _edits(together), True
        if "goes" in effects:
            enough, left, most_together = tries[effects.index("goes")], {"moves": [], "spoiled": []}, 1
            pending = [enough] * (len(enough) > 1)
            continue
        for block, effect in list(zip(tries, effects, strict=True))[len(joint) :]:
            if effect != "stays" and len(block) == 1:
                left[effect] += block
            elif effect != "stays":  # a block that moves the value surely holds a cause
                pending += _thirds([it._replace(weight=it.weight * 10) for it in block] if effect == "moves" else block)
        pending.sort(key=lambda block: -sum(it.weight for it in block))
    suspects = [*left["moves"], *sorted(itertools.chain(*pending), key=lambda it: -it.weight), *left["spoiled"]]
    return (_edits(suspects), False) if suspects else (_edits(enough), bool(enough))


def _edits(block: Iterable[_Unit]) -> list[Edit]:
    return [edit for unit in block for edit in unit.edits]


def _thirds(block: list[_Unit]) -> list[list[_Unit]]:
    """Of about equal weight."""
    weights = np.cumsum([it.weight for it in block])
    first, second = (int(np.abs(weights - share * weights[-1]).argmin()) + 1 for share in (1 / 3, 2 / 3))
    second = max(second, first + 1)
    return [part for part in (block[:first], block[first:second], block[second:]) if part]
