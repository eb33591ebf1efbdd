from pathlib import Path

import pytest

from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.slurm.client import ElementInfo, parse_elements
from rlrun.launch.slurm.states import STARTED_LINE, UNFINISHED_EXIT, ElementFacts, interpret, with_blocked_dependents

PENDING = JobStatus(folder=Path("a"), name="a", state="pending", batch="b")
RUNNING = PENDING.but(state="running", attempt=1)
STOPPED = "slurmstepd-n1: error: *** JOB 5 ON n1 CANCELLED AT 2026-01-01T10:00:00{} ***"
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0."


@pytest.mark.parametrize(
    ("stored", "evidence", "state"),
    [
        (RUNNING, ElementFacts(ElementInfo("5", "PENDING", "BeginTime")), "pending"),
        (RUNNING, ElementFacts(ElementInfo("5", "SUSPENDED")), "running"),
        (RUNNING, ElementFacts(ElementInfo("5", "TIMEOUT")), "failed"),
        (PENDING, ElementFacts(ElementInfo("5", "TIMEOUT")), "lost"),
        (RUNNING, ElementFacts(ElementInfo("5", "NODE_FAIL")), "lost"),
        (RUNNING, ElementFacts(ElementInfo("5", "OUT_OF_MEMORY")), "out_of_memory"),
        (RUNNING, ElementFacts(ElementInfo("5", "CANCELLED"), log=OOM_KILL), "out_of_memory"),
        # Slurm has forgotten the job and there is no sacct: its log is the only witness.
        (RUNNING, ElementFacts(None, log=OOM_KILL), "out_of_memory"),
        (RUNNING, ElementFacts(None, log=STOPPED.format("")), "cancelled"),
        (RUNNING, ElementFacts(None, log=STOPPED.format("").replace("JOB 5", "STEP 5.0")), "lost"),
        (RUNNING, ElementFacts(None, log=STOPPED.format(" DUE TO TIME LIMIT")), "failed"),
        (RUNNING, ElementFacts(None, log=STOPPED.format(" DUE TO PREEMPTION")), "lost"),
        (RUNNING, ElementFacts(None, log=STOPPED.format(" DUE TO TIME LIMIT") + f"\n{STARTED_LINE}"), "lost"),
        (PENDING, ElementFacts(None, array_known=True), "cancelled"),
        (PENDING, ElementFacts(None, array_known=False), "lost"),
    ],
)
def test_slurm_and_its_log_decide_the_state(stored, evidence, state):
    assert interpret(stored, evidence).state == state


@pytest.mark.parametrize(
    "info", [ElementInfo("5", "COMPLETED"), ElementInfo("5", "FAILED", exit_code=UNFINISHED_EXIT), None]
)
def test_a_final_state_that_shows_late_is_waited_for_but_not_for_ever(info):
    assert interpret(RUNNING, ElementFacts(info, quiet_seconds=59, file_delay=60)).live
    assert interpret(RUNNING, ElementFacts(info, quiet_seconds=61, file_delay=60)).state == "lost"


@pytest.mark.parametrize(
    ("reason", "can_start"),
    [
        ("Resources", True),
        ("QOSMaxGRESPerUser", True),
        ("AssocMaxJobsLimit", True),
        ("QOSMaxWallDurationPerJobLimit", False),
        ("PartitionConfig", False),
        ("JobHeldAdmin", False),
        ("launch failed requeued held", False),
        ("AssocGrpCPURunMinutesLimit", True),
        ("AssocGrpBillingMinutes", False),
        ("QOSGrpGRESMinutes", False),
        ("MaxMemPerLimit", False),
        ("ReservationDeleted", False),
        ("InvalidAccount", False),
    ],
)
def test_only_a_job_that_can_start_by_itself_is_waited_for_without_limit(reason, can_start):
    status = interpret(PENDING, ElementFacts(ElementInfo("5", "PENDING", reason)))
    assert reason in status.cause and (status.patience is None) == can_start


@pytest.mark.parametrize(("state", "moves"), [("EXPEDITING", True), ("REVOKED", False), ("OF_A_LATER_SLURM", False)])
def test_a_rare_state_ends_no_job_and_is_not_waited_on_for_ever(state, moves):
    status = interpret(PENDING, ElementFacts(ElementInfo("5", state)))
    assert status.live and (status.patience is None) == moves


def test_an_array_behind_one_that_cannot_start_is_stuck_too():
    stuck, chained = PENDING.but(patience=3), PENDING.but(folder=Path("b"), cause="Dependency")
    assert with_blocked_dependents([stuck, chained])[1].patience == 3
    assert with_blocked_dependents([stuck, chained, RUNNING.but(folder=Path("c"))])[1].patience is None


def test_ids_of_squeue_and_sacct_are_expanded_to_elements():
    listing = "one|26|FAILED|25344|170|NonZeroExitCode|\nmany|27_[1-2,4%3]|CANCELLED by 0|0:15|None\n"
    assert dict(parse_elements(listing)) == {
        ("one", 0): ElementInfo("26", "FAILED", "NonZeroExitCode", 99, 170),
        **{("many", index): ElementInfo(f"27_{index}", "CANCELLED") for index in (1, 2, 4)},
    }
