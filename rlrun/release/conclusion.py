"""From the gates' findings to one verdict a case, one for the release, and an exit code."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from rlrun.errors import NoAnswerError, RlrunError
from rlrun.release import statistics, timing
from rlrun.release.record import Case, CaseVerdict, Code, Record, ReleaseVerdict, Trial, finished_scores
from rlrun.release.rules import FLOORS_LEVEL, floor_shortfall, oriented, sentences

Finding = tuple[CaseVerdict, str]

_GRAVEST_FIRST = ("failed", "regressed", "incomplete", "inconclusive")
_COMPARED = ("identical", "pass", "improved", "inconclusive", "regressed")


def judge_floors(cases: Mapping[str, Case]) -> dict[str, Finding]:
    """Test the floors of `cases` together, each on its fresh seeds if it has any."""
    tests = {name: floor_shortfall(case.fresh or case.trials, case.criteria) for name, case in cases.items()}
    missed = statistics.holm([p for _, p in tests.values()], FLOORS_LEVEL)
    findings: dict[str, Finding] = {}
    for (name, case), significant in zip(cases.items(), missed, strict=True):
        if tests[name][0] <= 0:
            continue
        scores = oriented(finished_scores(case.fresh or case.trials), case.criteria)
        [mean] = oriented([statistics.mean(scores)], case.criteria)
        seeds = f"{len(scores)} {'fresh ' if case.fresh else ''}seed{'s' * (len(scores) > 1)}"
        miss = f"The mean of {seeds}, {mean:.6g}, misses the floor of {case.criteria.floor:.6g}"
        findings[name] = ("failed", f"{miss}.") if significant else ("inconclusive", f"{miss}, but within the noise.")
    return findings


def _without_score(trials: list[Trial], status: str, happened: str) -> str:
    unscored = [trial for trial in trials if trial.status == status]
    if not unscored:
        return ""
    seed = "" if unscored[0].seed is None else f" (seed {unscored[0].seed})"
    return f"{len(unscored)} of {len(trials)} runs {happened}{seed}: {unscored[0].error or 'no cause was recorded.'}"


def conclude_case(case: Case, floor: Finding | None = None) -> Case:
    """`case` with the verdicts that its trials, comparisons and `floor` add up to."""
    baseline, reference = case.baseline, case.reference
    comparisons = [comparison for comparison in (baseline, reference) if comparison]
    trials = case.trials + case.fresh + [trial for it in comparisons for trial in it.timing.new_in_turn]
    findings: list[Finding] = []
    if crashes := _without_score(trials, "failed", "failed"):
        findings.append(("failed", crashes))
    if losses := _without_score(case.trials + case.fresh, "lost", "gave no answer"):
        findings.append(("incomplete", losses))
    if floor:
        findings.append(floor)
    findings.append((baseline.verdict, baseline.reason) if baseline else ("new", ""))
    if reference and reference.verdict in ("regressed", "incomplete"):
        findings.append((reference.verdict, reference.reason))
    verdicts = [verdict for verdict, _ in findings]
    verdict = next((found for grave in _GRAVEST_FIRST for found in verdicts if found == grave), verdicts[-1])
    reasons = [reason for found, reason in findings if found == verdict or found in _GRAVEST_FIRST[:3]]

    time = baseline.timing if baseline else None
    if reference and (reference.timing.verdict == "slower" or timing.unanswered(reference.timing)):
        time = time if time and time.verdict == "slower" else reference.timing
    if baseline and (crashed := baseline.old_scores.count(None) + sum(t.score is None for t in baseline.old_fresh)):
        reasons.append(f"{crashed} of {baseline.against}'s runs had no score." if verdict in _COMPARED else "")
    if reference and reference.verdict == "not_comparable" and verdict != "failed":
        reasons.append(f"Not compared with the reference, {reference.against}. {reference.reason}")
    return replace(
        case,
        verdict=verdict,
        time_verdict=time.verdict if time else "not_comparable",
        reason=sentences(*reasons, time.reason if time else ""),
    )


def removed_cases(new: Record, baseline: Record | None) -> dict[str, Case]:
    if baseline is None:
        return {}
    code = Code(tag=new.tag, commit=new.commit, dirty=new.dirty)
    return {
        name: Case(code=code, criteria=case.criteria, verdict="removed", reason=f"Only {baseline.tag} has this case.")
        for name, case in baseline.cases.items()
        if case.trials and name not in new.cases and name not in new.unchecked
    }


def _release_verdict(record: Record, compared: bool) -> ReleaseVerdict:
    cases = record.cases.values()
    pooled = [it.verdict for it in (record.pooled, record.pooled_reference) if it]
    if "regressed" in pooled or any(case.fails for case in cases):
        return "fail"
    untimed = any(timing.unanswered(it.timing) for case in cases for it in (case.baseline, case.reference) if it)
    unfinished = "incomplete" in pooled or any(case.verdict == "incomplete" for case in cases)
    return "incomplete" if untimed or unfinished or not compared or not cases else "pass"


def conclude(record: Record) -> Record:
    """`record` with the verdict that its cases and pooled tests add up to."""
    compared = record.baseline is None or any(
        case.baseline and case.baseline.verdict in _COMPARED for case in record.cases.values()
    )
    nothing = f"No case could be compared with {record.baseline}."
    notes = [note for note in _unique(record.notes) if note != nothing] + ([] if compared else [nothing])
    return replace(record, verdict=_release_verdict(record, compared), partial=bool(record.unchecked), notes=notes)


def _unique(notes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(notes))


def exit_code(record: Record, strict: bool = False) -> int:
    if record.verdict == "fail":
        return RlrunError.exit_code
    doubtful = any("inconclusive" in (case.verdict, case.time_verdict) for case in record.cases.values())
    return NoAnswerError.exit_code if record.verdict == "incomplete" or (strict and doubtful) else 0
