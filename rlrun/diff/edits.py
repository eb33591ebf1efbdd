"""The edits between two versions of some files: how to undo any of them, and which can only be undone together."""

import difflib
import itertools
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from rlrun.diff.statements import Statement, split_statements

_SIMILAR = 0.5  # the share of its tokens that a statement has in common with the one that it replaces
_LONGEST_ALIGNED = 2500  # pairs of statements in one hunk


@dataclass(frozen=True, eq=False)
class Edit:
    """One statement that was added, removed or replaced."""

    path: str
    old: Statement | None
    new: Statement | None
    index: int  # of `new` among its file's statements, or of the one before which `old` was removed
    line: int  # in the new file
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
        self._old, self._new = ({it: split_statements(it, side.get(it, "")) for it in paths} for side in (old, new))
        self.all = [edit for path in paths for edit in _file_edits(path, self._old[path], self._new[path])]
        # A module's name lives as long as its file, and ties the file to its imports.
        self._modules = {path: PurePath(path).stem for path in old.keys() ^ new.keys()}
        self._one_sided = _one_sided(self._old, self._new)

    def undone(self, edits: Collection[Edit]) -> dict[str, str]:
        """The new files that these edits touch, as they would be without them."""
        texts = {}
        for path in sorted({it.path for it in edits}):
            own = [it for it in self.all if it.path == path and it in edits]
            slots = [[it.text] for it in self._new[path]] + [[""]]
            for edit in own:
                slots[edit.index][-1:] = [edit.old.text if edit.old else "", "" if edit.new else slots[edit.index][-1]]
            texts[path] = "".join(itertools.chain.from_iterable(slots))
        return texts

    def groups(self) -> list[list[Edit]]:
        """Edits that depend on each other, as those of one rename or one move do."""
        tied: dict[Hashable, list[Edit]] = defaultdict(list)
        shared = {name for edit in self.all for it in edit.statements for name in it.shared_names}
        for edit in self.all:
            for tie in self._ties(edit, shared):
                tied[tie].append(edit)
        group_of = {edit: [edit] for edit in self.all}
        for tie, edits in tied.items():
            is_moved = any(it.old for it in edits) and any(it.new for it in edits)
            if is_moved or not isinstance(tie, _Moved):
                for edit in edits[1:]:
                    small, large = sorted((group_of[edit], group_of[edits[0]]), key=len)
                    if small is not large:
                        large += small
                        group_of |= dict.fromkeys(small, large)
        return list({id(group): group for group in group_of.values()}.values())

    def _ties(self, edit: Edit, shared: Collection[str]) -> Iterator[Hashable]:
        yield edit.path, edit.hunk
        if module := self._modules.get(edit.path):
            yield (), module
        for statement in edit.statements:
            yield _Moved(statement.defines or (edit.path, statement.scope, statement.tokens))
            for name in statement.names:
                places = [(edit.path, statement.scope)] * statement.is_local + [(edit.path,), ()] * (name in shared)
                yield from ((place, name) for place in places if name in self._one_sided[place])
            yield from (((), name) for name in self._modules.values() if name in statement.tokens)

    def only_rearranges(self, group: Sequence[Edit]) -> set[Edit]:
        """Those whose statement is on both sides of their group, but for its place and for renamed names."""

        renamed = set().union(*(self._one_sided[it.path, side.scope] for it in group for side in it.statements))
        old, new = ([getattr(it, side).tokens for it in group if getattr(it, side)] for side in ("old", "new"))
        # A renamed name is on one side of the group alone, and is both bound and used there: `min` for `max` is not.
        counts = Counter(itertools.chain(*old, *new))
        renamed &= {it for it in set(itertools.chain(*old)) ^ set(itertools.chain(*new)) if counts[it] > 1}

        def shape(tokens: tuple[str, ...]) -> tuple[str, ...]:
            return tuple("" if it in renamed else it for it in tokens)

        kept = {('""',), *({*map(shape, old)} & {*map(shape, new)})}
        return {edit for edit in group if all(shape(it.tokens) in kept for it in edit.statements)}


@dataclass(frozen=True)
class _Moved:
    """Ties edits only if it was both removed and added."""

    what: Hashable


def _one_sided(*sides: Mapping[str, Sequence[Statement]]) -> dict[Hashable, set[str]]:
    """The names that only one side has, or defines: in each function, in each file, and in all of them."""
    old, new = (
        {
            (place, name, is_defined)  # an attribute may have become a property
            for path, statements in files.items()
            for it in statements
            for name in it.names
            for is_defined in {False, name == it.defines}
            for place in ((path, it.scope), (path,), ())
        }
        for files in sides
    )
    names: dict[Hashable, set[str]] = defaultdict(set)
    for place, name, _ in old ^ new:
        names[place].add(name)
    return names


def _file_edits(path: str, old: Sequence[Statement], new: Sequence[Statement]) -> Iterator[Edit]:
    matcher = difflib.SequenceMatcher(None, [it.key for it in old], [it.key for it in new], autojunk=len(new) > 5000)
    for hunk, (kind, start, end, index, new_end) in enumerate(matcher.get_opcodes()):
        for before, after in () if kind == "equal" else _aligned(old[start:end], new[index:new_end]):
            line = _first_changed_line(before, after) if after else new[index - 1].lines.stop if index else 1
            yield Edit(path, before, after, index, line, hunk)
            index += after is not None


def _aligned(old: Sequence[Statement], new: Sequence[Statement]) -> list[tuple[Statement | None, Statement | None]]:
    """The statements of a hunk in their order, with each that replaces another beside it."""
    if 0 < len(old) * len(new) <= _LONGEST_ALIGNED:
        places = itertools.product(range(len(old)), range(len(new)))
        alike = {(i, j): difflib.SequenceMatcher(None, old[i].tokens, new[j].tokens).ratio() for i, j in places}
        i, j = max(alike, key=alike.__getitem__)
        if alike[i, j] >= _SIMILAR or len(old) == len(new) == 1:
            return [*_aligned(old[:i], new[:j]), (old[i], new[j]), *_aligned(old[i + 1 :], new[j + 1 :])]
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
