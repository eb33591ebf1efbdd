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
            suite = plan.workspace.suite.path
            command = ["rlrun", "bisect", "--good", f"{good.commit!s:.7}", "--bad", f"{record.commit!s:.7}"]
            command += ["--case", name, *["--suite", _suite_name(suite)] * (suite != DEFAULT_FILE)]
            return [f"To find the commit: {shlex.join([*command, *plan.workspace.release_overrides])}"]
    return []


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
    hint = "Unless nothing in it is random, pass it {seed}: any change to its random numbers will look real."
    return [f"Every seed gave the very same run in {', '.join(same)}. {hint}"] if same else []


def leaks(prepared_cases: Sequence[PreparedCase]) -> Sequence[str]:
    names = [prepared.case.name for prepared in prepared_cases if prepared.names_working_tree]
    hint = "Every release gets today's files from there. Write {snapshot} for the repository's root."
    return [f"A full path leads into the working tree in {', '.join(names)}. {hint}"] if names else []


def warnings(record: Record) -> Sequence[str]:
    """The first that each case's runs gave about their scores, which is otherwise only in a run's log."""
    firsts = {name: next((it.warning for it in case.trials if it.warning), None) for name, case in record.cases.items()}
    return [f"In {name}: {warning}" for name, warning in firsts.items() if warning]
