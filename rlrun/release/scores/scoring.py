"""The `score` keys of a case."""

from dataclasses import dataclass

from rlrun.runs.metrics import EVAL_RETURN

NO_STEP = "none"  # as `score.step`
MAX_VALUES = 10_000_000  # of a log; as `score.last`, it stands for all of them


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """Where a command's score is, and which values make it."""

    file: str | None = "metrics.jsonl"  # a glob; None for the command's own output
    format: str | None = None  # None: told from the file's name
    key: str = EVAL_RETURN
    pattern: str | None = None  # in place of a key, for text
    step: str | None = None  # None: the first of the usual names that the file has; `NO_STEP`: no steps
    last: int = 1
    expected_step: float | None = None  # None: as far as the case's other seeds got

    @property
    def source(self) -> dict[str, str | int]:
        """What decides the score's value. Scores of two releases are comparable only if this is equal."""
        way = {"file": self.file, "key": None if self.pattern else self.key, "pattern": self.pattern}
        return {**{name: value for name, value in way.items() if value is not None}, "last": self.last}
