"""Work out the state of a job on Slurm from its own file, the queue, sacct if there is one, and Slurm's log."""

import functools
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rlrun.launch.jobs.batch import read_batch
from rlrun.launch.jobs.exit_status import error_line
from rlrun.launch.jobs.state import JobStatus, State, log_tail
from rlrun.launch.slurm.client import ElementInfo, Elements, Slurm, SlurmError
from rlrun.runs.redaction import redact

ID_FILE = "id"  # in an array's folder: "26", or "26_%a" where %a stands for an element's index
UNFINISHED_EXIT = 99  # of an element that wrote down every job's final state, not all of them `finished`
SHORT_PATIENCE, LONG_PATIENCE = 3.0, 600.0

# Slurm accepts these jobs and leaves them pending for ever.
_IMPOSSIBLE = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|DependencyNeverSatisfied|InvalidQOS|MaxMemPerLimit"
    r"|(Account|QOS)NotAllowed|(QOS|Assoc)(Min|Max\w*Per(Job|Node))|JobHoldMaxRequeue"
    r"|Reservation(Deleted|Invalid| .* (was deleted|is invalid))|not (in group )?permitted"
)
# These wait for a person. Unlike Grp...RunMinutes, which other jobs give back, Grp...Minutes is an allocation spent.
_HELD = re.compile(r"JobHeld|requeued.(in.)?held|Partition(Down|Inactive)|Grp(\w*(?<!Run)Minutes|WallLimit)")
_HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING", *_HELD_STATES)
_PASSING = ("CONFIGURING", "RESIZING", "SIGNALING", "STAGE_OUT", "STOPPED", "SUSPENDED")
_END_STATES: dict[str, tuple[State, str]] = {
    "CANCELLED": ("cancelled", "cancelled"),
    "OUT_OF_MEMORY": ("out_of_memory", "Slurm killed it for using more memory than launcher.mem_gb"),
    "TIMEOUT": ("failed", "ran out of time (launcher.timeout_min)"),
    "DEADLINE": ("lost", "missed its Slurm deadline"),
    "PREEMPTED": ("lost", "preempted, and Slurm did not requeue it"),
    "NODE_FAIL": ("lost", "its node failed"),
    "BOOT_FAIL": ("lost", "its node failed to boot"),
}
_ENDED = {*_END_STATES, "COMPLETED", "FAILED"}
_NOTICES = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL", "JOB REQUEUE": "REQUEUED"}
STARTED_LINE = "rlrun: supervising"


@dataclass(frozen=True)
class ElementFacts:
    info: ElementInfo | None  # None if Slurm has forgotten the element
    array_known: bool = True  # whether it knows any element of the array
    log: str = ""  # the end of Slurm's log for the element
    quiet_seconds: float = float("inf")  # since it ended, or else since that log last changed
    file_delay: float = 0.0
    accounting: bool = True  # whether the cluster has it


def notice(log: str) -> str | None:
    """Why Slurm says that it stopped the element since it last started, as a Slurm state."""
    latest = log.rpartition(STARTED_LINE)[2]
    if re.search(r"[Ee]xceeded (job |step )?(virtual )?memory limit|oom[-_]kill", latest):
        return "OUT_OF_MEMORY"
    # A mere signal is logged as a cancelled STEP, so only a cancelled JOB counts.
    found = re.findall(r"JOB \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]*[A-Z]))?", latest)
    return _NOTICES.get(found[-1], "CANCELLED") if found else None


def interpret(stored: JobStatus, evidence: ElementFacts) -> JobStatus:
    """The state of a job whose own file says that it is live."""
    info = evidence.info
    if info and info.state not in _ENDED:
        return _in_queue(stored, info, evidence.accounting)
    if stored.cancel_asked:
        return stored.but(state="cancelled", cause="cancelled")
    noticed = notice(evidence.log)
    # A kill for memory shows in the queue as FAILED or CANCELLED on some clusters.
    why = info.state if info and info.state in _END_STATES and noticed != "OUT_OF_MEMORY" else noticed
    if why in _END_STATES:
        state, cause = _END_STATES[why]
        if stored.state == "pending" and state in ("failed", "out_of_memory") and not stored.signalled:
            state, cause = "lost", f"its Slurm job ended ({why}) before its turn came"
        return stored.but(state=state, cause=cause, timed_out=why == "TIMEOUT")
    wrote_states = info is None or info.state == "COMPLETED" or info.exit_code == UNFINISHED_EXIT
    if wrote_states and why is None and evidence.quiet_seconds < evidence.file_delay:
        return stored.but(state="running", cause="ended; waiting for its files to show")
    if info:
        error = redact(error_line(evidence.log))
        return stored.but(state="lost", cause=f"its Slurm job ended ({info.state}) with no outcome: {error}")
    # Slurm keeps no trace of an element that is cancelled while pending.
    if stored.state == "pending" and evidence.array_known and not evidence.log:
        return stored.but(state="cancelled", cause="cancelled before it started")
    return stored.but(state="lost", cause="Slurm no longer knows its job")


