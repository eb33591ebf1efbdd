"""Read a YAML file as people save it, and refuse one past the limits before anything expands it."""

import contextlib
import unicodedata
from pathlib import Path

import yaml

from rlrun.config.limits import MAX_BYTES, MAX_DEPTH, Extent, read_limited
from rlrun.errors import UsageError

_JOINERS = "\u200c\u200d"  # part of the spelling in some scripts, and of emoji


class _Decoder(yaml.reader.Reader):
    def check_printable(self, data: str) -> None:
        """Left for when the text is there to count lines in."""


def read_yaml_text(path: Path, kind: str) -> str:
    """`kind` says what the file is, such as "suite"."""
    too_large = f"{path} is over {MAX_BYTES:,} bytes, the limit for a {kind}. Split it."
    data = read_limited(path, MAX_BYTES, f"the {kind} {path}", too_large)
    try:
        return data.decode(str(_Decoder(data).encoding)).removeprefix("\ufeff")
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def check_yaml(path: Path, text: str, kind: str, max_values: int) -> None:
    """Name the line of the first mistake in `text`, or of the place where it passes a limit."""
    try:
        _refuse_invisible(path, text)
        _refuse_large(path, text, kind, max_values)
    except yaml.MarkedYAMLError as error:
        raise syntax_error(path, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{path}, line {line}: the character U+{error.character:04X} is not allowed.") from None


def _refuse_large(path: Path, text: str, kind: str, max_values: int) -> None:
    """On the flat stream of events, since composing recurses and an alias stands for all that its anchor holds."""
    anchors: dict[str | None, Extent] = {}
    unclosed: list[tuple[str | None, Extent]] = []
    total = Extent(values=0)
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, whole = unclosed.pop()
            anchors[anchor] = whole
            if unclosed:
                unclosed[-1][1].add(whole)
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.AliasEvent):
                extent = anchors.get(event.anchor, Extent())
            elif isinstance(event, yaml.ScalarEvent):
                extent = anchors[event.anchor] = Extent(characters=len(event.value))
            else:
                extent, anchors[event.anchor] = Extent(depth=1), Extent(depth=MAX_DEPTH)  # it would hold itself
            total.add(extent, levels_down=len(unclosed))
            if (excess := total.excess(max_values)) and event.start_mark:
                raise UsageError(f"{path}, line {event.start_mark.line + 1}: the {kind} {excess}")
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append((event.anchor, extent))
            elif unclosed:
                unclosed[-1][1].add(extent)


def is_invisible(character: str) -> bool:
    """Whether it looks like a space or like nothing, and is neither to YAML."""
    return not character.isascii() and (character.isspace() or unicodedata.category(character) == "Cf")


def invisible_cause(character: str) -> str:
    name = unicodedata.name(character, "a control character").lower()
    fix = "Type an ordinary space in its place" if character.isspace() else "Delete it"
    return f"there is an invisible character here: U+{ord(character):04X}, {name}. {fix}, or quote the text."


def _refuse_invisible(path: Path, text: str) -> None:
    """Text copied from a web page has them. Only one in quotes, in a comment or between two words can be meant."""
    if not (invisible := set(filter(is_invisible, set(text)))):
        return
    as_seen = text.translate(dict.fromkeys(map(ord, invisible), " "))
    suspects = {index for index, character in enumerate(text) if character in invisible}
    end = 0
    with contextlib.suppress(yaml.MarkedYAMLError):  # what follows a mistake stays suspect
        for token in yaml.scan(as_seen, yaml.SafeLoader):
            start = token.start_mark.index
            for line in as_seen[end:start].splitlines(keepends=True):
                suspects.difference_update(range(end + line.find("#"), end + len(line)) if "#" in line else ())
                end += len(line)
            end = max(end, token.end_mark.index)
            if isinstance(token, yaml.ScalarToken):
                spaces = (at for at in range(start, end) if text[at] in _JOINERS or _is_wide_space(text[at]))
                suspects.difference_update(spaces if token.plain else range(start, end))
    if suspects:
        line_number = text.count("\n", 0, first := min(suspects)) + 1
        raise UsageError(f"{path}, line {line_number}: {invisible_cause(text[first])}")


def _is_wide_space(character: str) -> bool:
    return unicodedata.category(character) == "Zs"


def syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> UsageError:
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
