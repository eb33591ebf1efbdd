"""From the gates' findings to one verdict a case, one for the release, and an exit code."""

from dataclasses import replace

from rlrun.errors import NoAnswerError, RlrunError
from rlrun.release.record.model import (
    NOT_STARTED,
    CaseResult,
    CaseVerdict,
    Comparison,
    Record,
    ReleaseVerdict,
    Revision,
    Trial,
    finished_scores,
)
from rlrun.release.verdict import timing
from rlrun.release.verdict.rules import Finding

_GRAVE = ("failed", "regressed", "incomplete")
_WORST_FIRST = (*_GRAVE, "inconclusive", "not_comparable", "pass", "improved", "identical", "new")
_NONE_CLEARED = "No case passed or failed, so this check has no answer."
_ONLY_PROBES_CLEARED = (
    "No case with a score passed or failed, and probes cannot show a drop, so this check has no answer."
)
_COMPARED = ("identical", "pass", "improved", "inconclusive", "regressed")


def _without_score(trials: list[Trial], status: str, happened: str) -> str:
    ran = [trial for trial in trials if trial.error != NOT_STARTED]
    unscored = [trial for trial in ran if trial.status == status]
    if not unscored:
        return ""
    seed = "" if unscored[0].seed is None else f" (seed {unscored[0].seed})"
    count = f"{len(unscored)} of {len(ran)} runs {happened}"
    if len(ran) < len(trials):
        count = f"The first {'run' if len(unscored) == 1 else f'{len(unscored)} runs'} {happened}"
        seed += f", so the other {len(trials) - len(ran)} did not start"
    return f"{count}{seed}: {unscored[0].error or 'no cause was recorded.'}"


def _doubt(case: CaseResult, comparison: Comparison) -> str:
    """Why scores that show no drop still do not clear the case."""
    if (steps := comparison.final_steps) and steps[1] < steps[0] and case.criteria.expected_step is None:
        return (
            f"Every run stopped earlier than those of {comparison.against}, as if it had crashed and exited with 0. "
            "If runs may stop early, set score.expected_step to the earliest step at which a run may end."
        )
    if "env.id" in case.conditions.task and case.criteria.random is None and case.criteria.scale is None:
        return (
            "A random policy's score could not be measured, so a drop cannot be put as a percentage. "
            "Give that score as the case's `random`."
        )
    return ""


def _with_more_scores(case: CaseResult, own: CaseVerdict, reasons: list[str]) -> tuple[CaseVerdict, list[str]]:
    """The worst verdict of all scores, and the reasons for those that are worth a sentence."""
    # Nobody asked for the built-in score, so a baseline that lacks it leaves the case unsettled and no more.
    counted = [it.verdict for it in case.more_scores.values() if not (it.built_in and it.verdict == "not_comparable")]
    verdict = min([own, *counted], key=_WORST_FIRST.index)
    notable = {name: it for name, it in case.more_scores.items() if it.reason and it.verdict != "pass"}
    further = [f"By the score {name!r}: {it.reason}" for name, it in notable.items()]
    if own == verdict:
        return verdict, reasons + further
    return verdict, further + [f"By the case's main score: {reason}" for reason in reasons if reason]


