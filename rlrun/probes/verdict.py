"""From readings to verdicts: which seeds to run next, and what they show in the end. It is all pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rlrun.probes.catalog import PROBES
from rlrun.probes.options import MAX_STEPS, Actions, ProbeOptions
from rlrun.probes.probe import Reading
from rlrun.probes.result import ProbeResult

_CONFIRMING = 2  # fresh seeds; as many again if they disagree


class Series(NamedTuple):
    """One probe with one kind of actions."""

    name: str
    actions: Actions


@dataclass(frozen=True)
class Attempt:
    """One seed of a series."""

    reading: Reading
    trouble: Literal["script", "lost"] | None = None  # as in `ProbeResult`; the reading's text is then the cause
    refused: bool = False  # the script ended before its first step, as it does for actions that it cannot take
    ended_early: bool = False  # the script ended by itself, with no clear answer and well short of the budget
    runs: int = 0
    steps: int = 0
    seconds: float = 0.0


Evidence = Mapping[Series, Sequence[Attempt]]


def next_seeds(options: ProbeOptions, evidence: Evidence) -> dict[Series, range]:
    """The indices of the seeds to run now; none once there is a verdict. `learns` comes first, and gates the rest."""

    def missing(series: Sequence[Series]) -> dict[Series, range]:
        wanted = {it: range(len(evidence.get(it, ())), _seeds(options, evidence.get(it, ()))) for it in series}
        return {it: seeds for it, seeds in wanted.items() if seeds}

    if first := missing([Series("learns", actions) for actions in _kinds(options)]):
        return first
    plans = [_plan(options, evidence, name) for name in options.names if name != "learns"]
    return missing([it for it in plans if isinstance(it, Series)])


def verdicts(options: ProbeOptions, evidence: Evidence) -> dict[str, ProbeResult]:
    """For each probe that was asked for, once `next_seeds` asks for no more."""
    plans = {name: _plan(options, evidence, name) for name in options.names if name != "learns"}
    results = {name: _result(options, it, evidence[it]) if isinstance(it, Series) else it for name, it in plans.items()}
    return ({"learns": _overall_learning(options, evidence)} if "learns" in options.names else {}) | results


def _kinds(options: ProbeOptions) -> list[Actions]:
    """To try, the preferred one first."""
    if options.actions:
        return [options.actions]
    return ["discrete", "continuous"] if options.target_entropy is None else ["continuous", "discrete"]


def _learning(options: ProbeOptions, evidence: Evidence) -> dict[Actions, ProbeResult]:
    series = [Series("learns", actions) for actions in _kinds(options)]
    return {it.actions: _result(options, it, evidence[it]) for it in series}


def _refuses(evidence: Evidence, actions: Actions) -> bool:
    return evidence[Series("learns", actions)][0].refused


def _overall_learning(options: ProbeOptions, evidence: Evidence) -> ProbeResult:
    """A script that refuses one kind of actions, and runs with the other, is taken to be made for that one."""

    def gravest_first(it: tuple[Actions, ProbeResult]) -> tuple[bool, ...]:
        return it[1].verdict != "fail", it[1].trouble != "script", it[1].verdict != "pass"

    results = _learning(options, evidence)
    taken = {actions: it for actions, it in results.items() if not _refuses(evidence, actions)}
    actions, result = min((taken or results).items(), key=gravest_first)
    if len(results) > 1 and any(it.trouble != "script" for it in results.values()):
        sound = [kind for kind, it in taken.items() if result.trouble == "script" and not it.trouble]
        advice = f"\nIf the script is made only for {sound[0]} actions, add --actions {sound[0]}." if sound else ""
        result = replace(result, reason=f"With {actions} actions: {result.reason}{advice}")
    elif len({it.reason.partition(" See: ")[0] for it in results.values()}) > 1:
        result = replace(result, reason="\n".join(f"With {kind} actions: {it.reason}" for kind, it in results.items()))
    return _with_costs(result, list(results.values()))


def _plan(options: ProbeOptions, evidence: Evidence, name: str) -> Series | ProbeResult:
    """The series that answers a probe, or its result if none can."""
    learning, overall = _learning(options, evidence), _overall_learning(options, evidence)
    needs = PROBES[name].needs
    actions = needs or next((kind for kind, it in learning.items() if it.verdict == "pass"), _kinds(options)[0])
    if why := PROBES[name](options, actions).skipped():
        return ProbeResult(verdict="skipped", reason=why)
    if actions not in learning:
        return ProbeResult(verdict="skipped", reason=f"This probe needs {actions} actions.")
    gate = learning[actions]
    # A target entropy is a claim that it takes continuous actions.
    if needs and _refuses(evidence, needs) and overall.trouble != "script" and options.target_entropy is None:
        cause = evidence[Series("learns", actions)][-1].reading.text
        reason = f"This probe needs {actions} actions, which the learner refuses. {cause}"
        return ProbeResult(verdict="skipped", reason=reason)
    if gate.verdict == "pass" and overall.verdict == "pass":
        return Series(name, actions)
    gate = gate if overall.verdict == "pass" else overall
    detail = "" if "learns" in options.names and gate is overall else f" {gate.reason}"
    reason = f"This probe was not run, since `learns` did not pass{f' with {needs} actions' if needs else ''}.{detail}"
    return ProbeResult(verdict="inconclusive", reason=reason, trouble=gate.trouble)


def _first_seeds(options: ProbeOptions, attempts: Sequence[Attempt]) -> int:
    """A lone seed that stayed undecided may have stopped exploring, so it gets a second."""
    return 2 if options.seeds == 1 and attempts and attempts[0].reading.outcome == "mixed" else options.seeds


def _confirming(options: ProbeOptions, attempts: Sequence[Attempt]) -> list[bool] | None:
    """Whether each fresh seed found what one of the first seeds did. None if those found nothing."""
    first = _first_seeds(options, attempts)
    found = {finding for it in attempts[:first] for finding in it.reading.findings}
    return [not found.isdisjoint(it.reading.findings) for it in attempts[first:]] if found else None


def _seeds(options: ProbeOptions, attempts: Sequence[Attempt]) -> int:
    """How many the series needs in all, as far as these attempts show."""
    if any(it.trouble for it in attempts):
        return len(attempts)
    first, fresh = _first_seeds(options, attempts), _confirming(options, attempts)
    return first if fresh is None else first + _CONFIRMING * max(1, len(set(fresh[:_CONFIRMING])))


def _result(options: ProbeOptions, series: Series, attempts: Sequence[Attempt]) -> ProbeResult:
    return _with_costs(_conclusion(options, series, attempts), attempts)


def _conclusion(options: ProbeOptions, series: Series, attempts: Sequence[Attempt]) -> ProbeResult:
    if troubled := next((it for it in attempts if it.trouble), None):
        return ProbeResult(verdict="inconclusive", reason=troubled.reading.text, trouble=troubled.trouble)
    right, wrong = ([it.reading for it in attempts if it.reading.outcome == kind] for kind in ("right", "wrong"))
    fresh = _confirming(options, attempts) or []
    if sum(fresh) > len(fresh) / 2:
        reason = f"{wrong[0].text} Confirmed on {sum(fresh)} of {len(fresh)} fresh seeds."
        return ProbeResult(verdict="fail", reason=reason, estimate=wrong[0].estimate)
    outvoted = not any(fresh) and not any(it.is_proof for it in wrong) and len(right) > len(wrong)
    if outvoted and 2 * len(right) >= len(attempts):
        others = f" That held on {len(right)} of {len(attempts)} seeds." if len(attempts) > 1 else ""
        return ProbeResult(verdict="pass", reason=right[0].text + others, estimate=right[0].estimate)
    if wrong:
        reason = (
            f"The seeds disagree: {len(wrong)} wrong and {len(right)} right, of {len(attempts)}. On a wrong seed: "
            f"{wrong[0].text} Try --seeds {len(attempts) + 2}, or a lower learning rate."
        )
        return ProbeResult(verdict="inconclusive", reason=reason)
    unsure = next(it for it in attempts if it.reading.outcome != "right")
    budget = options.budget(series.actions)
    more = f"--steps {min(4 * budget, MAX_STEPS)}" if budget < MAX_STEPS else "other settings"
    advice = f"Try {more}."
    if unsure.ended_early:
        advice = (
            f"The script ended after {unsure.steps // unsure.runs:,} of {budget:,} steps. "
            f"Pass {{steps}} as the script's number of steps. If the command does so already, try {more}."
        )
    reason = f"{unsure.reading.text} {unsure.reading.advice or advice}"
    return ProbeResult(verdict="inconclusive", reason=reason, estimate=unsure.reading.estimate)


def _with_costs(result: ProbeResult, parts: Sequence[Attempt | ProbeResult]) -> ProbeResult:
    seconds = round(sum(it.seconds for it in parts), 1)
    return replace(result, runs=sum(it.runs for it in parts), steps=sum(it.steps for it in parts), seconds=seconds)
