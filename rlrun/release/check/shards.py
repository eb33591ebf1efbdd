"""Split a check's screening runs over several CI jobs, and join them for the one judgement that sees every case."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlrun.errors import NoAnswerError, RlrunError, UsageError
from rlrun.probes.result import ProbeResult
from rlrun.release.check.plan import Plan
from rlrun.release.check.run import prepare_release, record_of
from rlrun.release.record.json_format import read_record, write_record
from rlrun.release.record.model import NOT_STARTED, CaseResult, Record, Trial
from rlrun.release.trials.conditions import as_asked
from rlrun.release.trials.prepare import Preparer
from rlrun.release.verdict.blame import missing_module
from rlrun.runs.files import DamagedError
from rlrun.runs.folder import runs_home

log = logging.getLogger(__name__)

_SUFFIX = ".shard.json"


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard {text}: write I/N, with I from 1 to N, such as 2/4.")
    return int(found[1]), int(found[2])


def shard_of(plan: Plan, number: int, count: int) -> Plan:
    """Cases are dealt out in the suite's order. Older releases are left to the merge."""
    cases = plan.cases[number - 1 :: count]
    others = [case.name for case in plan.cases if case not in cases]
    return replace(plan, cases=cases, unchecked=[*plan.unchecked, *others], baseline=None, reference=None)


def write_shard(record: Record, number: int, count: int) -> Path:
    path = runs_home() / "shards" / f"{record.tag}-{number}-of-{count}{_SUFFIX}"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_record(path, record)
    for name, trial in _unscored(record):
        log.warning("%s, run %d: %s", name, trial.index, trial.error)
    for name, result in _troubled(record).items():
        log.warning("%s: %s", name, result.reason)
    return path


def shard_exit_code(record: Record) -> int:
    """A shard judges nothing, so only a run without a score, or a probe that could not run, is held against it."""
    unscored, troubles = _unscored(record), [result.trouble for result in _troubled(record).values()]
    if "script" in troubles or any(it.status == "failed" and not missing_module(it.error) for _, it in unscored):
        return RlrunError.exit_code
    return NoAnswerError.exit_code if unscored or troubles else 0


def _troubled(record: Record) -> dict[str, ProbeResult]:
    """Each case's first probe whose script crashed, or whose job was lost."""
    cases = record.cases.items()
    return {name: result for name, case in cases for result in reversed(case.probes.values()) if result.trouble}


def _unscored(record: Record) -> list[tuple[str, Trial]]:
    trials = ((name, trial) for name, case in record.cases.items() for trial in case.trials)
    return [(name, trial) for name, trial in trials if trial.score is None and trial.error != NOT_STARTED]


def merge_shards(plan: Plan, preparer: Preparer, places: Sequence[Path]) -> Record:
    """The screened record that the shards add up to. Each case must have run once, as this check would run it."""
    for place in places:
        if not place.exists():
            raise UsageError(f"--merge {place}: there is no such file or folder.")
    files = {file for place in places for file in (place.rglob(f"*{_SUFFIX}") if place.is_dir() else [place])}
    found: dict[str, tuple[Path, CaseResult]] = {}
    for file in sorted(files):
        try:
            record = read_record(file)
        except DamagedError as error:  # if its cases are needed, they are found missing below
            log.warning("%s It is left out.", error)
            continue
        for name, case in record.cases.items() if record.tag == plan.revision.tag else ():
            if name in found:
                raise UsageError(
                    f"The case {name!r} is in both {found[name][0]} and {file}. "
                    f"Name the files of one set of shards: --merge FILE --merge FILE ..."
                )
            found[name] = file, case
    if missing := [case.name for case in plan.cases if case.name not in found]:
        raise UsageError(f"No shard of {plan.revision.tag} has {', '.join(missing)}. Run its --shard again.")
    cases = {}
    for wanted, prepared in zip(plan.cases, prepare_release(plan, preparer), strict=True):
        file, case = found[wanted.name]
        ours, theirs = plan.revision, case.code
        if (theirs.commit, theirs.dirty) != (ours.commit, ours.dirty) or (
            (ours.dirty or not ours.commit) and theirs.snapshot != ours.snapshot
        ):
            raise UsageError(f"{file} ran other code than is here. Run the shards and the merge on one commit.")
        more = {
            name: it.unjudged
            for name, it in prepared.case.more_scores.items()
            if name in case.more_scores or not it.built_in
        }
        asked = [as_asked(prepared.conditions), wanted.seeds, more]
        if [as_asked(case.conditions), len(case.trials), case.more_scores] != asked:
            raise UsageError(f"{file} ran {wanted.name!r} differently. Give the shards and the merge the same options.")
        cases[wanted.name] = replace(case, code=ours, criteria=prepared.criteria)
    return record_of(plan, plan.revision, cases)
