import dataclasses
import os
import signal
from contextlib import ExitStack

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.jobs.batch import batches_home, is_held, open_batch
from rlrun.launch.jobs.claim import claim
from rlrun.launch.launcher import submit_jobs
from rlrun.launch.local.submit import Interrupted
from tests.support.jobs import GATED, is_alive, notes, open_gate, script_jobs, states, wait_for_start

pytestmark = pytest.mark.usefixtures("four_cores")


def test_jobs_are_handed_over_as_they_end_and_more_can_join_meanwhile():
    slow, quick, later = script_jobs({"slow": GATED, "quick": "", "later": ""})
    with submit_jobs([slow, quick]) as submission:
        wait_for_start(slow)
        completed = submission.as_completed()
        assert next(completed).name == "quick"
        submission.submit([later, slow])
        assert next(completed).name == "later"
        open_gate()
        assert [status.name for status in completed] == ["slow"]
    assert states([slow, quick, later]) == ["finished"] * 3 and len(notes(slow, "started")) == 1


def test_later_jobs_share_the_limits_and_each_can_be_cancelled_alone():
    first, second, third = script_jobs({"first": GATED, "second": "", "third": ""}, resumable=True)
    with submit_jobs([dataclasses.replace(first, launcher=LauncherSettings(max_parallel=1))]) as submission:
        wait_for_start(first)
        submission.submit([second, third])
        assert states([first, second, third]) == ["running", "pending", "pending"]
        completed = submission.as_completed()
        submission.cancel(third)
        assert next(completed).name == "third"
        submission.cancel(first)
        assert [(status.name, status.state) for status in completed] == [("first", "cancelled"), ("second", "finished")]
    assert notes(first, "saved") and states([third]) == ["cancelled"]


def test_a_job_that_has_ended_can_be_submitted_again_and_old_batches_are_let_go():
    slow, fails = script_jobs({"slow": GATED, "fails": "sys.exit(1)"})
    with submit_jobs([slow]) as submission:
        for attempt in (1, 2, 3):
            submission.submit([fails])
            assert next(submission.as_completed()).attempt == attempt
        assert sum(map(is_held, batches_home().iterdir())) == 2
        open_gate()
    assert states([slow]) == ["finished"] and not any(map(is_held, batches_home().iterdir()))


def test_a_cancelled_job_is_not_taken_over_from_a_process_that_left_it_unfinished():
    (job,) = script_jobs({"job": "note('started')"})
    with ExitStack() as other_process:
        claim(job, None, other_process.enter_context(open_batch([job.folder])))
        with submit_jobs([job]) as submission:
            other_process.close()
            submission.cancel(job)
            assert [status.state for status in submission.as_completed()] == ["lost"]
    assert not notes(job, "started")


def test_an_error_of_the_caller_stops_the_local_jobs():
    (job,) = script_jobs({"job": GATED}, resumable=True)
    with pytest.raises(ZeroDivisionError), submit_jobs([job]):
        pid = wait_for_start(job)
        raise ZeroDivisionError
    assert notes(job, "saved") and not is_alive(pid) and states([job]) == ["cancelled"]


def test_a_signal_between_two_waits_interrupts_the_next_and_hands_over_no_stopped_job():
    jobs = script_jobs({"first": GATED, "second": ""}, LauncherSettings(max_parallel=1), resumable=True)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(Interrupted), submit_jobs(jobs) as submission:
        wait_for_start(jobs[0])
        os.kill(os.getpid(), signal.SIGTERM)
        next(submission.as_completed())
    assert states(jobs) == ["cancelled", "cancelled"] and signal.getsignal(signal.SIGTERM) == handler
