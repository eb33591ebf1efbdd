import json
import os
import signal

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.jobs.job import Job
from rlrun.launch.launcher import run_jobs, submit_jobs
from rlrun.launch.local.submit import Interrupted
from tests.support.jobs import GATED, open_gate, script_jobs, states, wait_for_start
from tests.support.program import CHECKOUT

pytestmark = pytest.mark.usefixtures("four_cores")


def test_a_chain_keeps_one_slot_and_outlasts_a_crash():
    two = LauncherSettings(max_parallel=2)
    crashes, exits, last = script_jobs({"crashes": "os.abort()", "exits": "sys.exit(7)", "last": ""}, two, chain="a")
    beside, after = script_jobs({"beside": GATED, "after": "(here.parent / 'go').touch()"}, two)
    with submit_jobs([crashes, beside, after, exits, last]) as submission:
        assert states([crashes, exits, beside, after]) == ["running", "pending", "running", "pending"]
        ends = [(status.name, status.exit_code) for status in submission.as_completed()]
    assert ends[:3] == [("crashes", -signal.SIGABRT), ("exits", 7), ("last", 0)]


def test_a_stopped_chain_goes_on_from_its_files_with_what_is_left():
    jobs = script_jobs({"done": "", "stopped": GATED, "left": ""}, resumable=True, chain="a")
    with pytest.raises(Interrupted), submit_jobs(jobs) as submission:
        next(submission.as_completed())
        wait_for_start(jobs[1])
        os.kill(os.getpid(), signal.SIGTERM)
    assert states(jobs) == ["finished", "cancelled", "cancelled"]
    open_gate()
    stored = [Job.load(job.folder) for job in jobs]
    assert {job.chain for job in stored} == {"a"}
    assert [(status.state, status.attempt) for status in run_jobs(stored)] == [("finished", n) for n in (1, 2, 1)]


def test_a_job_outside_a_chain_is_stored_as_the_first_format_stored_it(tmp_path):
    original = (CHECKOUT / "tests/fixtures/format1/job.json").read_bytes()
    (tmp_path / "job.json").write_bytes(original)
    job = Job.load(tmp_path)
    assert not job.chain and job.command == json.loads(original)["command"]
    (tmp_path / "job.json").unlink()
    job.save()
    assert (tmp_path / "job.json").read_bytes() == original
