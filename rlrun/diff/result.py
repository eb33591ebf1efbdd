"""What `rlrun diff` found in one case, as plain data. Release records hold it too."""

from dataclasses import dataclass, field
from typing import Literal

DiffVerdict = Literal["identical", "rounding", "different", "unrepeatable", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class Suspect:
    file: str  # from the repository's root
    line: int  # in the new commit
    function: str
    old: str  # the statement; empty for one that was added
    new: str


@dataclass(frozen=True, kw_only=True)
class CaseDiff:
    verdict: DiffVerdict
    reason: str  # whole sentences
    stage: str | None = None  # of the first difference
    step: int = 0  # the environment steps up to that difference or, without one, all that were compared
    update: int = 0  # the same for optimiser steps
    old_value: str | None = None
    new_value: str | None = None
    suspects: list[Suspect] = field(default_factory=list)  # the likeliest first
    confirmed: bool = False  # a run with the suspects undone gave the old value
    optimisers_only: bool = False  # the environments were left out, since some of them do not repeat themselves
    changes: list[str] = field(default_factory=list)  # of settings and packages, where no edit is confirmed
