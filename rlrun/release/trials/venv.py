"""Build a release's private Python environment from the suite's `setup`, once for each snapshot.

The build is a job, whose folder is its lock and its record: a second check waits for it, and a failed one starts over.
"""

import dataclasses
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.launcher import LauncherSettings
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.resources import with_resources
from rlrun.launch.jobs.state import log_tail, read_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.release.suite.cases import Setup, fill
from rlrun.release.trials.imports import probe
from rlrun.runs.folder import runs_home

log = logging.getLogger(__name__)

PYTHON_VARIABLE = "RLRUN_PYTHON"


@dataclass(frozen=True)
class Environment:
    folder: Path

    @property
    def prefix(self) -> Path:
        return self.folder / "env"

    @property
    def python(self) -> Path:
        return self.prefix / "bin" / "python"

    @property
    def source(self) -> Path:
        """The copy of the snapshot that setup runs in. It stays, since an editable install points at it."""
        return self.folder / "source"


def chosen_python(name: str | None, root: Path) -> str:
    """The Python for a suite whose `python` is `name`. $RLRUN_PYTHON wins, since a suite travels between machines."""
    given = os.environ.get(PYTHON_VARIABLE)
    if not (name := given or name):
        return sys.executable
    python = named_python(name, root)
    if not shutil.which(python):
        raise UsageError(
            f"Cannot run {python}, which {f'${PYTHON_VARIABLE}' if given else 'the suite'} names as its Python. "
            f"Set {PYTHON_VARIABLE} to the Python that has the project's packages on this machine."
        )
    return python


def named_python(name: str, root: Path) -> str:
    """`name` is a version, a name on the PATH, or a path from `root`."""
    if "/" in name:
        return str(root / os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    name = f"python{name}" if re.fullmatch(r"\d+(\.\d+)?", name) else name
    return shutil.which(name) or name


def with_python(command: Sequence[str], python: str) -> list[str]:
    """`command`, where a bare `python` or `pip` is the release's own."""
    program = {"python": [python], "python3": [python], "pip": [python, "-m", "pip"]}.get(command[0], command[:1])
    return [*program, *command[1:]]


def environment_of(setup: Setup, python: str, snapshot: Snapshot) -> Environment:
    key = json_digest([snapshot.code_id, python, setup.commands, setup.inherit, dict(setup.variables)])
    return Environment(runs_home() / ".environments" / key)


def setup_job(setup: Setup, python: str, snapshot: Snapshot, launcher: LauncherSettings, tag: str) -> Job:
    folder = environment_of(setup, python, snapshot).folder
    place = with_resources(launcher, setup.resources) if setup.in_job else LauncherSettings(gpus=0)
    plan = {"python": python, "inherit": setup.inherit, "commands": setup.commands, "variables": dict(setup.variables)}
    return Job(
        name=f"{tag}/setup",
        folder=folder,
        command=[sys.executable, "-P", "-m", __name__, str(folder), json.dumps(plan)],
        snapshot=snapshot,
        launcher=dataclasses.replace(place, timeout_min=setup.timeout_min),
        variables={"PYTHONPATH": str(snapshot.runner)},
    )


def ensure_built(job: Job, tag: str) -> None:
    state = read_state(job.folder)
    if state and state.state == "finished":
        if os.path.lexists(Environment(job.folder).python):
            return
        shutil.rmtree(job.folder, ignore_errors=True)  # someone has cleared it out
    log.info("Setting up %s. Its log is %s", tag, job.folder / "job.log")
    [status] = run_jobs([job])
    if status.state != "finished":
        raise UsageError(
            f"The setup of {tag} did not finish ({status.cause}). See {status.log}\n{log_tail(status.log)}"
        )


def _build(
    env: Environment, python: str, inherit: bool, commands: Sequence[Sequence[str]], variables: Mapping[str, str]
) -> None:
    del os.environ["PYTHONPATH"]
    for leftover in (env.prefix, env.source):  # some setup.py files fail when they are run twice
        shutil.rmtree(leftover, ignore_errors=True)
    Job.load(env.folder).snapshot.copy_to(env.source)
    base = probe([python], ["pip"])
    borrows_pip = inherit and bool(base.origins["pip"])  # which saves the seconds that installing it takes
    _run([python, "-m", "venv", *["--without-pip"] * borrows_pip, str(env.prefix)], env.source)
    if borrows_pip:  # or else `pip` in a shell line would be the one that installs into the user's own environment
        for name in ("pip", "pip3"):
            (env.python.parent / name).write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
            (env.python.parent / name).chmod(0o755)
    # Python reads .pth files by name, so the order is: what setup installed, the release's source, what is inherited.
    if inherit:
        _extend_path(env, "zz-inherited", f"import site; list(map(site.addsitedir, {base.sites!a}))")

    values = {"python": str(env.python), "env": str(env.prefix), "snapshot": str(env.source)}
    os.environ["PATH"] = f"{env.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.environ["VIRTUAL_ENV"] = str(env.prefix)
    os.environ["GIT_CEILING_DIRECTORIES"] = str(env.folder)  # the copy usually lies inside the user's repository
    os.environ.update({name: fill(value, values) for name, value in variables.items()})
    for command in commands:
        _run(with_python([fill(part, values) for part in command], str(env.python)), env.source)
    roots = [str(root) for root in (env.source, env.source / "src") if root.is_dir()]
    _extend_path(env, "zy-source", f"import sys; sys.path += [p for p in {roots!a} if p not in sys.path]")


def _extend_path(env: Environment, name: str, line: str) -> None:
    for site_packages in env.prefix.glob("lib/*/site-packages"):
        (site_packages / f"{name}.pth").write_text(f"{line}\n")


def _run(command: Sequence[str], cwd: Path) -> None:
    sys.stderr.write(f"$ {shlex.join(command)}\n")
    try:
        code = subprocess.run(command, cwd=cwd).returncode
    except OSError as error:
        raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if code:
        raise UsageError(f"{shlex.join([Path(command[0]).name, *command[1:4]])} exited with {code}.")


if __name__ == "__main__":
    try:
        _build(Environment(Path(sys.argv[1])), **json.loads(sys.argv[2]))
    except UsageError as failure:
        sys.exit(f"error: {failure}")
