"""A real Slurm cluster for tests, started by slurm/cluster.sh.

Import `cluster` and `shared_cluster` into a conftest.py, and give the tests the mark `ON_THE_CLUSTER`.
"""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.program import CHECKOUT, lacking

ON_THE_CLUSTER = pytest.mark.xdist_group("slurm")
ARRAY_LIMIT = 4
_SCRIPT = CHECKOUT / "slurm" / "cluster.sh"
_CLIENTS = ("sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo", "sacct")


def wait_until(condition, timeout=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.1)
    return value


class Cluster:
    """Two nodes of 8 CPUs, 16,000 MB and 2 GPUs, in the partition `gpu`. The partition `urgent` preempts it."""

    def __init__(self, home):
        self.home = home
        self.variables = {"SLURM_CONF": str(home / "slurm.conf"), "PATH": f"{home / 'bin'}:{os.environ['PATH']}"}

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), env=os.environ | self.variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def queue(self, columns="%i", states="pending,running,completing"):
        """A line for each job, in squeue's --format."""
        return self.run("squeue", "--noheader", "--array", f"--states={states}", f"--format={columns}").splitlines()

    def clear(self):
        if ids := self.queue():
            self.run("scancel", "--quiet", *ids)
            wait_until(lambda: not self.queue())


@contextmanager
def running_cluster(*options):
    """`options` are those of `cluster.sh start`."""
    needed = ["slurmctld", "slurmd", "munged", "sbatch", *(["slurmdbd", "mariadbd"] * ("--accounting" in options))]
    if missing := [name for name in needed if not shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")]:
        lacking(f"no Slurm to test against: {', '.join(missing)} not installed (see slurm/cluster.sh)")
    home = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))  # sockets need a short path
    home.chmod(0o755)
    try:
        started = subprocess.run([_SCRIPT, "start", home, *map(str, options)], capture_output=True, text=True)
        if "loopback address" in started.stderr:
            lacking(started.stderr)
        assert started.returncode == 0, started.stderr + "".join(log.read_text() for log in home.glob("logs/*"))
        # A client that has lost SLURM_CONF must fail here, and not go looking for some other cluster.
        (home / "bin").mkdir()
        for client in _CLIENTS:
            guard = home / "bin" / client
            guard.write_text(f'#!/bin/sh\n: "${{SLURM_CONF:?is not set}}"\nexec {shutil.which(client)} "$@"\n')
            guard.chmod(0o755)
        yield Cluster(home)
    finally:
        subprocess.run([_SCRIPT, "stop", home], capture_output=True)
        shutil.rmtree(home)


@pytest.fixture(scope="module")
def shared_cluster():
    """It has no accounting, so sacct does not work."""
    with running_cluster("--max-array", ARRAY_LIMIT, "--requeue-delay", 5) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster, monkeypatch):
    """The module's cluster with an empty queue, and the variables that lead to it."""
    for name, value in shared_cluster.variables.items():
        monkeypatch.setenv(name, value)
    yield shared_cluster
    shared_cluster.clear()
