"""Which probes set a bad commit apart from a good one, and which of the two another commit resembles."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from rlrun.errors import NoAnswerError, UsageError
from rlrun.probes.result import ProbeResult
from rlrun.release.bisect.classify import Classification, Measure
from rlrun.release.record.model import Revision

# The results of one case in a revision: of the probes that are named, or of all that the suite asks for.
Prober = Callable[[Revision, Sequence[str] | None], Mapping[str, ProbeResult]]


@dataclass
class ProbeFailure:
    """Probes that pass at the good end, and at the bad end fail or, if `measure` says so, crash."""

    prober: Prober
    names: list[str]
    measure: Measure
    description: str

    def classify(self, revision: Revision) -> Classification:
        results = self.prober(revision, self.names)
        if wrong := _wrong(results, self.measure):
            return Classification("bad", _said(results, wrong))
        if unsure := [name for name, result in results.items() if not _is_sound(result, self.measure)]:
            return Classification("broken", _said(results, unsure))
        return Classification("good", "runs" if self.measure == "crash" else f"passes {', '.join(self.names)}")


def _wrong(results: Mapping[str, ProbeResult], measure: Measure) -> list[str]:
    if measure == "crash":  # the first is enough, and is often why the others did not run
        return [name for name, result in results.items() if result.trouble == "script"][:1]
    return [name for name, result in results.items() if result.verdict == "fail"]


def _is_sound(result: ProbeResult, measure: Measure) -> bool:
    return result.trouble is None if measure == "crash" else result.verdict == "pass"


def _said(results: Mapping[str, ProbeResult], names: Sequence[str]) -> str:
    return f"{names[0]}: {results[names[0]].verdict}. {results[names[0]].reason}"


def diagnose_probes(prober: Prober, good: Revision, bad: Revision, known: Collection[str]) -> ProbeFailure | str:
    """What is wrong with `bad` and not with `good`; else what was found instead. `known` failures come last."""
    new = prober(bad, None)
    failing = _wrong(new, "probe")
    suspects: list[tuple[Measure, list[str]]] = [
        ("probe", [name for name in failing if name not in known]),
        ("crash", _wrong(new, "crash")),
        ("probe", [name for name in failing if name in known]),
    ]
    doubts = []
    for measure, names in (it for it in suspects if it[1]):
        old = prober(good, names)
        if apart := [name for name in names if _is_sound(old[name], measure)]:
            what = "crashes" if measure == "crash" else f"fails {', '.join(apart)}"
            description = f"{bad.tag} {what}, and {good.tag} does not. {_said(new, apart)}"
            return ProbeFailure(prober, apart, measure, description)
        if crashed := _wrong(old, "crash"):
            raise UsageError(f"The good commit, {good.tag}, fails: {_said(old, crashed)}\nChoose a commit that runs.")
        if unsure := [name for name in names if old[name].verdict != "fail"]:
            doubts.append(f"{good.tag} gave no answer: {_said(old, unsure)}")
    if unsure := [name for name, result in new.items() if result.verdict == "inconclusive"]:
        doubts.append(f"{bad.tag} gave no answer: {_said(new, unsure)}")
    if doubts:
        raise NoAnswerError(doubts[0])
    return f"Both fail {', '.join(failing)}." if failing else f"{bad.tag} fails no probe."
