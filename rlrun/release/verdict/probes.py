"""From the results of a case's probes to its verdict. An older release adds a remark at most."""

from collections import defaultdict
from dataclasses import replace

from rlrun.release.record.model import CaseResult, CaseVerdict, Comparison, Record
from rlrun.release.verdict.changes import what_changed
from rlrun.release.verdict.rules import sentences

KNOWN_FAILURE = "known failure"

_GRAVEST_FIRST: tuple[CaseVerdict, ...] = ("failed", "incomplete", "inconclusive", "pass")
_PAST = {"pass": "passed", "fail": "failed", "inconclusive": "was inconclusive", "skipped": "was skipped"}


def probe_finding(case: CaseResult, name: str) -> CaseVerdict | None:
    """The verdict that one probe alone would give its case. None if it was skipped."""
    result = case.probes[name]
    if result.trouble:  # a known failure excuses a wrong answer, and no crash
        return "failed" if result.trouble == "script" else "incomplete"
    if result.verdict == "skipped":
        return None
    if result.verdict == "pass" or name in case.known_failures:
        return "pass"
    return "failed" if result.verdict == "fail" else "inconclusive"


def probe_label(case: CaseResult, name: str) -> str:
    """A probe's verdict as reports give it."""
    verdict = case.probes[name].verdict
    return KNOWN_FAILURE if verdict == "fail" and name in case.known_failures else verdict


def probe_reason(case: CaseResult, name: str) -> str:
    """What a probe found, and what is new about that."""
    return "\n".join(filter(None, (case.probes[name].reason, _news(case, name))))


def _news(case: CaseResult, name: str) -> str:
    verdict, old = case.probes[name].verdict, case.baseline
    before = old.old_probes.get(name, verdict) if old else verdict
    is_mended = verdict == "pass" and name in case.known_failures
    return sentences(
        f"This probe {_PAST[before]} in {old.against}." if old and before != verdict else "",
        "Now that it passes, remove it from the case's `known_failures`." if is_mended else "",
    )


def newly_failing(case: CaseResult) -> list[str]:
    """The probes that fail their case, and passed in the baseline."""
    before = case.baseline.old_probes if case.baseline else {}
    return [name for name in case.probes if probe_finding(case, name) == "failed" and before.get(name) == "pass"]


def conclude_probes(name: str, case: CaseResult, baseline: Record | None) -> CaseResult:
    """A probe case with its verdict, and a line of its reason for each probe that is worth a look."""
    findings = {probe_finding(case, probe) for probe in case.probes}
    verdict: CaseVerdict = next((grave for grave in _GRAVEST_FIRST if grave in findings), "inconclusive")
    case = replace(case, verdict=verdict, baseline=None, reference=None)
    if baseline and (old := baseline.cases.get(name)) and old.probes:
        comparison = Comparison(
            against=old.code.tag,
            verdict=verdict,
            changes=what_changed(old.conditions, case.conditions),
            old_probes={probe: result.verdict for probe, result in old.probes.items()},
        )
        case = replace(case, baseline=comparison)
    all_skipped = findings == {None}
    alike: dict[str, list[str]] = defaultdict(list)  # one crash leaves many probes with the same words
    for probe, result in case.probes.items():
        if all_skipped or result.verdict in ("fail", "inconclusive") or _news(case, probe):
            alike[f"{probe_label(case, probe)}. {probe_reason(case, probe)}"].append(probe)
    lines = [f"{', '.join(probes)}: {text}" for text, probes in alike.items()]
    return replace(case, reason="\n".join(["Every probe was skipped."] * all_skipped + lines))
