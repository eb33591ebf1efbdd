"""How large a suite, a config file or an override may be, and the count that holds each to it."""

from dataclasses import dataclass
from pathlib import Path

from rlrun.errors import UsageError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
# These are counted after aliases and interpolations are expanded.
MAX_SUITE_VALUES = 200_000
MAX_CONFIG_VALUES = 20_000  # Hydra takes about a millisecond for each
MAX_CHARACTERS = 20 * MAX_BYTES


def read_limited(path: Path, max_bytes: int, name: str, too_large: str) -> bytes:
    """The bytes of a user's file, which messages call `name`. It may be a pipe, whose size is not known beforehand."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise UsageError(too_large)
    return data


@dataclass
class Extent:
    """The size of a value, known without expanding it."""

    values: int = 1
    characters: int = 0
    depth: int = 0  # of lists and mappings

    def add(self, part: "Extent", levels_down: int = 1) -> None:
        self.values += part.values
        self.characters += part.characters
        self.depth = max(self.depth, part.depth + levels_down)

    def excess(self, max_values: int, levels_above: int = 0) -> str | None:
        """The limit that it passes, as the end of a sentence about it."""
        if self.depth + levels_above > MAX_DEPTH:
            return f"has values nested over {MAX_DEPTH} deep, which is the limit."
        if self.values > max_values:
            return f"expands to over {max_values:,} values, which is the limit."
        if self.characters > MAX_CHARACTERS:
            return f"expands to over {MAX_CHARACTERS:,} characters, which is the limit."
        return None
