"""Whether a commit computes what the good end does."""

from dataclasses import dataclass

from rlrun.diff.result import CaseDiff
from rlrun.errors import NoAnswerError
from rlrun.release.bisect.classify import Classification, Measure
from rlrun.release.record.model import Revision
from rlrun.release.trials.diffs import Differ


@dataclass
class ChangedComputation:
    differ: Differ
    case: str
    good: Revision
    ends: CaseDiff
    description: str
    measure: Measure = "computation"

    def classify(self, revision: Revision) -> Classification:
        """If the ends differ by more than rounding, a commit that only rounds differently is good."""
        found = self.differ.glance(self.good, revision, self.case, self.ends)
        if found.verdict in ("inconclusive", "unrepeatable") or (found.stage == "crash" != self.ends.stage):
            return Classification("broken", found.reason)
        return Classification("bad" if found.verdict in ("different", self.ends.verdict) else "good", found.reason)


def diagnose_computation(differ: Differ, case: str, good: Revision, bad: Revision) -> ChangedComputation | str:
    """How `bad` computes differently; else how far the two were found alike."""
    ends = differ.diff(good, bad, [case], suspects=False)[case]
    if ends.verdict in ("inconclusive", "unrepeatable"):
        raise NoAnswerError(ends.reason)
    if ends.verdict == "identical":
        return ends.reason
    return ChangedComputation(differ, case, good, ends, f"{bad.tag} against {good.tag}: {ends.reason}")
