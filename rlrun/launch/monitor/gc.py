"""Find and remove the snapshots, checkpoints and batch folders that nothing needs."""

import contextlib
import logging
import re
import resource
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rlrun.errors import UsageError
from rlrun.git import project_root
from rlrun.launch.jobs.batch import BATCH_FILE, batches_home, is_held, read_batch
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JOB_FILE, JobStatus
from rlrun.launch.monitor.listing import find_runs, list_runs
from rlrun.launch.snapshot.store import ID_PATTERN, MANIFEST, known_repositories, snapshots_home
from rlrun.runs.folder import RunFolder, runs_home
from rlrun.runs.locks import try_lock

logger = logging.getLogger(__name__)

_POLICY = "policy.safetensors"  # all that `eval` needs
_SETTLED_SECONDS = 86_400  # after which a half-written folder has no writer


@dataclass(frozen=True)
class Garbage:
    kind: Literal["snapshot", "checkpoint", "batch", "environment"]
    path: Path
    size: int  # bytes


def collect_garbage(*, kept_checkpoints: bool, dry_run: bool) -> list[Garbage]:
    """Remove it, unless `dry_run`. `kept_checkpoints` includes those that finished runs were asked to keep."""
    if not runs_home().is_dir():
        return []
    with contextlib.suppress(ValueError, OSError):  # one open file for each snapshot
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as locks:
        # Locked before looking at jobs: a process that is about to submit holds its snapshot, and then this skips it.
        idle = [path for path in _children(snapshots_home()) if _lock_if_idle(path / MANIFEST, locks)]
        found = _find_garbage(idle, kept_checkpoints)
        for garbage in [] if dry_run else found:
            _remove(garbage.path)
    return found


def _find_garbage(idle_snapshots: Sequence[Path], kept_checkpoints: bool) -> list[Garbage]:
    batches = {batch: read_batch(batch) for batch in _children(batches_home())}
    held = set(filter(is_held, batches))
    elsewhere = {Path(folder) for about in batches.values() for folder in about.get("jobs", [])}
    folders = sorted({*find_runs(runs_home()), *filter(Path.is_dir, elsewhere)})
    found: list[Garbage] = []
    mentions, needed_batches = _records(), set(held)
    statuses = [listed.status for listed in list_runs(folders)]
    unreadable = _unreadable(statuses, batches)
    for status in statuses:
        spare = _resume_state(RunFolder(status.folder)) if status.state == "finished" else []
        kept = bool(spare) and not kept_checkpoints and _asked_to_keep(RunFolder(status.folder))
        if not kept:
            found += [Garbage("checkpoint", path, _size(path)) for path in spare]
        if (kept or status.state != "finished") and (status.folder / JOB_FILE).exists():
            # Beside its job file, a detached check lists the snapshots of the older releases.
            mentions += [file.read_text(errors="replace") for file in status.folder.glob("*.json")]
            needed_batches.add(Path(status.batch))
    for batch, about in batches.items():
        if batch in needed_batches:
            mentions.append(str(about.get("runner")))
        elif (batch / BATCH_FILE).exists() or _is_settled(batch):
            found.append(Garbage("batch", batch, _size(batch)))
    needed = set(ID_PATTERN.findall("\n".join(mentions)))
    unneeded = [path for path in idle_snapshots if path.name not in needed]
    unneeded += filter(_is_settled, snapshots_home().glob(".*.partial"))
    found += [Garbage("snapshot", path, _size(path)) for path in unneeded]
    if len(idle_snapshots) == len(_children(snapshots_home())):  # else a command at work may be about to use one
        found += _unused_environments("\n".join(mentions), needed)
    if unreadable:
        logger.warning(
            "%s is damaged, and its jobs may still need any snapshot. Run `rlrun gc` again a day after they end.",
            unreadable[0],
        )
        found = [garbage for garbage in found if garbage.kind == "checkpoint"]
    return found


def _unreadable(statuses: Sequence[JobStatus], batches: Mapping[Path, Mapping[str, Any]]) -> list[Path]:
    """The folders of jobs and batches that may be live, and whose files no longer say what they need."""
    live = [status for status in statuses if status.live and status.batch]
    jobs = [status.folder for status in live if status.damaged or not Job.find(status.folder)]
    in_use = {Path(status.batch) for status in live}
    damaged = [batch for batch, about in batches.items() if not about and (batch / BATCH_FILE).exists()]
    # A batch's folders are its arrays on Slurm, whose jobs may lie anywhere.
    return jobs + [it for it in damaged if it in in_use or is_held(it) or not all(map(_is_settled, _children(it)))]


def _unused_environments(mentions: str, needed: set[str]) -> list[Garbage]:
    """Those that a suite's `setup` built from a snapshot that is no longer needed. They are rebuilt on demand."""
    return [
        Garbage("environment", folder, _size(folder))
        for folder in _children(runs_home() / ".environments")
        if folder.name not in mentions and (folder / JOB_FILE).exists()
        if needed.isdisjoint(_built_from(folder))
    ]


def _built_from(environment: Path) -> list[str]:
    """The snapshots that its job names, apart from the frozen rlrun that built it, which all environments share."""
    return ID_PATTERN.findall(re.sub(r"\w+/runner\b", "", (environment / JOB_FILE).read_text(errors="replace")))


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def _lock_if_idle(manifest: Path, locks: contextlib.ExitStack) -> bool:
    """False if its snapshot is in use or is someone else's."""
    try:
        return try_lock(locks.enter_context(manifest.open("r+b", buffering=0)))
    except OSError:
        return not manifest.exists()


def _records() -> list[str]:
    """The text of each release record, here and in any other repository that has launched jobs from this home."""
    roots = {project_root(), *known_repositories()}
    return [file.read_text(errors="replace") for root in roots for file in (root / "releases").glob("*.json")]


def _resume_state(run: RunFolder) -> list[Path]:
    if not run.manifest_file.exists() or run.in_use():
        return []
    return sorted(path for path in run.checkpoints.glob("*") if path.name != _POLICY)


def _asked_to_keep(run: RunFolder) -> bool:
    try:
        return run.manifest().config.get("checkpoint", {}).get("keep") == "all"
    except (UsageError, AttributeError):  # it cannot be told, so nothing is thrown away
        return True


def _is_settled(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _SETTLED_SECONDS


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Moved first, so that nobody finds half of it under its name.
        shutil.rmtree(path.rename(path.with_name(f".{secrets.token_hex(6)}.partial")))
    else:
        path.unlink()