def _in_queue(stored: JobStatus, info: ElementInfo, accounting: bool) -> JobStatus:
    if info.state in _WAITING:
        reason = info.reason if info.reason not in ("", "None") else "not yet considered"
        if reason == "InvalidAccount" and not accounting:  # 23.11 says so of every job, and starts it by backfill
            reason = "waiting for the backfill scheduler"
        if _IMPOSSIBLE.search(reason):
            return stored.but(state="pending", cause=f"{reason}: it cannot start as submitted", patience=SHORT_PATIENCE)
        held = _HELD.search(reason) or reason == "InvalidAccount" or info.state in _HELD_STATES
        cause = f"{reason} (requeued)" if stored.attempt else reason
        return stored.but(state="pending", cause=cause, patience=LONG_PATIENCE if held else None)
    if info.state == "REVOKED":
        return stored.but(cause="moved to another cluster of the federation", patience=LONG_PATIENCE)
    if info.state != "RUNNING":
        # A job whose node hangs can stay COMPLETING for good, and so might one in a state of some later Slurm.
        return stored.but(cause=info.state.lower(), patience=None if info.state in _PASSING else LONG_PATIENCE)
    return stored.but(cause="starting, or waiting its turn in its Slurm job") if stored.state == "pending" else stored


def slurm_log(array_folder: Path, slurm_id: str) -> Path:
    return array_folder / f"{slurm_id}_0_log.out"  # submitit's name for it


@functools.lru_cache(maxsize=1024)
def _id_pattern(batch: str, array: str) -> str:
    return Path(batch, array, ID_FILE).read_text()


def slurm_id_of(status: JobStatus) -> str:
    try:
        pattern = _id_pattern(status.batch, status.array)
    except (OSError, ValueError):
        return ""
    return pattern.replace("%a", str(status.element)) if re.fullmatch(r"\d+(_%a)?", pattern) else ""


def look_up(stored: Sequence[JobStatus]) -> list[JobStatus]:
    """The states of jobs whose files say that they are live on Slurm, with one squeue call for each cluster."""
    batches = {batch: read_batch(Path(batch)) for batch in {status.batch for status in stored}}
    clusters: dict[Slurm, list[JobStatus]] = defaultdict(list)
    for status in stored:
        clusters[Slurm.of_batch(batches[status.batch])].append(status)
    found = []
    for slurm, statuses in clusters.items():
        try:
            known = _ask_slurm(slurm, statuses)
        except SlurmError as error:
            cause, patience = f"as last written: {error}", SHORT_PATIENCE if error.lasting else LONG_PATIENCE
            found += [status.but(slurm_id=slurm_id_of(status), cause=cause, patience=patience) for status in statuses]
            continue
        arrays = {name for name, _ in known}
        for status in statuses:
            info = known.get((status.array, status.element))
            status = status.but(slurm_id=info.id if info else slurm_id_of(status))
            facts = _evidence(status, info, status.array in arrays, batches[status.batch].get("file_delay", 0))
            found.append(interpret(status, replace(facts, accounting=slurm.accounting)))
    return with_blocked_dependents(found)


def with_blocked_dependents(statuses: list[JobStatus]) -> list[JobStatus]:
    """Stop waiting for arrays that depend on one that cannot start, once nothing else in their batch moves."""
    waiting = {status.folder for status in statuses if status.live and status.cause == "Dependency"}
    stuck = {status.batch: status.patience for status in statuses if status.patience is not None}
    moving = {s.batch for s in statuses if s.live and s.patience is None and s.folder not in waiting}
    return [
        status.but(patience=stuck.get(status.batch))
        if status.folder in waiting and status.batch not in moving
        else status
        for status in statuses
    ]


def _ask_slurm(slurm: Slurm, statuses: Sequence[JobStatus]) -> Elements:
    queued = slurm.queue({status.array for status in statuses})
    missing = {slurm_id_of(s).partition("_")[0] for s in statuses if (s.array, s.element) not in queued} - {""}
    remembered = slurm.history(missing) if missing else {}
    # The queue is the authority on what is live: sacct can show a vanished job as pending for good.
    return {key: info for key, info in remembered.items() if info.state in _ENDED} | queued


def _evidence(status: JobStatus, info: ElementInfo | None, array_known: bool, file_delay: float) -> ElementFacts:
    if info and info.state not in _ENDED:
        return ElementFacts(info)
    log = slurm_log(Path(status.batch, status.array), status.slurm_id)
    last_sign = info.ended if info else log.stat().st_mtime if log.exists() else 0
    return ElementFacts(info, array_known, log_tail(log, 50), time.time() - last_sign, file_delay)
