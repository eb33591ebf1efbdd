"""Begin a search, or find the one that a command goes on with. A search that is refused leaves no folder."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.compose import choices, load_config
from rlrun.config.schema import RunConfig
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.git import repository_root
from rlrun.launch.snapshot.freeze import Snapshot, find_snapshot, take_snapshot
from rlrun.runs.continuity import setting_changes
from rlrun.runs.folder import path_safe, runs_home
from rlrun.runs.provenance import CodeVersion
from rlrun.runs.redaction import redact
from rlrun.tuning.checks import valid_points
from rlrun.tuning.jobs import JobMaker, checked_maker, config_problem
from rlrun.tuning.pruning import PATIENCE
from rlrun.tuning.space import Point, Space, read_space
from rlrun.tuning.study import Study, StudyFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    space: Space
    study: Study
    folder: StudyFolder
    maker: JobMaker
    can_prune: bool  # whether runs are evaluated often enough for that


@contextmanager
def open_search(arguments: Sequence[str], config_dirs: Sequence[Path], seeds: int) -> Iterator[Search]:
    """The search, with its folder locked until the block ends."""
    space = read_space(arguments, lambda group: choices(group, config_dirs))
    points = valid_points(space, lambda points: [config_problem(space, point, config_dirs) for point in points])
    configs = [load_config(space.overrides(point), config_dirs) for point in points]
    first = configs[0]
    given = Path(first.run_dir).expanduser().absolute() if first.run_dir else None
    snapshot = _snapshot(first, config_dirs, given)
    version = dataclasses.asdict(snapshot.version)
    asked = Study(search=space.description(), seed=first.seed, seeds=seeds, snapshot=snapshot.id, version=version)
    folder = StudyFolder(given or _default_path(first, asked))
    folder.require_idle()
    if stored := folder.load():
        _refuse_changes(stored.changes_in(asked), folder)
        snapshot = _own_snapshot(stored, snapshot, folder)
        _refuse_changes(_config_changes(space, points, configs, snapshot), folder)
        if snapshot.id != asked.snapshot:
            log.warning(
                "The code has changed since this search began. It goes on in its snapshot of the earlier code, "
                "so that its trials stay comparable. To search with today's code, choose another run_dir."
            )
    else:
        folder.require_unused()
    maker = checked_maker(space, snapshot)
    with folder.locked():
        if folder.load() != stored:  # another command came and went while the configs were checked
            raise folder.busy()
        folder.save(study := stored or asked)
        can_prune = any(config.eval.every and PATIENCE * config.eval.every < config.budget for config in configs)
        yield Search(space, study, folder, maker, can_prune)


def _snapshot(config: RunConfig, config_dirs: Sequence[Path], run_dir: Path | None) -> Snapshot:
    """The search's own folder is left out, where its best config would count as a change of the code."""
    here = Path.cwd().resolve()
    exclude = [os.path.relpath(run_dir.resolve(), repository_root(here) or here)] if run_dir else []
    return take_snapshot(here, config_dirs=config_dirs, exclude=exclude, limit_mb=config.launcher.snapshot_mb)


def _default_path(config: RunConfig, study: Study) -> Path:
    """Named by the search and the code, so that the same command finds it again."""
    identity = json_digest([sorted(study.search.items()), study.seed, study.seeds, study.snapshot], 8)
    return runs_home() / "tuning" / f"{path_safe(config.case_name)}-{identity}"


def _own_snapshot(study: Study, today: Snapshot, folder: StudyFolder) -> Snapshot:
    found = today if study.snapshot == today.id else find_snapshot(study.snapshot, CodeVersion(**study.version))
    if found is None:
        raise UsageError(
            f"The search in {folder.path} began with other code, and the snapshot of that code is not under "
            f"{runs_home()}. Go back to the code or the folder that it began with, or choose another run_dir."
        )
    return found


def _config_changes(space: Space, points: Sequence[Point], configs: Sequence[RunConfig], old: Snapshot) -> list[str]:
    """What edits to the files of a --config-dir have changed."""
    for point, config in zip(points, configs, strict=True):
        if problem := config_problem(space, point, old.config_dirs):
            return [f"under the config folders that it began with: {problem}"]
        before = load_config(space.overrides(point), old.config_dirs)
        changes = setting_changes(redact(before.to_dict()), redact(config.to_dict()))
        if changes or before.budget != config.budget:  # a run may go on with a larger one, and a search may not
            return changes or [f"train.{config.unit}s: {before.budget} -> {config.budget}"]
    return []


def _refuse_changes(changes: Sequence[str], folder: StudyFolder) -> None:
    if changes:
        lines = "".join(f"  {change}\n" for change in changes)
        raise UsageError(
            f"{folder.path} holds another search, whose trials cannot be compared with this one's:\n{lines}"
            "Choose another run_dir, or repeat that search's command. Its --trials and its launcher may change."
        )
