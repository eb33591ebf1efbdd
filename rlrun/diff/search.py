"""Find the edits that cause a difference, by undoing some of them and running again.

This is group testing: a block of edits whose undoing changes nothing is cleared, and any other is split. It finds
the guilty group of edits, then the function within that, and then the statement.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlrun.diff.edits import Edit, Edits
from rlrun.diff.groups import Grouping

# What undoing some edits does to the value that differs. It `moves` if it is neither commit's, and the run is `spoiled`
# if it crashes or differs earlier, as it does when the edits that are left depend on those that were undone.
Effect = Literal["stays", "goes", "moves", "spoiled"]
Coverage = Mapping[tuple[str, int], int]  # see `read_coverage`

_ROUNDS = 14  # of two runs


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
    grouping = Grouping(edits)
    rearranging: set[Edit] = set()

    def unlikeliness(edit: Edit) -> tuple[bool, bool, int, bool]:
        """Code that had run long before has already given many right values."""
        return edit not in ran, edit in rearranging, -first_run[edit], not (edit.old and edit.new)

    def likeliest_first(groups: list[list[Edit]]) -> list[list[Edit]]:
        groups = [group for group in groups if not ran.isdisjoint(group)]
        rearranging.update(*map(grouping.only_rearranges, groups))
        return sorted((sorted(group, key=unlikeliness) for group in groups), key=lambda it: unlikeliness(it[0]))

    def suspects(found: list[Edit]) -> list[Edit]:
        return [it for it in found if it in ran and it not in rearranging] or [it for it in found if it in ran]

    rounds = iter(range(_ROUNDS))
    found, confirmed = yield from _narrow(likeliest_first(grouping.independent()), set, rounds)
    for split in (grouping.by_function, grouping.by_statement):
        if confirmed and len(suspects(found)) > 1 and len(groups := likeliest_first(split(found))) > 1:
            fewer, is_enough = yield from _narrow(groups, grouping.without_new_helpers, rounds)
            found = fewer if is_enough else list(dict.fromkeys(fewer + found))
    return Culprits(suspects(found), confirmed, len(ran))


def _first_runs(edit: Edit, old: Coverage, new: Coverage) -> list[int]:
    sides = ((edit.old, old), (edit.new, new))
    return [ran[edit.path, line] for it, ran in sides if it for line in (0, *it.lines) if (edit.path, line) in ran]


def _narrow(
    groups: list[list[Edit]], to_undo: Callable[[list[Edit]], set[Edit]], rounds: Iterator[int]
) -> Generator[list[set[Edit]], list[Effect], tuple[list[Edit], bool]]:
    """The edits that were not cleared, the likeliest first, and whether undoing them makes the difference go."""
    pending = [[_Unit(group, 1 / (rank + 3)) for rank, group in enumerate(groups)]] if groups else []
    enough: list[_Unit] = []  # the smallest block so far whose undoing makes it go
    left: dict[Effect, list[_Unit]] = {"moves": [], "spoiled": []}
    most_together = 1
    while True:
        pending = _thirds(pending[0]) if len(pending) == 1 else pending
        # There may be several causes, or ones that depend on each other.
        together = left["moves"] + left["spoiled"] * (not pending)
        joint = [together] * (len(together) > most_together)
        most_together = max(most_together, len(together))
        if not (joint or pending) or next(rounds, None) is None:
            break
        tries, pending = [*joint, *pending[: 2 - len(joint)]], pending[2 - len(joint) :]
        effects = yield [to_undo(_edits(block)) for block in tries]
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
    return list(dict.fromkeys(edit for unit in block for edit in unit.edits))


def _thirds(block: list[_Unit]) -> list[list[_Unit]]:
    """Of about equal weight."""
    weights = np.cumsum([it.weight for it in block])
    first, second = (int(np.abs(weights - share * weights[-1]).argmin()) + 1 for share in (1 / 3, 2 / 3))
    second = max(second, first + 1)
    return [part for part in (block[:first], block[first:second], block[second:]) if part]
