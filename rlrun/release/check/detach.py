"""Hand a check to the cluster: one small job repeats the command there, on the code as it was when it was typed."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import driver_job
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.launcher import submit_jobs
from rlrun.launch.monitor.status import job_statuses
from rlrun.launch.snapshot.freeze import find_snapshot
from rlrun.release.check.plan import Plan
from rlrun.release.check.run import prepare_release
from rlrun.release.record.model import Record
from rlrun.release.trials.prepare import Preparer
from rlrun.release.trials.workspace import Workspace
from rlrun.runs.files import DamagedError, read_versioned, write_json, write_text
from rlrun.runs.provenance import CodeVersion

FORMAT = 1
_FROZEN = "frozen.json"
_ANSWERED = "answered"
_DRIVER_GB = 2  # for importing torch, to check the train cases


def detach(plan: Plan, preparer: Preparer, folder: Path, arguments: Sequence[str]) -> JobStatus | None:
    """Submit the job that carries out `rlrun release-check ARGUMENTS`, unless it is live. None once it has answered."""
    workspace = plan.workspace
    if not (workspace.suite.setup and workspace.suite.setup.in_job):
        prepare_release(plan, preparer)  # mistakes show now, and not in tomorrow's log
    for older in (plan.baseline, plan.reference):
        for case in older.cases.values() if isinstance(older, Record) and workspace.suite.overlay else ():
            with contextlib.suppress(UsageError):  # the verdict says so, if it needs that release
                workspace.snapshot_of(case.code)  # now, while the overlay is what it was for the release under test
    taken = {asked: [it.id, dataclasses.asdict(it.version)] for asked, it in workspace.taken.items()}
    home = folder / f"driver-{json_digest([list(arguments), workspace.suite.text, taken], 8)}"
    [status] = job_statuses([home])
    if status and not status.live and (home / _ANSWERED).exists():
        return None
    (home / "suite").mkdir(parents=True, exist_ok=True)
    write_text(suite := home / "suite" / workspace.suite.path.name, workspace.suite.text)
    write_json(home / _FROZEN, {"format": FORMAT, "snapshots": taken})
    snapshot = workspace.snapshot_of(plan.revision)
    config_dirs = [part for path in snapshot.config_dirs for part in ("--config-dir", str(path))]
    command = ["release-check", "--frozen", str(home), "--suite", str(suite), *config_dirs, *arguments]
    launcher = dataclasses.replace(workspace.launcher, mem_gb=_DRIVER_GB)
    with submit_jobs([driver_job(f"{plan.revision.tag}/check", home, command, snapshot, launcher)]) as submission:
        return submission.statuses[home.absolute()]


def thaw(workspace: Workspace, home: Path) -> None:
    """Give `workspace` the snapshots that were taken when the check was detached."""
    try:
        stored = read_versioned(home / _FROZEN, FORMAT)["snapshots"].items()
        taken = {asked: (snapshot_id, CodeVersion(**version)) for asked, (snapshot_id, version) in stored}
    except (DamagedError, KeyError, AttributeError, TypeError, ValueError):
        raise UsageError(f"{home / _FROZEN} was damaged while the check waited. Repeat the command.") from None
    for asked, (snapshot_id, version) in taken.items():
        if (snapshot := find_snapshot(snapshot_id, version)) is None:
            raise UsageError(f"The snapshot {snapshot_id} was deleted while the check waited. Repeat the command.")
        workspace.taken[asked] = snapshot


def mark_answered(home: Path, record: Record) -> None:
    """From now on, repeating the command shows the verdict. Without one, it submits the check again."""
    if record.verdict != "incomplete":
        (home / _ANSWERED).touch()
