"""Prove a partition with one job, launched as any run is. `examine_node` is that job, and `prove_partition` sends it.

The job's first attempt examines its node, and then has Slurm send it the warning of the time limit. The second attempt
exists only if the warning arrived and the requeue worked.
"""

import contextlib
import dataclasses
import os
import platform
import re
import secrets
import shlex
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.launcher import LauncherSettings
from rlrun.doctor.diagnosis import Diagnosis
from rlrun.errors import NoAnswerError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.launcher import run_jobs
from rlrun.launch.local.submit import Interrupted
from rlrun.launch.monitor.cancel import request_cancel
from rlrun.launch.monitor.status import Progress
from rlrun.launch.slurm.client import Slurm, SlurmError, patiently
from rlrun.launch.snapshot.freeze import freeze_runner
from rlrun.runs.locks import exclusive, is_locked, local_locks
from rlrun.runs.stored import dump, load

FORMAT = 1
_REPORT, _HELD, _FREE = "doctor.json", "held.lock", "free.lock"
_MARKER = "RLRUN_DOCTOR_MARKER"
_OF_NOTE = re.compile(r"(WANDB|RLRUN|MUJOCO|MINARI|HF|XLA|JAX)_.*|(?i:https?_proxy)")  # variables that runs read
_MINUTES = 15
_WARNING_SECONDS = 60  # that the job waits for its signal
_LOCKS_FIX = "Set RLRUN_HOME to a file system with shared locks, or start and resume each run from one node only."


@dataclass
class _Report:
    """What the node has found so far. Of the variables it holds only the marker's value."""

    host: str
    variables: list[str]
    marker: str | None
    sees_held: bool
    sees_free: bool
    findings: list[dict[str, Any]] = field(default_factory=list)
    warning: str = ""  # "arrived", or why it did not
    requeued: bool = False


def examine_node(folder: Path, findings: Iterable[Diagnosis]) -> None:
    report = load(_Report, folder / _REPORT, FORMAT)
    if report and report.warning:
        dump(folder / _REPORT, FORMAT, dataclasses.replace(report, requeued=True))
        return
    variables = sorted(filter(_OF_NOTE.fullmatch, os.environ))
    locks = is_locked(folder / _HELD), not is_locked(folder / _FREE)
    report = _Report(platform.node(), variables, os.environ.get(_MARKER), *locks)
    dump(folder / _REPORT, FORMAT, report)
    for finding in findings:  # one by one, since a broken driver can kill the process
        report.findings.append(dataclasses.asdict(finding))
        dump(folder / _REPORT, FORMAT, report)
    report.warning = _provoke_warning()
    dump(folder / _REPORT, FORMAT, report)
    if report.warning == "arrived":
        raise NoAnswerError("Stopped by Slurm's warning, to be requeued.")


def _provoke_warning() -> str:
    caught: list[int] = []
    for number in (signal.SIGUSR2, signal.SIGTERM):  # the second is how the supervisor passes the first on
        signal.signal(number, lambda number, _: caught.append(number))
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    own_id = f"{array}_{task}" if array else os.environ["SLURM_JOB_ID"]
    try:
        patiently(lambda: Slurm.here().call("scancel", "--signal=USR2", own_id), _WARNING_SECONDS)
    except SlurmError as error:
        if not caught:  # scancel is part of the job, so its own signal may end it
            return f"Slurm's programs do not work on the node: {error}"
    deadline = time.monotonic() + _WARNING_SECONDS
    while not caught and time.monotonic() < deadline:
        time.sleep(0.1)
    return "arrived" if caught else f"SIGUSR2 did not reach the job within {_WARNING_SECONDS} s"


