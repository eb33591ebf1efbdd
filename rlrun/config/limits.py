"""How large a suite, a config file or an override may be, and the count that holds each to it."""

from dataclasses import dataclass

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
# These are counted after aliases and interpolations are expanded.
MAX_SUITE_VALUES = 200_000
MAX_CONFIG_VALUES = 20_000  # Hydra takes about a millisecond for each
MAX_CHARACTERS = 20 * MAX_BYTES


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
