"""Read a suite's YAML as people save it, keeping each value's line and its text as typed."""

import codecs
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from rlrun.errors import UsageError, unknown

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # counted after aliases are expanded

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Entry:
    """One value of the file. A scalar stays text until it is asked for, so `1.10` and `no` reach a command intact."""

    path: Path
    line: int
    key: str  # the key that holds the value, or its list
    value: "str | list[Entry] | dict[str, Entry] | None"

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")

    def should_be(self, wanted: str) -> UsageError:
        kinds = {list: "a list", dict: "a group of keys", type(None): "empty"}
        return self.error(f"{self.key} should be {wanted}, not {kinds.get(type(self.value), repr(self.value))}.")

    def text(self) -> str:
        if isinstance(self.value, dict) and len(self.value) == 1:
            ((name, inner),) = self.value.items()
            if inner.value is None:  # YAML takes an unquoted {seed} for a mapping
                return f"{{{name}}}"
        if not isinstance(self.value, str):
            raise self.should_be("text")
        return self.value

    def number(self, low: float = -math.inf, high: float = math.inf) -> float:
        """A finite number strictly between the bounds."""
        try:
            number = float(self.value) if isinstance(self.value, str) else math.nan
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.should_be("a number, such as 250 or 0.2")
        if not low < number < high:
            raise self.should_be(f"above {low:g}" + (f" and below {high:g}" if high < math.inf else ""))
        return number

    def integer(self, low: int, high: int = 2**53) -> int:
        """A whole number from `low` to `high`."""
        number = self.number()
        if not number.is_integer() or not low <= number <= high:
            raise self.should_be(f"a whole number from {low} " + (f"to {high:,}" if high < 2**53 else "up"))
        return int(number)

    def flag(self) -> bool:
        if not isinstance(self.value, str) or self.value.lower() not in _FLAGS:
            raise self.should_be("true or false")
        return _FLAGS[self.value.lower()]

    def choice(self, choices: Collection[str]) -> str:
        if self.text() not in choices:
            raise self.error(str(unknown(self.key, self.text(), choices)))
        return self.text()

    def items(self) -> "list[Entry]":
        """The items of a list. A single value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def mapping(self, known: Collection[str] | None = None) -> "dict[str, Entry]":
        """The entries of a mapping. With `known`, other keys are refused and empty values left out."""
        if not isinstance(self.value, dict):
            raise self.should_be("a group of `key: value` lines")
        if known is None:
            return self.value
        for name, entry in self.value.items():
            if name not in known:
                raise entry.error(str(unknown("key", name, known)))
        return {name: entry for name, entry in self.value.items() if entry.value is not None}


def parse_yaml(path: Path, text: str) -> Entry:
    try:
        _refuse_deep_nesting(path, text)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{path}, line {line}: the character U+{error.character:04X} is not allowed.") from None
    if root is None:
        raise UsageError(f"{path}, line 1: the file is empty. A suite needs `cases`.")
    return _Converter(path).entry(root, "the suite", root.start_mark.line + 1, depth=0)


def read_suite_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the suite {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a suite. A matrix keeps a suite short.")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _refuse_deep_nesting(path: Path, text: str) -> None:
    """Composing recurses, so the depth is counted first, on the flat stream of events."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and event.start_mark:
            raise _too_deep(path, event.start_mark.line + 1)


def _too_deep(path: Path, line: int) -> UsageError:
    return UsageError(f"{path}, line {line}: values are nested over {MAX_DEPTH} deep, which is the limit.")


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> UsageError:
    mark = error.problem_mark or error.context_mark
    assert mark is not None
    cause = f"{error.problem}."
    if text[mark.index : mark.index + 1] == "\t":
        cause = "YAML allows no tab here. Indent with spaces."
    elif text[mark.index : mark.index + 1] in ("{", "["):
        cause += ' Quote an item that holds a brace or a bracket: "--seed={seed}".'
    elif error.context and error.context_mark and error.context_mark.line != mark.line:
        cause = f"{error.problem}, {error.context} from line {error.context_mark.line + 1}."
    return UsageError(f"{path}, line {mark.line + 1}: {cause}")


class _Converter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0

    def entry(self, node: yaml.Node, key: str, line: int, depth: int) -> Entry:
        empty = Entry(self._path, line, key, None)
        self._count += 1
        if depth > MAX_DEPTH:  # through aliases, which may hold themselves
            raise _too_deep(self._path, line)
        if self._count > MAX_VALUES:
            raise empty.error(f"the suite expands to over {MAX_VALUES:,} values, which is the limit.")
        if not re.fullmatch(r"tag:yaml\.org,2002:[a-z]+", node.tag):
            raise empty.error(f"a suite holds plain values, and no YAML tag such as {node.tag!r}.")
        if isinstance(node, yaml.MappingNode):
            return Entry(self._path, line, key, self._mapping(node, depth + 1))
        if isinstance(node, yaml.SequenceNode):
            return Entry(self._path, line, key, [self._item(item, key, depth + 1) for item in node.value])
        if "\0" in node.value:
            raise empty.error("the character U+0000 is not allowed.")
        return empty if node.tag.endswith(":null") else Entry(self._path, line, key, node.value)

    def _item(self, node: yaml.Node, key: str, depth: int) -> Entry:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null") and node.value:
            return Entry(self._path, line, key, node.value)  # `null` as an argument of a command
        return self.entry(node, key, line, depth)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise UsageError(f"{self._path}, line {line}: a key should be text. Quote text that holds braces.")
            entry = self.entry(value, key.value, line, depth)
            if key.tag.endswith(":merge"):
                for source in entry.items():
                    merged = source.mapping() | merged
            elif key.value in own:
                raise entry.error(f"{key.value!r} is repeated. It is also on line {own[key.value].line}.")
            else:
                own[key.value] = entry
        return merged | own
