"""Sentences that go with a verdict: what may have bent it, and what to type next."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlrun.release.check.plan import Plan
from rlrun.release.record.model import Record
from rlrun.release.suite.load import DEFAULT_FILE
from rlrun.release.trials import conditions
from rlrun.release.trials.prepare import PreparedCase
from rlrun.release.verdict.probes import newly_failing

_MOST_NAMES = 5


def overridden(plan: Plan, new: Record, olders: Sequence[Record | None]) -> Iterator[str]:
    for record in filter(None, (new, *olders)):
        cases = [record.cases[case.name] for case in plan.cases if case.name in record.cases]
        given = (override for case in cases for override in conditions.recorded_overrides(case.conditions))
        if own := " ".join(dict.fromkeys(override for override in given if not conditions.is_shared(override))):
            yield f"{record.tag} ran with {own}, and so not as it shipped."


def no_longer_scored(new: Record, baseline: Record | None) -> Sequence[str]:
    olds = baseline.cases if baseline else {}
    names = [name for name, old in olds.items() if old.trials and name in new.cases and new.cases[name].probes]
    return [
        f"{name} had scores in {olds[name].code.tag}. It is a probe case now, so they are not compared."
        for name in names
    ]


def bisection(plan: Plan, record: Record, baseline: Record | None) -> Sequence[str]:
    """The command for the first case that got worse, if several commits may be behind that."""
    if baseline is None or record.dirty or record.commit_count < 2:
        return []
    for name, case in record.cases.items():
        if not (case.fails and (old := case.baseline)) or (good := baseline.cases[name].code).dirty:
            continue
        crashes_anew = None in case.scores and None not in old.old_scores
        if case.regressed_since("baseline") or old.timing.verdict == "slower" or crashes_anew or newly_failing(case):
            ends = ["--good", f"{good.commit!s:.7}", "--bad", f"{record.commit!s:.7}"]
            return [f"To find the commit: {_command(plan, 'bisect', *ends, '--case', name)}"]
    return []


def next_steps(plan: Plan, record: Record) -> Sequence[str]:
    """What to type after a check that failed or left something open. The record does not store these."""
    failing = [name for name, case in record.cases.items() if case.fails]
    worse = [name for name in failing if record.cases[name].regressed_since("baseline")]
    if (pooled := record.pooled) and pooled.verdict == "regressed" and not pooled.outside:
        worse = worse or pooled.cases
    if worse and (old := plan.baseline) and old.commit and not old.dirty:
        diff = _command(plan, "diff", old.commit[:7], "--case", ",".join(worse))
        return [f"To see whether a fix in the working tree computes what {old.tag} did: {diff}"]
    if record.verdict == "fail":
        # Under the release's own name, a git tag would be checked in place of the working tree.
        options = ["--tag", "my-fix", "--no-record", *(["--baseline", record.baseline] if record.baseline else [])]
        check = _command(plan, "release-check", *options, *(["--only", ",".join(failing)] if failing else []))
        return [f"To check a fix in the working tree: {check}"]
    if unsettled := [name for name, case in record.cases.items() if case.unsettled]:
        names = ", ".join(unsettled[:_MOST_NAMES]) + " and the others" * (len(unsettled) > _MOST_NAMES)
        return [f"To settle {names}, follow the advice above and repeat the command."]
    return []


def _command(plan: Plan, *arguments: str) -> str:
    """With the check's suite and overrides."""
    suite = plan.workspace.suite.path
    named = ["--suite", _suite_name(suite)] * (suite != DEFAULT_FILE)
    return shlex.join(["rlrun", *arguments, *named, *plan.workspace.release_overrides])


def _suite_name(path: Path) -> str:
    return path.stem if path.parent.name == "suite" else os.path.relpath(path)


def repeats(record: Record) -> Sequence[str]:
    """A script that ignores its seed gives one run several times, whose lack of spread would pass for certainty."""
    same = [
        name
        for name, case in record.cases.items()
        if len(case.trials) > 1 and all(trial.fingerprint for trial in case.trials)
        if len({trial.fingerprint for trial in case.trials}) == 1
    ]
    hint = "Pass {seed} in the command, unless nothing in it is random. Otherwise noise will look like a real change."
    return [f"Every seed gave the very same run in {', '.join(same)}. {hint}"] if same else []


def leaks(prepared_cases: Sequence[PreparedCase]) -> Sequence[str]:
    names = [prepared.case.name for prepared in prepared_cases if prepared.names_working_tree]
    hint = "Every release gets today's files from there. Write {snapshot} for the repository's root."
    return [f"A full path leads into the working tree in {', '.join(names)}. {hint}"] if names else []


def warnings(record: Record) -> Sequence[str]:
    """The first that each case's runs gave about their scores, which is otherwise only in a run's log."""
    firsts = {name: next((it.warning for it in case.trials if it.warning), None) for name, case in record.cases.items()}
    return [f"In {name}: {warning}" for name, warning in firsts.items() if warning]
