"""The edits between two versions of some files, and how to undo any of them."""

import difflib
import itertools
import textwrap
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rlrun.diff.statements import Statement, in_order_of, split_statements

_SIMILAR = 0.5  # the share of its tokens that a statement has in common with the one that it replaces
_LONGEST_ALIGNED = 2500  # pairs of statements in one hunk


@dataclass(frozen=True, eq=False)
class Edit:
    """One statement that was added, removed or replaced."""

    path: str
    old: Statement | None
    new: Statement | None
    index: int  # of `new` among its file's statements, or of the one before which `old` was removed
    line: int  # in the new file, if there is one
    hunk: int  # edits with no unchanged statement between them share this

    @property
    def statements(self) -> list[Statement]:
        return [it for it in (self.new, self.old) if it]

    @property
    def function(self) -> str:
        return next(reversed(self.statements[0].scope), "<module>" if self.path.endswith(".py") else "")


class Edits:
    def __init__(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """The texts of the changed files, by path. A side lacks those that it does not have."""
        paths = sorted(old.keys() | new.keys())
        self.old, self.new = ({it: split_statements(it, side.get(it, "")) for it in paths} for side in (old, new))
        self.all = [edit for path in paths for edit in _file_edits(path, self.old[path], self.new[path])]
        self.one_sided_files = old.keys() ^ new.keys()

    def undone(self, edits: Collection[Edit]) -> dict[str, str]:
        """The new files that these edits touch, as they would be without them."""
        texts = {}
        for path in sorted({it.path for it in edits}):
            own = [it for it in self.all if it.path == path and it in edits]
            slots = [[it.text] for it in self.new[path]] + [[""]]
            for edit in own:
                slots[edit.index][-1:] = [edit.old.text if edit.old else "", "" if edit.new else slots[edit.index][-1]]
            texts[path] = "".join(itertools.chain.from_iterable(slots))
        return texts


def _file_edits(path: str, old: Sequence[Statement], new: Sequence[Statement]) -> Iterator[Edit]:
    old, shared = in_order_of(old, new), {(), *({it.scope for it in old} & {it.scope for it in new})}

    def home(statement: Statement) -> Hashable:
        """A function that both sides have is compared with itself alone. Any other may have been renamed."""
        return statement.scope if statement.scope in shared else None

    keys = [[(home(it), it.indent, it.tokens) for it in side] for side in (old, new)]
    matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=len(new) > 5000)
    for hunk, (kind, start, end, index, new_end) in enumerate(matcher.get_opcodes()):
        for before, after in () if kind == "equal" else _aligned(old[start:end], new[index:new_end], home):
            if after:
                line = _first_changed_line(before, after)
            else:
                line = new[index - 1].lines.stop if index else before.line if before and not new else 1
            yield Edit(path, before, after, index, line, hunk)
            index += after is not None


def _aligned(
    old: Sequence[Statement], new: Sequence[Statement], home: Callable[[Statement], Hashable]
) -> list[tuple[Statement | None, Statement | None]]:
    """The statements of a hunk in their order, with each that replaces another beside it."""
    every = itertools.product(range(len(old)), range(len(new))) if len(old) * len(new) <= _LONGEST_ALIGNED else ()
    if places := [(i, j) for i, j in every if home(old[i]) == home(new[j])]:
        alike = {(i, j): difflib.SequenceMatcher(None, old[i].tokens, new[j].tokens).ratio() for i, j in places}
        i, j = max(alike, key=alike.__getitem__)
        if alike[i, j] >= _SIMILAR or len(places) == 1:
            return [*_aligned(old[:i], new[:j], home), (old[i], new[j]), *_aligned(old[i + 1 :], new[j + 1 :], home)]
    return [*((it, None) for it in old), *((None, it) for it in new)]


def _first_changed_line(old: Statement | None, new: Statement) -> int:
    before = {line.strip() for line in old.text.split("\n")} if old else set()
    lines = zip(new.lines, new.text.split("\n"), strict=False)
    return next((number for number, line in lines if line.strip() not in before), new.line)


def shown(edit: Edit) -> tuple[str, str]:
    """Its old and its new code, without the indent that they share."""
    old, new = (it.text if it else "" for it in (edit.old, edit.new))
    lines = textwrap.dedent(old + new).split("\n")
    return "\n".join(lines[: old.count("\n")]), "\n".join(lines[old.count("\n") : -1])
