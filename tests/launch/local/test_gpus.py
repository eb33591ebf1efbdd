"""How the local pool shares out GPUs, which its jobs know only by name."""

import pytest

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.launcher import run_jobs
from rlrun.launch.local import submit
from rlrun.launch.local.gpus import place
from rlrun.launch.relaunch import _moved
from tests.support.jobs import notes, script_jobs

SEES = "note('gpus', os.environ['CUDA_VISIBLE_DEVICES'])"

# It fails if another run holds its GPU. The first two start together.
GREEDY = """
note("started")
for name in "ab":
    wait_for(here.parent / name / "started")
if here.name == "b" and not (here.parent / "a/done").exists():
    note("refused")
    sys.exit("RuntimeError: CUDA error: out of memory")
wait_for(here.parent / "b/refused")
time.sleep(0.5 * (here.name == "a"))
note("done")
"""


@pytest.fixture(autouse=True)
def two_gpus(monkeypatch):
    monkeypatch.setattr(submit, "usable_cores", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")


@pytest.mark.parametrize(
    ("device", "gpus", "seen"), [("", 1, "3"), ("", 2, "3,5"), ("", 0, ""), ("cpu", 1, ""), ("cuda:1", 1, "3,5")]
)
def test_a_run_sees_the_gpus_that_it_asks_for(device, gpus, seen):
    (job,) = script_jobs({"job": SEES}, LauncherSettings(gpus=gpus), device=device)
    run_jobs([job])
    assert notes(job, "gpus") == [seen]


def test_a_gpu_takes_four_runs_and_one_that_is_named_counts_as_its_own():
    (anywhere,), (named,) = (script_jobs({"job": ""}, device=device) for device in ("cuda", "cuda:1"))
    assert place(anywhere, {"3": 4, "5": 3}, []).used == ["5"]
    assert place(anywhere, {"3": 4, "5": 4}, []) is place(named, {"3": 0, "5": 4}, []) is None


def test_a_run_that_finds_its_shared_gpu_full_runs_again_alone(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    statuses = run_jobs(script_jobs({"a": GREEDY, "b": GREEDY}))
    assert [(it.state, it.attempt) for it in statuses] == [("finished", 1), ("finished", 2)]


@pytest.mark.parametrize(("broken", "state"), [("3", "finished"), ("3 5", "lost")])
def test_a_broken_gpu_is_left_for_another_and_fails_no_run(broken, state):
    script = f"{SEES}\nif os.environ['CUDA_VISIBLE_DEVICES'] in {broken!r}: sys.exit('No CUDA GPUs are available')"
    (job,) = script_jobs({"job": script})
    assert (run_jobs([job])[0].state, notes(job, "gpus")) == (state, ["3", "5"])


def test_a_job_that_is_resumed_on_another_device_is_given_that_one():
    script = SEES + "; note('holds', os.environ.get('RLRUN_JOB_GPUS')); sys.exit(1)"
    (job,) = script_jobs({"job": script}, device="cpu")
    run_jobs([job])
    run_jobs([_moved(job, ["device=cuda"])])
    assert (notes(job, "gpus"), notes(job, "holds")) == (["", "3"], ["None", "3"])
