"""What `rlrun doctor --partition` makes of its job. tests/launch/slurm runs it on a real Slurm."""

import dataclasses
from pathlib import Path

import pytest

from rlrun.doctor import cluster
from rlrun.launch.jobs.state import JobStatus
from tests.support.program import rlrun

FINISHED = JobStatus(folder=Path(), name="doctor", state="finished", slurm_id="7")


@pytest.mark.parametrize(
    ("changes", "verdicts"),
    [
        ({}, {}),
        ({"sees_held": False}, {"locks": "failed"}),
        ({"sees_free": False}, {"locks": "failed"}),
        ({"host": cluster.platform.node()}, {"locks": "untested"}),
        ({"marker": "a"}, {"variables": "failed"}),
        ({"variables": []}, {"variables": "failed"}),
        ({"requeued": False}, {"requeue": "failed"}),
        ({"warning": "SIGUSR2 did not reach the job"}, {"requeue": "failed"}),
        ({"warning": "", "requeued": False}, {"requeue": "untested"}),
    ],
)
def test_each_fault_of_a_site_shows_in_its_own_line(changes, verdicts, monkeypatch):
    monkeypatch.setenv(cluster._MARKER, "a,b")
    sound = cluster._Report("node7", list(cluster.os.environ), "a,b", True, True, [], "arrived", True)
    found = cluster._judged(FINISHED, dataclasses.replace(sound, **changes))
    assert {it.name: it.verdict for it in found if not it.ok} == verdicts


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--partition gpu seed=1", "only launcher keys"),
        ("launcher.cpus=2", "Add --partition"),
        ("--gpu --partition gpu launcher.gpus=0", "asks for none"),
    ],
)
def test_arguments_that_make_no_job_are_refused(arguments, cause):
    assert cause in rlrun("doctor", *arguments.split(), expect=2).stderr
