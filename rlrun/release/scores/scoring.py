"""The `score` keys of a case."""

from dataclasses import dataclass

from rlrun.runs.metrics import EVAL_RETURN

NO_STEP = "none"  # as `score.step`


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
