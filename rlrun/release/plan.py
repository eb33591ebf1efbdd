"""Settle what a release check is about before anything runs: which code, which cases, and against what."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.schema import release_name_problem
from rlrun.errors import UsageError, unknown
from rlrun.release.cases import Case, digest
from rlrun.release.record import Code, Record
from rlrun.release.site import Site
from rlrun.release.storage import Store, check_tag, version_of
from rlrun.release.suite import select
from rlrun.runs.folder import path_safe, runs_home
from rlrun.runs.provenance import code_version

log = logging.getLogger(__name__)

Older = Record | Code | None  # a `Code` is a git ref that has no record yet


@dataclass(frozen=True, kw_only=True)
class Plan:
    site: Site
    store: Store
    code: Code
    cases: Sequence[Case]
    unchecked: Sequence[str]  # the cases that --only leaves out
    baseline: Older
    reference: Older
    notes: Sequence[str]

    @property
    def runs(self) -> int:
        return sum(case.seeds for case in self.cases)

    def folder(self, fresh: bool = False) -> Path:
        """Where this check's runs are. The older releases' runs are here too, so that no other check reuses them."""
        name = f"{path_safe(self.code.tag)}-{digest([self.code.tag, self.code.commit, self.code.snapshot])[:8]}"
        earlier = [path.name.removeprefix(f"{name}-") for path in (runs_home() / "checks").glob(f"{name}-*")]
        latest = max((int(number) for number in earlier if number.isdecimal()), default=0)
        return runs_home() / "checks" / f"{name}-{max(1, latest + fresh)}"


def make_plan(
    site: Site, tag: str, *, ref: str | None, baseline: str | None, only: Sequence[str] | None, seeds: int | None
) -> Plan:
    check_tag(tag)
    if baseline == tag:
        raise UsageError(f"{tag} cannot be its own baseline. Give the release under test another --tag.")
    chosen = select(site.suite, only, seeds)
    store = Store(site.root / "releases")
    store.find(tag)  # a record that cannot be replaced is refused now, and not after the runs
    code = site.freeze(tag, _ref_of(site, tag) if ref is None else ref)

    existing = [name for name in site.suite.cases if site.case_in(code, name)]
    cases = [case for case in chosen if case.name in existing]
    if not cases:
        raise UsageError(f"No case to run: by their `since`, all that were chosen are newer than {tag}.")
    older: Older
    if baseline is None:
        older, notes = store.default_baseline(tag, [case.name for case in cases])
    else:
        older, notes = _older(site, store, baseline, "baseline"), []
    if skipped := [case.name for case in chosen if case.name not in existing]:
        notes.append(f"Newer than {tag}, and so not run: {', '.join(skipped)}.")
    if (
        isinstance(older, Record)
        and older.commit
        and site.commit_of(f"refs/tags/{older.tag}") not in (None, older.commit)
    ):
        notes.append(f"The record of {older.tag} is of commit {older.commit[:7]}, which is not where that git tag is.")
    return Plan(
        site=site,
        store=store,
        code=code,
        cases=cases,
        unchecked=[name for name in existing if name not in {case.name for case in chosen}],
        baseline=older,
        reference=_reference(site, store, tag, older),
        notes=notes,
    )


def _ref_of(site: Site, tag: str) -> str | None:
    """The git tag of that name if there is one, and else the working tree."""
    ref = f"refs/tags/{tag}"
    if site.taken:  # a detached check, for which this has been settled
        return ref if site.is_frozen(ref) else None
    if (commit := site.commit_of(ref)) is None:
        return None
    here = code_version(site.root)
    if commit != here.commit:
        log.warning("Checking the git tag %s (%s), which is not HEAD. For HEAD, pass --ref HEAD.", tag, commit[:7])
    elif here.dirty:
        log.warning("Checking the git tag %s, without the working tree's uncommitted changes.", tag)
    return ref


def _older(site: Site, store: Store, name: str, role: str) -> Record | Code:
    if record := store.find(name):
        return record
    if (commit := site.commit_of(name)) is None:
        raise UsageError(f"{unknown(role, name, store.tags())} It has no record in {store.folder}, and is no git ref.")
    return site.freeze(commit[:12] if release_name_problem(name) else name, name)


def _reference(site: Site, store: Store, tag: str, baseline: Older) -> Older:
    name = site.suite.reference
    if name is None or name in (tag, baseline and baseline.tag):
        return None
    ours, theirs = version_of(tag), version_of(name)
    return None if ours and theirs and ours < theirs else _older(site, store, name, "reference")
