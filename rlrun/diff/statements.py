"""Split a file into statements, each with the function that holds it. Comments and layout play no part."""

import io
import itertools
import keyword
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


@dataclass(frozen=True)
class Statement:
    """A logical line of Python, such as the head of a loop, or a line of any other file."""

    text: str  # its whole lines
    line: int
    tokens: tuple[str, ...]
    indent: int = 0
    scope: tuple[str, ...] = ()  # the classes and functions around it; a definition lies in its own
    is_local: bool = False  # it is in the body of a function

    @property
    def lines(self) -> range:
        return range(self.line, self.line + self.text.count("\n"))

    @property
    def defines(self) -> str | None:
        return _defined(self.tokens)

    @property
    def names(self) -> set[str]:
        """Those that it binds or uses, and so not the module that it imports from."""
        tokens = self.tokens[self.tokens.index("import") :] if self._imports_from else self.tokens
        return {it for it in tokens if it.isidentifier() and not keyword.iskeyword(it)}

    @property
    def _imports_from(self) -> bool:
        return self.tokens[0] == "from" and "import" in self.tokens

    @property
    def shared_names(self) -> set[str]:
        """Those that code outside its function may depend on."""
        if not self.is_local:
            return self.names
        return {name for before, name in zip(self.tokens, self.tokens[1:], strict=False) if before == "."}


def _defined(tokens: tuple[str, ...]) -> str | None:
    words = tokens[1:] if tokens[0] == "async" else tokens
    return words[1] if words[0] in ("def", "class") and len(words) > 1 else None


def split_statements(path: str, text: str) -> list[Statement]:
    lines = [line.removesuffix("\n") + "\n" for line in io.StringIO(text)]
    if path.endswith(".py"):
        try:
            return list(_python_statements(lines))
        except (tokenize.TokenError, SyntaxError):  # a commit may hold a broken file
            pass
    return [Statement(line, number, (line.rstrip(),)) for number, line in enumerate(lines, 1)]


def _python_statements(lines: list[str]) -> Iterator[Statement]:
    pending: list[tokenize.TokenInfo] = []
    around: list[tuple[int, str, bool]] = []  # each open definition: its indent, its name, whether it is a function
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type != tokenize.NEWLINE:
            pending += [token] * (token.type not in _LAYOUT)
        elif pending:
            line, indent = pending[0].start
            is_docstring = all(it.type == tokenize.STRING for it in pending)
            tokens = ('""',) if is_docstring else tuple(it.string for it in pending)
            around = [it for it in around if it[0] < indent]
            is_local = any(it[2] for it in around)
            if name := _defined(tokens):
                around.append((indent, name, tokens[0] != "class"))
            text = "".join(lines[line - 1 : token.end[0]])
            yield Statement(text, line, tokens, indent, tuple(it[1] for it in around), is_local)
            pending = []


def in_order_of(statements: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    """With functions that follow each other sorted as `other` has them. Their order changes no result."""
    lines = {it.scope: it.line for it in reversed(other) if it.defines}
    ordered = []
    for parent, blocks in itertools.groupby(_blocks(statements), _parent_of_function):
        line, keyed = 0, []
        for block in blocks:
            if parent is not None:  # one that `other` lacks stays behind its neighbour
                line = lines.get(_head(block).scope, line)
            keyed.append((line, block))
        ordered += [it for _, block in sorted(keyed, key=lambda it: it[0]) for it in block]
    return ordered


def _blocks(statements: Sequence[Statement]) -> list[list[Statement]]:
    """Each function with its decorators and its body, and each other statement."""
    blocks: list[list[Statement]] = []
    for statement in statements:
        if blocks and (statement.is_local or blocks[-1][-1].tokens[0] == "@"):
            blocks[-1].append(statement)
        else:
            blocks.append([statement])
    return blocks


def _head(block: Sequence[Statement]) -> Statement:
    return next((it for it in block if it.tokens[0] != "@"), block[0])


def _parent_of_function(block: Sequence[Statement]) -> tuple[int, tuple[str, ...]] | None:
    head = _head(block)
    return (head.indent, head.scope[:-1]) if head.defines and head.tokens[0] != "class" else None
