"""Settle what a release check is about before anything runs: which revision, which cases, and against what."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from rlrun.digest import json_digest
from rlrun.errors import UsageError, unknown
from rlrun.release.record.model import NO_BASELINE, Record, Revision
from rlrun.release.record.store import Store, check_tag, version_of
from rlrun.release.suite.cases import CaseSpec
from rlrun.release.suite.load import select
from rlrun.release.trials.workspace import Workspace
from rlrun.release.verdict.cost import WorstCase, worst_case
from rlrun.runs.folder import path_safe, runs_home
from rlrun.runs.provenance import code_version

log = logging.getLogger(__name__)

Older = Record | Revision | None  # a `Revision` is a git ref that has no record yet


def _revisions_in(record: Record) -> list[Revision]:
    """Those of its own tag that it has runs of. Checks with --only can leave several."""
    cases = record.cases.values()
    return list(dict.fromkeys(case.code for case in cases if case.ran and case.code.tag == record.tag))


def revision_of(older: Record | Revision) -> Revision:
    if isinstance(older, Revision):
        return older
    return next(iter(_revisions_in(older)), Revision(tag=older.tag, commit=older.commit, dirty=older.dirty))


@dataclass(frozen=True, kw_only=True)
class Plan:
    workspace: Workspace
    store: Store
    revision: Revision
    cases: Sequence[CaseSpec]
    unchecked: Sequence[str]  # the cases that --only leaves out
    baseline: Older
    reference: Older
    notes: Sequence[str]
    budget: int | None = None  # the most runs beyond the screening seeds

    @property
    def names(self) -> list[str]:
        return [case.name for case in self.cases]

    @property
    def scored(self) -> list[CaseSpec]:
        """The cases that are held against older releases. A probe case runs only in the release under test."""
        return [case for case in self.cases if not case.probe]

    @property
    def work(self) -> str:
        """Such as "10 runs and probes". How many runs those take shows only as they go."""
        runs = sum(case.seeds for case in self.cases)
        scoring = f"{runs:,} run{'s' * (runs != 1)}"
        if not any(case.probe for case in self.cases):
            return scoring
        return f"{scoring} and probes" if runs else "probes"

    @property
    def worst_case(self) -> WorstCase:
        return worst_case(self.scored, sum(older is not None for older in (self.baseline, self.reference)))

    def folder(self, fresh: bool = False) -> Path:
        """Where this check's runs are. The older releases' runs are here too, so that no other check reuses them."""
        tag, commit, snapshot = self.revision.tag, self.revision.commit, self.revision.snapshot
        name = f"{path_safe(tag)}-{json_digest([tag, commit, snapshot], 8)}"
        earlier = [path.name.removeprefix(f"{name}-") for path in (runs_home() / "checks").glob(f"{name}-*")]
        latest = max((int(number) for number in earlier if number.isdecimal()), default=0)
        return runs_home() / "checks" / f"{name}-{max(1, latest + fresh)}"


def make_plan(
    workspace: Workspace,
    tag: str,
    *,
    ref: str | None,
    baseline: str | None,
    only: Sequence[str] | None,
    seeds: int | None,
    budget: int | None = None,
) -> Plan:
    check_tag(tag)
    if baseline == tag:
        raise UsageError(f"{tag} cannot be its own baseline. Give the release under test another --tag.")
    chosen = select(workspace.suite, only, seeds)
    store = Store(workspace.root / "releases")
    store.find(tag)  # a record of a newer format is refused now, and not after the runs
    revision = workspace.freeze(tag, _ref_of(workspace, tag) if ref is None else ref)

    existing = [name for name in workspace.suite.cases if workspace.case_in(revision, name)]
    cases = [case for case in chosen if case.name in existing]
    if not cases:
        raise UsageError(f"No case to run: the `since` of every chosen case names a release after {tag}.")
    names = [case.name for case in cases]
    older: Older
    if baseline is None:
        older, notes = _default_baseline(workspace, store, tag, names)
    else:
        older, notes = _older(workspace, store, baseline, "baseline"), []
        if isinstance(older, Record) and older.verdict == "fail":
            notes.append(f"The baseline {older.tag} failed its own check.")
        if isinstance(older, Revision) and store.versions_below(older.tag) and version_of(older.tag):
            notes.append(
                f"The baseline was never judged itself. To judge it, run: rlrun release-check --tag {older.tag}"
            )
    if skipped := [case.name for case in chosen if case.name not in existing]:
        notes.append(f"Newer than {tag}, and so not run: {', '.join(skipped)}.")
    reference = _reference(workspace, store, tag, older)
    if scored := [case.name for case in cases if not case.probe]:
        older, reference = (_as_tagged(workspace, it, notes) for it in (older, reference))
    else:  # probes need no baseline, so none is missing
        notes = [note for note in notes if not note.startswith(NO_BASELINE)]
    if isinstance(older, Record):
        notes += _unsettled(older, scored)
    for other, problem in store.damaged.items():
        if other in (it.tag for it in (older, reference) if it):
            notes.append(f"{other} was run from git, and its own verdict is unknown. {problem}")
        elif other != tag:
            notes.append(f"{other} was passed over as a baseline. {problem}")
    return Plan(
        workspace=workspace,
        store=store,
        revision=revision,
        cases=cases,
        unchecked=[name for name in existing if name not in {case.name for case in chosen}],
        baseline=older,
        reference=reference,
        notes=notes,
        budget=budget,
    )


def _ref_of(workspace: Workspace, tag: str) -> str | None:
    """The git tag of that name if there is one, and else the working tree."""
    ref = f"refs/tags/{tag}"
    if workspace.taken:  # a detached check, for which this has been settled
        return ref if workspace.is_frozen(ref) else None
    if (commit := workspace.commit_of(ref)) is None:
        return None
    here = code_version(workspace.root)
    if commit != here.commit:
        log.warning("Checking the git tag %s (%s), which is not HEAD. For HEAD, pass --ref HEAD.", tag, commit[:7])
    elif here.dirty:
        log.warning("Checking the git tag %s, without the working tree's uncommitted changes.", tag)
    return ref


def _default_baseline(workspace: Workspace, store: Store, tag: str, names: Sequence[str]) -> tuple[Older, list[str]]:
    older, notes = store.default_baseline(tag, names)
    for other in takewhile(lambda it: older is None or it != older.tag, store.versions_below(tag)):
        if other in store.damaged and workspace.commit_of(f"refs/tags/{other}"):
            return workspace.freeze(other, f"refs/tags/{other}"), []
        if other in store.damaged and older is None:  # going on would pass the release as a first one
            raise UsageError(f"{store.damaged[other]} Or compare with any git ref: --baseline REF")
    return older, notes


def _as_tagged(workspace: Workspace, older: Older, notes: list[str]) -> Older:
    """The git tag in place of its record, if what was tagged in the end is other code than was checked."""
    if not isinstance(older, Record) or not older.commit:
        return older
    commit = workspace.commit_of(ref := f"refs/tags/{older.tag}")
    if commit is None or (commit == older.commit and not older.dirty):
        return older
    tagged = workspace.freeze(older.tag, ref)
    with contextlib.suppress(UsageError):  # the recorded code is gone
        if all(workspace.code_hash(revision) == workspace.code_hash(tagged) for revision in _revisions_in(older)):
            return older
    notes.append(
        f"The record of {older.tag} is of other code than that git tag, so the git tag ran instead. "
        f"That code was never judged itself. To judge and record it, run: rlrun release-check --tag {older.tag}"
    )
    return tagged


def _unsettled(baseline: Record, names: Sequence[str]) -> list[str]:
    """A drop that the baseline's own check left open is otherwise never seen again."""
    open_against: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in names:
        case = baseline.cases.get(name)
        if case and case.trials and case.baseline and case.verdict in ("inconclusive", "not_comparable"):
            open_against[case.code.tag, case.baseline.against].append(f"{name} ({case.verdict})")
    return [
        f"The baseline {tag} was itself unsettled against {before} in {', '.join(cases)}, so a drop between those two "
        f"does not show here. To judge against {before}, pass --baseline {before}."
        for (tag, before), cases in open_against.items()
    ]


def _older(workspace: Workspace, store: Store, name: str, role: str) -> Record | Revision:
    if record := store.find(name):
        return record
    if workspace.commit_of(name) is None:
        missing = f"{unknown(role, name, store.tags())} It has no record in {store.folder}, and is no git ref."
        raise UsageError(store.damaged.get(name, missing))
    return workspace.freeze_named(name)


def _reference(workspace: Workspace, store: Store, tag: str, baseline: Older) -> Older:
    name = workspace.suite.reference
    if name is None or name in (tag, baseline and baseline.tag):
        return None
    ours, theirs = version_of(tag), version_of(name)
    return None if ours and theirs and ours < theirs else _older(workspace, store, name, "reference")
