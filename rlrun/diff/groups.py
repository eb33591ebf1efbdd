"""Which edits can only be undone together. It goes by names alone, so a run has the last word."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from rlrun.diff.edits import Edit, Edits
from rlrun.diff.statements import Statement

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class _Moved:
    """Ties edits only if it was both removed and added."""

    what: Hashable


class Grouping:
    """Three ways to part edits, from the safest to the finest."""

    def __init__(self, edits: Edits) -> None:
        self._all = edits.all
        # A module's name lives as long as its file, and ties the file to its imports.
        self._modules = {path: PurePath(path).stem for path in edits.one_sided_files}
        self._one_sided = _one_sided(edits.old, edits.new)
        self._helpers = _helpers(edits)
        self._in_helpers = set(itertools.chain(*self._helpers.values()))

    def independent(self) -> list[list[Edit]]:
        """Edits go together if they are neighbours or depend on each other, as those of one rename or one move do."""
        shared = {name for edit in self._all for it in edit.statements for name in it.shared_names}

        def ties(edit: Edit) -> Iterator[Hashable]:
            yield from ((edit.path, edit.hunk), *self._local_ties(edit))
            if module := self._modules.get(edit.path):
                yield (), module
            for statement in edit.statements:
                for place, name in itertools.product([(edit.path,), ()], statement.names & shared):
                    yield from [(place, name)] * (name in self._one_sided[place])
                yield from (((), name) for name in self._modules.values() if name in statement.tokens)

        return _connected(self._all, ties)

    def by_function(self, edits: Sequence[Edit]) -> list[list[Edit]]:
        return self._with_helpers(edits, lambda edit: [(edit.path, it.scope) for it in edit.statements])

    def by_statement(self, edits: Sequence[Edit]) -> list[list[Edit]]:
        """But for those that share a new local name, or are one move."""
        return self._with_helpers(edits, self._local_ties)

    def without_new_helpers(self, edits: Iterable[Edit]) -> set[Edit]:
        """A new helper is undone by undoing the call, and has to stay for its other callers."""
        return {it for it in edits if it.old or it not in self._in_helpers}

    def _local_ties(self, edit: Edit) -> Iterator[Hashable]:
        for statement in edit.statements:
            yield _Moved(statement.defines or (edit.path, statement.scope, statement.tokens))
            if statement.is_local:
                place = edit.path, statement.scope
                yield from ((place, name) for name in statement.names & self._one_sided[place])

    def _with_helpers(self, edits: Sequence[Edit], ties: Callable[[Edit], Iterable[Hashable]]) -> list[list[Edit]]:
        """A helper goes with each group that names it, and ties none of them to another."""
        groups, given = _connected([it for it in edits if it not in self._in_helpers], ties), set(edits)
        for group in groups:
            for edit in group:  # which grows, since a helper may name another
                for name in sorted({name for it in edit.statements for name in it.names}):
                    group += [it for it in self._helpers.get(name, ()) if it in given and it not in group]
        return groups

    def only_rearranges(self, group: Sequence[Edit]) -> set[Edit]:
        """Those whose statement is on both sides of their group, but for its place and for renamed names."""
        renamed = set().union(*(self._one_sided[it.path, side.scope] for it in group for side in it.statements))
        old, new = ([getattr(it, side).tokens for it in group if getattr(it, side)] for side in ("old", "new"))
        # A renamed name is on one side of the group alone, and is both bound and used there: `min` for `max` is not.
        counts = Counter(itertools.chain(*old, *new))
        renamed &= {it for it in set(itertools.chain(*old)) ^ set(itertools.chain(*new)) if counts[it] > 1}
        new_names = _new_names(old, new, renamed)

        def as_new(tokens: Tokens) -> Tokens:
            return tuple(new_names.get(it, it) for it in tokens)

        kept = {('""',), *({*map(as_new, old)} & {*new})}
        return {edit for edit in group if all(as_new(it.tokens) in kept for it in edit.statements)}


def _new_names(old: Sequence[Tokens], new: Sequence[Tokens], renamed: set[str]) -> dict[str, str]:
    """What each name was renamed to, in most statements. A use of the wrong new name is then no mere rename."""
    alike: dict[Tokens, tuple[list[Tokens], list[Tokens]]] = defaultdict(lambda: ([], []))
    for side, statements in enumerate((old, new)):
        for tokens in statements:
            alike[tuple("" if it in renamed else it for it in tokens)][side].append(tokens)
    pairs = (pair for sides in alike.values() for pair in zip(*sides, strict=False))
    uses = Counter(names for pair in pairs for names in set(zip(*pair, strict=True)) if names[0] in renamed)
    names: dict[str, str] = {}
    for count in sorted(set(uses.values()), reverse=True):
        free = [(a, b) for (a, b), n in uses.items() if n == count and a not in names and b not in names.values()]
        claims = Counter(itertools.chain(*free))
        names |= {a: b if claims[a] == claims[b] == 1 else a for a, b in free}  # a tie renames nothing
    return names


def _connected(edits: Sequence[Edit], ties: Callable[[Edit], Iterable[Hashable]]) -> list[list[Edit]]:
    tied: dict[Hashable, list[Edit]] = defaultdict(list)
    for edit in edits:
        for tie in ties(edit):
            tied[tie].append(edit)
    group_of = {edit: [edit] for edit in edits}
    for tie, alike in tied.items():
        is_moved = any(it.old for it in alike) and any(it.new for it in alike)
        if is_moved or not isinstance(tie, _Moved):
            for edit in alike[1:]:
                small, large = sorted((group_of[edit], group_of[alike[0]]), key=len)
                if small is not large:
                    large += small
                    group_of |= dict.fromkeys(small, large)
    return list({id(group): group for group in group_of.values()}.values())


def _helpers(edits: Edits) -> dict[str, list[Edit]]:
    """The edits of each function or class that was added or removed whole, by its name."""
    old, new = ({(path, it.scope) for path, file in side.items() for it in file} for side in (edits.old, edits.new))
    unpaired = [(edit, edit.path, edit.statements[0]) for edit in edits.all if len(edit.statements) == 1]
    whole = {(path, it.scope) for _, path, it in unpaired if it.defines} & (old ^ new)
    helpers = defaultdict(list)
    for edit, path, statement in unpaired:
        if name := next(
            (it for at, it in enumerate(statement.scope, 1) if (path, statement.scope[:at]) in whole), None
        ):
            helpers[name].append(edit)
    return helpers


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