def prove_partition(launcher: LauncherSettings, folder: Path, progress: Progress | None = None) -> list[Diagnosis]:
    """Waits for the job, and leaves none behind."""
    snapshot = freeze_runner()
    job = Job(
        name="doctor",
        folder=folder,
        command=[sys.executable, "-P", "-m", "rlrun", "doctor-node", str(folder), *["--gpu"] * launcher.asks_for_gpus],
        snapshot=snapshot,
        launcher=dataclasses.replace(launcher, timeout_min=min(launcher.timeout_min or _MINUTES, _MINUTES)),
        workdir=str(folder),
        resumable=True,
    )
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            with exclusive(folder / _FREE):
                stack.enter_context(exclusive(folder / _HELD))
        except OSError as error:
            return [Diagnosis("locks", "failed", f"{folder} cannot be locked: {error.strerror}", _LOCKS_FIX)]
        os.environ[_MARKER] = f"a,b='c d' {secrets.token_hex(4)}"  # sbatch splits some lists of variables at commas
        stack.callback(os.environ.pop, _MARKER)
        stack.callback(request_cancel, [folder])
        for number in (signal.SIGTERM, signal.SIGHUP):  # as Ctrl-C, so that the job is cancelled
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        try:
            (status,) = run_jobs([job], progress=progress)
        except Interrupted:
            raise NoAnswerError("Interrupted, so the doctor's job is cancelled.") from None
        return list(_judged(status, load(_Report, folder / _REPORT, FORMAT)))


def _judged(status: JobStatus, report: _Report | None) -> Iterator[Diagnosis]:
    logs = f"See rlrun logs {shlex.quote(str(status.folder))}"
    name = f"Slurm job {status.slurm_id}".strip()
    if status.state == "finished" and report:
        yield Diagnosis("job", "ok", f"{name} ran on {report.host}")
    elif status.state == "finished":
        yield Diagnosis("job", "failed", f"{name} finished, but its files do not show here", logs)
    elif status.state == "pending":
        yield Diagnosis("job", "failed", f"{name} was cancelled: {status.cause}", "Change the launcher.* keys.")
    else:
        yield Diagnosis("job", "failed", f"{name} is {status.state.replace('_', ' ')}: {status.cause}", logs)
    if report is None:
        return
    yield from (Diagnosis(**finding) for finding in report.findings)
    yield _requeue(status, report, logs)
    yield _variables(report)
    yield _locks(status.folder, report)


def _requeue(status: JobStatus, report: _Report, logs: str) -> Diagnosis:
    if report.requeued and report.warning == "arrived":
        return Diagnosis("requeue", "ok", "the job was warned as at its time limit, was requeued, and started again")
    if not report.warning:
        return Diagnosis("requeue", "untested", "the job ended before this check")
    cause = f"the job was warned, but did not start again: {status.cause}"
    return Diagnosis("requeue", "failed", cause if report.warning == "arrived" else report.warning, logs)


def _variables(report: _Report) -> Diagnosis:
    fix = "Export what the runs need in launcher.setup."
    if lost := sorted(set(filter(_OF_NOTE.fullmatch, os.environ)) - {*report.variables, _MARKER}):
        return Diagnosis("variables", "failed", f"the job lacks {', '.join(lost)}", fix)
    if report.marker != os.environ[_MARKER]:
        return Diagnosis(
            "variables", "failed", "a variable exported in this shell did not reach the job as it was", fix
        )
    return Diagnosis("variables", "ok", "those exported in this shell reach the job")


def _locks(folder: Path, report: _Report) -> Diagnosis:
    here = platform.node()
    if not report.sees_held:
        cause = local_locks(folder) or f"it was taken in {folder}"
        return Diagnosis("locks", "failed", f"{report.host} does not see a lock held on {here}: {cause}", _LOCKS_FIX)
    if not report.sees_free:
        return Diagnosis("locks", "failed", f"{report.host} still sees a lock that {here} had released", _LOCKS_FIX)
    if report.host == here:
        return Diagnosis("locks", "untested", f"they hold within {here}, but the job ran on that same machine")
    return Diagnosis("locks", "ok", f"{report.host} sees the locks that {here} holds")
