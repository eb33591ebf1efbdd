"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "missing", "failed", "untested"]  # what is `missing` is optional


@dataclass(frozen=True)
class Diagnosis:
    name: str
    verdict: Verdict
    detail: str
    fix: str | None = None

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"
