"""Where a check takes place: its repository, its launcher and logger, and the snapshots of the releases in it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from rlrun.config.checking import name_problem
from rlrun.config.compose import load_config
from rlrun.config.launcher import LauncherSettings
from rlrun.config.logger import LoggerSettings
from rlrun.config.overrides import Assignment
from rlrun.config.schema import MAX_RELEASE_LENGTH
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.git import find_commit, merge_base, project_root, resolve_commit
from rlrun.launch.snapshot import freeze as snapshots
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.release.record.model import Revision
from rlrun.release.record.store import version_of
from rlrun.release.suite.cases import CaseSpec, Suite
from rlrun.release.suite.schema import RESERVED_KEYS
from rlrun.runs.provenance import CodeVersion

log = logging.getLogger(__name__)

# These say how to run today, whichever release it is. Any other override is part of the release that it was given for.
_TODAYS_GROUPS = ("logger", "device", "threads", "video", "checkpoint")


@dataclass(frozen=True, kw_only=True)
class Workspace:
    suite: Suite
    root: Path
    config_dirs: Sequence[Path]
    launcher: LauncherSettings
    logger: LoggerSettings
    todays_overrides: tuple[str, ...]
    release_overrides: tuple[str, ...]
    # Every snapshot taken so far, by what it was asked for. A detached check is handed these, so no edit reaches it.
    taken: dict[str, Snapshot] = field(default_factory=dict)

    def freeze(self, tag: str, ref: str | None) -> Revision:
        """The code at a git ref, or of the working tree, under the name `tag`."""
        asked = "working tree" if ref is None else f"ref {ref}"
        if asked not in self.taken:
            self.taken[asked] = self._take(ref=ref)
        snapshot = self.taken[asked]
        revision = Revision(tag=tag, commit=snapshot.version.commit, dirty=snapshot.version.dirty, snapshot=snapshot.id)
        self.taken[repr(revision)] = snapshot
        return revision

    def freeze_named(self, ref: str) -> Revision:
        """The code at a git ref, under that name if a release can have it, and else under its commit's."""
        is_fit = name_problem(ref, MAX_RELEASE_LENGTH) is None
        return self.freeze(ref if is_fit else resolve_commit(self.root, ref)[:12], ref)

    def is_frozen(self, ref: str) -> bool:
        return f"ref {ref}" in self.taken

    def snapshot_of(self, revision: Revision) -> Snapshot:
        """A release's own snapshot or, when that is gone, one rebuilt from its commit. Today's overlay lies on it."""
        if repr(revision) not in self.taken:
            version = CodeVersion(revision.commit, revision.dirty, revision.tag)
            if stored := revision.snapshot and snapshots.find_snapshot(revision.snapshot, version):
                self.taken[repr(revision)] = self._take(base=stored) if self.suite.overlay else stored
            elif revision.commit and not revision.dirty:
                self.taken[repr(revision)] = self._take(ref=revision.commit)
            else:
                raise UsageError(
                    f"The snapshot of {revision.tag} is gone, and no commit holds the code that it was checked with. "
                    f"Check it again from a commit: rlrun release-check --tag {revision.tag} --ref COMMIT"
                )
        return self.taken[repr(revision)]

    def code_hash(self, revision: Revision) -> str:
        """Of a release's files, without those that are commonly written between a check and its tag."""
        files, others = self.snapshot_of(revision).files, (".md", ".rst", ".gitignore", self.suite.path.name)
        return json_digest(
            {path: files[path] for path in files if not (path.endswith(others) or path.startswith(".github/"))}
        )

    def _take(self, ref: str | None = None, base: Snapshot | None = None) -> Snapshot:
        return snapshots.take_snapshot(
            self.root,
            ref=ref,
            base=base,
            config_dirs=self.config_dirs,
            exclude=self.suite.exclude,
            overlay=self.suite.overlay,
            limit_mb=self.launcher.snapshot_mb,
        )

    def commit_of(self, ref: str) -> str | None:
        return find_commit(self.root, ref)

    def case_in(self, revision: Revision, name: str) -> CaseSpec | None:
        """A case of today's suite as a release runs it; None if that release is older than the case."""
        case = self.suite.cases[name]
        return case.in_release(lambda bound: self._is_older(revision, bound, case.place))

    def _is_older(self, revision: Revision, bound: str, place: str) -> bool:
        """By version where both have one, and else by git's history."""
        ours, theirs = _version(revision.tag), _version(bound)
        if ours and theirs:
            return (ours if theirs.is_prerelease else max(ours, Version(ours.base_version))) < theirs  # rc1 counts
        commit = self.commit_of(bound)
        if commit is None and theirs is None:
            raise UsageError(f"{place}: {bound!r}, under since or before, is neither a version nor a git ref.")
        return bool(commit and revision.commit and merge_base(self.root, commit, revision.commit) != commit)


def _version(name: str) -> Version | None:
    return None if re.fullmatch(r"[0-9a-f]{7,40}", name) else version_of(name)  # a commit may be all digits


def open_workspace(suite: Suite, overrides: Sequence[str], config_dirs: Sequence[Path]) -> Workspace:
    """The workspace of the current folder, with the command line's overrides sorted by whom they are for."""
    groups = [Assignment.parse(override).key.partition(".")[0] for override in overrides]

    def among(*wanted: str) -> tuple[str, ...]:
        return tuple(override for override, group in zip(overrides, groups, strict=True) if group in wanted)

    for override in among(*RESERVED_KEYS):
        raise UsageError(
            f"{override}: a check sets this key for each run. Use --seeds for the number of seeds, --tag for the "
            "release's name, or $RLRUN_HOME for the folder of the runs."
        )
    for_release = among(*set(groups) - {"launcher", *_TODAYS_GROUPS})
    trains = any(case.train is not None for case in suite.cases.values())
    # The code under test judges a train case's overrides, since it may know keys that this rlrun does not.
    config = load_config(among("launcher", "logger") if trains else overrides, config_dirs)
    if for_release and not trains:
        log.warning("Overrides reach only train cases, and this suite has none: %s", " ".join(for_release))
    return Workspace(
        suite=suite,
        root=project_root(),
        config_dirs=config_dirs,
        launcher=config.launcher,
        logger=config.logger,
        todays_overrides=among(*_TODAYS_GROUPS),
        release_overrides=for_release,
    )
