"""All that a verdict or a bisection asks of the world. Real jobs answer it, and so does the simulation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from rlrun.release.record.model import Revision, Trial

# Screening uses the indices from 0. Being fixed, these make a repeated check ask for the same seeds.
FIRST_FRESH_INDEX = 10_000
FIRST_TIMED_INDEX = 20_000


@dataclass(frozen=True)
class Request:
    revision: Revision
    case: str
    index: int


class Runner(Protocol):
    """Both methods return one trial a request, in order.

    A finished run may be reused if its code, case, index and installed packages are all the same. Code that cannot be
    had or set up gives `lost` trials whose `error` names the fix. An interruption raises `NoAnswerError`.
    """

    queues: bool  # whether each call waits for a cluster

    def run(self, requests: Sequence[Request]) -> list[Trial]:
        """Run these in any order, as many at once as fit."""

    def run_interleaved(self, requests: Sequence[Request]) -> list[Trial]:
        """Run those of each case in this order, on one machine, with no other run beside them."""