def conclude_case(case: CaseResult, floor: Finding | None = None) -> CaseResult:
    """`case` with the verdicts that its trials, comparisons, further scores and `floor` add up to."""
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
    if baseline and baseline.verdict in ("pass", "improved") and (doubt := _doubt(case, baseline)):
        findings.append(("inconclusive", doubt))
    findings.append((baseline.verdict, baseline.reason) if baseline else ("new", ""))
    if reference and reference.verdict in ("regressed", "incomplete"):
        findings.append((reference.verdict, reference.reason))
    verdict = min((found for found, _ in findings), key=_WORST_FIRST.index)
    reasons = [reason for found, reason in findings if found == verdict or found in _GRAVE]
    if case.more_scores:
        verdict, reasons = _with_more_scores(case, verdict, reasons)

    time = baseline.timing if baseline else None
    if reference and reference.timing.verdict in ("slower", "inconclusive"):
        time = time if time and time.verdict == "slower" else reference.timing
    if baseline and (crashed := baseline.old_scores.count(None) + sum(t.score is None for t in baseline.old_fresh)):
        reasons.append(f"{crashed} of {baseline.against}'s runs had no score." if verdict in _COMPARED else "")
    if baseline and crashes and not finished_scores(case.trials) and finished_scores(baseline.old_replayed):
        reasons.append(f"{baseline.against} still runs here, so the cause is a change in {case.code.tag}.")
    if reference and reference.verdict == "not_comparable" and verdict not in ("failed", "incomplete"):
        reasons.append(f"Not compared with the reference, {reference.against}. {reference.reason}")
    if words := next((trial.traceback for trial in case.trials if trial.traceback), None):
        reasons.append(
            f"A run exited with 0, but its output ends with: {words}\n"
            "Set score.expected_step to the step that a whole run reaches, which tells a crash from a harmless error."
        )
    return replace(
        case,
        verdict=verdict,
        time_verdict=time.verdict if time else "not_comparable",
        reason="\n".join(filter(None, (*reasons, time.reason if time else ""))),
    )


def removed_cases(new: Record, baseline: Record | None) -> dict[str, CaseResult]:
    if baseline is None:
        return {}
    revision = Revision(tag=new.tag, commit=new.commit, dirty=new.dirty)
    return {
        name: CaseResult(
            code=revision, criteria=case.criteria, verdict="removed", reason=f"Only {baseline.tag} has this case."
        )
        for name, case in baseline.cases.items()
        if case.ran and name not in new.cases and name not in new.unchecked
    }


def _unearned(record: Record) -> str:
    """Why nothing vouches for the release; empty if something does. A first release has only to run."""
    cases = [case for name, case in record.cases.items() if name not in record.unchecked]
    probes_cleared = any(case.probes and case.cleared for case in cases)
    if any(case.trials for case in cases):  # probes say nothing about scores, and so cannot stand in for them
        cases = [case for case in cases if not case.probes]
    vouched = (it.verdict == "new" and (record.baseline is None or it.baseline is not None) for it in cases)
    if any(case.cleared or case.fails for case in cases) or any(vouched):
        return ""
    if any(case.verdict not in ("new", "removed") for case in cases) or record.baseline is None:
        return _ONLY_PROBES_CLEARED if probes_cleared else _NONE_CLEARED
    return _none_compared(record)


def _none_compared(record: Record) -> str:
    return (
        f"No case could be compared with {record.baseline}. To run it on today's cases, pass its commit as --baseline."
    )


def _release_verdict(record: Record) -> ReleaseVerdict:
    cases = record.cases.values()
    pooled = [it.verdict for it in (record.pooled, record.pooled_reference) if it]
    if "regressed" in pooled or any(case.fails for case in cases):
        return "fail"
    untimed = any(timing.unanswered(it.timing) for case in cases for it in (case.baseline, case.reference) if it)
    unfinished = "incomplete" in pooled or any(case.verdict == "incomplete" for case in cases)
    return "incomplete" if untimed or unfinished or _unearned(record) else "pass"


def conclude(record: Record) -> Record:
    """`record` with the verdict that its cases and pooled tests add up to."""
    verdict, outdated = _release_verdict(record), (_NONE_CLEARED, _ONLY_PROBES_CLEARED, _none_compared(record))
    notes = [note for note in dict.fromkeys(record.notes) if note not in outdated]
    if verdict == "incomplete" and (why := _unearned(record)):
        notes.append(why)
    return replace(record, verdict=verdict, partial=bool(record.unchecked), notes=notes)


def exit_code(record: Record, strict: bool = False) -> int:
    if record.verdict == "fail":
        return RlrunError.exit_code
    unsettled = record.lacks_baseline or any(case.unsettled for case in record.cases.values())
    return NoAnswerError.exit_code if record.verdict == "incomplete" or (strict and unsettled) else 0
