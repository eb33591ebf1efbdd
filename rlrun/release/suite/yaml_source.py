"""Read a suite's YAML as people save it, keeping each value's line and its text as typed."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from rlrun.config.limits import MAX_SUITE_VALUES
from rlrun.config.yaml_file import check_yaml, invisible_cause, is_invisible, syntax_error
from rlrun.errors import UsageError, unknown

_SPLIT_AT_SPACES = ("command", "train", "setup")  # when they are given as one line
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class YamlValue:
    """One value of the file. A scalar stays text until it is asked for, so `1.10` and `no` reach a command intact."""

    path: Path
    line: int
    key: str  # the key that holds the value, or its list
    value: "str | list[YamlValue] | dict[str, YamlValue] | None"

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def size(self) -> int:
        """How many values it holds, a text counting as one for every 100 characters."""
        if isinstance(self.value, dict | list):
            return sum(child.size() for child in self.children())
        return 1 + len(self.value or "") // 100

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

    def number(self) -> float:
        try:
            number = float(self.value) if isinstance(self.value, str) else math.nan
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.should_be("a number, such as 250 or 0.2")
        return number

    def positive(self) -> float:
        if (number := self.number()) <= 0:
            raise self.should_be("above 0")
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

    def items(self) -> "list[YamlValue]":
        """The items of a list. A single value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def children(self) -> "list[YamlValue]":
        """As `items`, but also the values of a mapping, and none for an empty value."""
        if self.value is None:
            return []
        return list(self.value.values()) if isinstance(self.value, dict) else self.items()

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self.items())

    def mapping(self, known: Collection[str] | None = None) -> "dict[str, YamlValue]":
        """The values by key. With `known`, other keys are refused and empty values left out."""
        if not isinstance(self.value, dict):
            raise self.should_be("a group of `key: value` lines")
        if known is None:
            return self.value
        for name, child in self.value.items():
            if name not in known:
                raise child.error(str(unknown("key", name, known)))
        return {name: child for name, child in self.value.items() if child.value is not None}


def parse_yaml(path: Path, text: str) -> YamlValue:
    check_yaml(path, text, "suite", MAX_SUITE_VALUES)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:  # an alias without an anchor, or a second document
        raise syntax_error(path, text, error) from None
    if root is None:
        raise UsageError(f"{path}, line 1: the file is empty. A suite needs `cases`.")
    return _convert(path, root, "the suite", root.start_mark.line + 1)


def _convert(path: Path, node: yaml.Node, key: str, line: int) -> YamlValue:
    empty = YamlValue(path, line, key, None)
    if not re.fullmatch(r"tag:yaml\.org,2002:[a-z]+", node.tag):
        raise empty.error(f"a suite holds plain values, and no YAML tag such as {node.tag!r}.")
    if isinstance(node, yaml.MappingNode):
        return YamlValue(path, line, key, _mapping(path, node))
    if isinstance(node, yaml.SequenceNode):
        return YamlValue(path, line, key, [_item(path, item, key) for item in node.value])
    if "\0" in node.value:
        raise empty.error("the character U+0000 is not allowed.")
    return empty if node.tag.endswith(":null") else YamlValue(path, line, key, node.value)


def _item(path: Path, node: yaml.Node, key: str) -> YamlValue:
    line = node.start_mark.line + 1
    if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null") and node.value:
        return YamlValue(path, line, key, node.value)  # `null` as an argument of a command
    return _convert(path, node, key, line)


def _mapping(path: Path, node: yaml.MappingNode) -> dict[str, YamlValue]:
    merged: dict[str, YamlValue] = {}
    own: dict[str, YamlValue] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{path}, line {line}: a key should be text. Quote text that holds braces.")
        child = _convert(path, value, key.value, line)
        for typed in (key, value) if key.value in _SPLIT_AT_SPACES else (key,):
            _refuse_odd_spaces(path, typed)
        if key.tag.endswith(":merge"):
            for inherited in child.items():
                merged = inherited.mapping() | merged
        elif key.value in own:
            raise child.error(f"{key.value!r} is repeated. It is also on line {own[key.value].line}.")
        else:
            own[key.value] = child
    return merged | own


def _refuse_odd_spaces(path: Path, node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode) and node.style not in ("'", '"'):
        unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", node.value)
        if odd := next((each for each in unquoted if each.isspace() and is_invisible(each)), None):
            raise UsageError(f"{path}, line {node.start_mark.line + 1}: {invisible_cause(odd)}")
