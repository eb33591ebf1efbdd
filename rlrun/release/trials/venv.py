"""Build a release's virtual environment from the suite's `setup`, once for each snapshot.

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
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlrun.config.launcher import LauncherSettings
from rlrun.digest import json_digest
from rlrun.errors import UsageError
from rlrun.launch.jobs.job import Job
from rlrun.launch.jobs.resources import with_resources
from rlrun.launch.jobs.state import log_tail, read_state
from rlrun.launch.launcher import run_jobs
from rlrun.launch.snapshot.freeze import Snapshot, freeze_runner
from rlrun.release.suite.cases import Setup, fill
from rlrun.release.trials.imports import import_probe
from rlrun.runs.files import write_text
from rlrun.runs.folder import runs_home

log = logging.getLogger(__name__)

PYTHON_VARIABLE = "RLRUN_PYTHON"


@dataclass(frozen=True)
class Venv:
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

    @property
    def listing(self) -> Path:
        """Holds the `files` that the build left."""
        return self.folder / "files.json"

    def files(self) -> set[str]:
        return {
            f"{folder}/{name}".removeprefix(f"{self.folder}/")
            for top in (self.prefix, self.source)
            for folder, _, names in os.walk(top)
            if not folder.endswith("__pycache__")
            for name in names
        }

    def is_whole(self) -> bool:
        """Whether nothing has been deleted since the build, as a cluster does with old files on its scratch disk."""
        try:
            return os.path.lexists(self.python) and self.files().issuperset(json.loads(self.listing.read_bytes()))
        except (OSError, ValueError, TypeError):  # older versions of rlrun wrote no listing
            has_packages = any(self.prefix.glob("lib/*/site-packages/zy-source.pth"))
            return has_packages and all(map(os.path.lexists, (self.python, self.prefix / "pyvenv.cfg", self.source)))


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


def venv_of(setup: Setup, python: str, snapshot: Snapshot) -> Venv:
    key = json_digest([snapshot.code_id, python, setup.commands, setup.inherit, dict(setup.variables)])
    return Venv(runs_home() / ".environments" / key)


def setup_job(setup: Setup, python: str, snapshot: Snapshot, launcher: LauncherSettings, tag: str) -> Job:
    folder = venv_of(setup, python, snapshot).folder
    place = with_resources(launcher, setup.resources) if setup.in_job else LauncherSettings()
    plan = {"python": python, "inherit": setup.inherit, "commands": setup.commands, "variables": dict(setup.variables)}
    return Job(
        name=f"{tag}/setup",
        folder=folder,
        command=[sys.executable, "-P", "-m", __name__, str(folder), json.dumps(plan)],
        snapshot=snapshot,
        launcher=dataclasses.replace(place, timeout_min=setup.timeout_min),
        # Not the snapshot's own runner: an older rlrun may have frozen it, and lack this module.
        variables={"PYTHONPATH": str(freeze_runner().runner)},
    )


def ensure_built(venv: Venv, make_job: Callable[[], Job], tag: str) -> None:
    state = read_state(venv.folder)
    if state and state.state == "finished":
        if venv.is_whole():
            return
        shutil.rmtree(venv.folder, ignore_errors=True)
    job = make_job()
    log.info("Setting up %s. Its log is %s", tag, job.folder / "job.log")
    [status] = run_jobs([job])
    if status.state != "finished":
        raise UsageError(
            f"The setup of {tag} did not finish ({status.cause}). See {status.log}\n{log_tail(status.log)}"
        )


def _build(
    venv: Venv, python: str, inherit: bool, commands: Sequence[Sequence[str]], variables: Mapping[str, str]
) -> None:
    del os.environ["PYTHONPATH"]
    for leftover in (venv.prefix, venv.source):  # some setup.py files fail when they are run twice
        shutil.rmtree(leftover, ignore_errors=True)
    Job.load(venv.folder).snapshot.copy_to(venv.source)
    base = import_probe([python], ["pip"])
    borrows_pip = inherit and bool(base.origins["pip"])  # which saves the seconds that installing it takes
    _run([python, "-m", "venv", *["--without-pip"] * borrows_pip, str(venv.prefix)], venv.source)
    if borrows_pip:  # or else `pip` in a shell line would be the one that installs into the user's own environment
        for name in ("pip", "pip3"):
            (venv.python.parent / name).write_text('#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n')
            (venv.python.parent / name).chmod(0o755)
    # Python reads .pth files by name, so the order is: what setup installed, the release's source, what is inherited.
    if inherit:
        _extend_path(venv, "zz-inherited", f"import site; list(map(site.addsitedir, {base.sites!a}))")

    values = {"python": str(venv.python), "env": str(venv.prefix), "snapshot": str(venv.source)}
    os.environ["PATH"] = f"{venv.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.environ["VIRTUAL_ENV"] = str(venv.prefix)
    os.environ["GIT_CEILING_DIRECTORIES"] = str(venv.folder)  # the copy usually lies inside the user's repository
    os.environ.update({name: fill(value, values) for name, value in variables.items()})
    for command in commands:
        _run(with_python([fill(part, values) for part in command], str(venv.python)), venv.source)
    roots = [str(root) for root in (venv.source, venv.source / "src") if root.is_dir()]
    _extend_path(venv, "zy-source", f"import sys; sys.path += [p for p in {roots!a} if p not in sys.path]")
    write_text(venv.listing, json.dumps(sorted(venv.files())))


def _extend_path(venv: Venv, name: str, line: str) -> None:
    for site_packages in venv.prefix.glob("lib/*/site-packages"):
        (site_packages / f"{name}.pth").write_text(f"{line}\n")


def _run(command: Sequence[str], cwd: Path) -> None:
    sys.stderr.write(f"$ {shlex.join(command)}\n")
    try:
        exit_code = subprocess.run(command, cwd=cwd).returncode
    except OSError as error:
        raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if exit_code:
        raise UsageError(f"{shlex.join([Path(command[0]).name, *command[1:4]])} exited with {exit_code}.")


if __name__ == "__main__":
    try:
        _build(Venv(Path(sys.argv[1])), **json.loads(sys.argv[2]))
    except UsageError as failure:
        sys.exit(f"error: {failure}")
