"""Small repositories and jobs for testing the launcher. None of them imports torch."""

import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

from rlrun.config.launcher import LauncherSettings
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.state import open_output
from rlrun.launch.monitor.status import job_statuses
from rlrun.launch.snapshot.freeze import take_snapshot
from tests.support.cluster import wait_until

# Every script starts with this. `here` is its job's folder, and `note` appends a line to a file there.
_PRELUDE = """
import os, pathlib, signal, sys, time
here = pathlib.Path(sys.argv[1])
def note(name, text=""):
    with open(here / name, "a") as file:
        file.write(f"{text}\\n")
def wait_for(path):
    while not path.exists():
        time.sleep(0.02)
"""

# Like `rlrun train`: it saves when it is signalled and exits 3. It finishes once the test writes `go` beside it.
GATED = """
def save(*_):
    note("saved")
    os._exit(3)
for number in (signal.SIGTERM, signal.SIGUSR2):
    signal.signal(number, save)
note("started", os.getpid())
wait_for(here.parent / "go")
"""


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def git(root, *arguments):
    command = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout.strip()


def commit_files(root, files):
    """Commit `files`, starting the repository if there is none, and return the commit."""
    write_files(root, files)
    git(root, "init", "--quiet")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message", "files")
    return git(root, "rev-parse", "HEAD")


def script_jobs(scripts, launcher=None, **fields):
    """A job in runs/NAME for each Python script of `scripts`, in one snapshot of the working directory."""
    snapshot = fields.pop("snapshot", None) or take_snapshot(Path.cwd())
    arguments = fields.pop("arguments", [])
    jobs = []
    for name, script in scripts.items():
        folder = Path("runs", name).absolute()
        command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(script), str(folder), *arguments]
        settings = launcher or LauncherSettings()
        jobs.append(Job(name=name, folder=folder, command=command, snapshot=snapshot, launcher=settings, **fields))
    return jobs


def notes(job, name):
    file = job.folder / name
    return file.read_text().splitlines() if file.exists() else []


def attempt_output(status):
    with open_output(status) as file:
        return file.read()


def wait_for_start(job, times=1):
    """The process id of a `GATED` job's attempt."""
    wait_until(lambda: len(notes(job, "started")) >= times)
    return int(notes(job, "started")[times - 1])


def open_gate():
    Path("runs/go").touch()


def states(jobs):
    return [status and status.state for status in job_statuses([job.folder for job in jobs])]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def launcher_process(jobs, **options):
    """Another process that runs `jobs`, in its own session as a terminal's command would be."""
    for job in jobs:
        job.folder.mkdir(parents=True, exist_ok=True)
        job.save()
    script = """
import sys
from pathlib import Path
from rlrun.errors import RlrunError
from rlrun.launch.jobs.job import Job
from rlrun.launch.launcher import run_jobs
try:
    print(*(status.state for status in run_jobs([Job.load(Path(folder)) for folder in sys.argv[1:]])))
except RlrunError as error:
    sys.exit(error.exit_code)
"""
    command = [sys.executable, "-c", script, *(job.folder for job in jobs)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options)
