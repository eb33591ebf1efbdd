"""A job: a command, the snapshot that it runs in, what it asks for, and a folder to write to."""

import dataclasses
import functools
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import text_override
from rlrun.errors import UsageError
from rlrun.launch.jobs.resources import driver_resources
from rlrun.launch.jobs.state import JOB_FILE
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.runs.files import DamagedError, read_if_present, read_versioned, write_json
from rlrun.runs.provenance import CodeVersion
from rlrun.runs.redaction import redact
from rlrun.runs.stored import from_stored

FORMAT = 1
OUT, VIEW = "<rlrun:out>", "<rlrun:view>"


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str  # for people; the folder is the job's identity
    folder: Path
    command: Sequence[str]  # run without a shell
    snapshot: Snapshot
    launcher: LauncherSettings = field(default_factory=LauncherSettings)
    workdir: str | None = None  # absolute, or from the snapshot's root; default: where the snapshot was asked for
    variables: Mapping[str, str] = field(default_factory=dict)  # on top of the inherited ones and the snapshot's
    prepend: Mapping[str, str] = field(default_factory=dict)  # put in front of path variables, on the node
    # Each attempt gets its own output folder and its own writable copy of the snapshot. Their paths replace
    # `OUT` and `VIEW` in `command`, `variables` and `prepend`.
    private: bool = False
    # The command carries on where it stopped, exits 3 when it is interrupted, and exits 0 only when it is done.
    resumable: bool = False
    host_packages: bool = True  # see `Snapshot.variables`
    # Jobs that are submitted together under one such name run one after another, in one slot of a pool and one
    # element of an array. Each has its own process, folder and state, as any job has.
    chain: str = ""
    # Training jobs under one such name differ in their seed alone, and up to `launcher.batch_seeds` share a process.
    group: str = ""
    # Where it is known to train. With "cpu" it sees no GPU, and with "cuda:N" it sees them all and counts on that one.
    device: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", self.folder.absolute())
        for line in self.launcher.setup:
            if redact(line) != line and not re.search("[$`]", line):
                raise UsageError(
                    f"launcher.setup would put a credential in the sbatch script: {redact(line)}\n"
                    "Export it in your shell, which jobs inherit, or read it from a file: NAME=$(cat FILE)."
                )

    def _stored(self) -> dict[str, Any]:
        variables = dict(self.variables)
        values: dict[str, Any] = dataclasses.asdict(dataclasses.replace(self, variables={}, prepend=dict(self.prepend)))
        values |= {
            "name": redact(self.name),
            "command": list(map(_withhold, self.command, redact(list(self.command)))),
            "variables": {name: _withhold(variables[name], shown) for name, shown in redact(variables).items()},
        }
        del values["folder"]
        if self.launcher.batch_seeds == "auto":  # what is not used is not stored, so an older rlrun can read the job
            del values["launcher"]["batch_seeds"]
        values = {name: value for name, value in values.items() if value or name not in ("chain", "group", "device")}
        return {"format": FORMAT, **json.loads(json.dumps(values, default=str))}

    @property
    def trains(self) -> bool:
        """Whether its command describes one of rlrun's own runs in full, and so can start that run from nothing."""
        return list(self.command[1:4]) == ["-m", "rlrun", "train"]

    def save(self) -> None:
        self.find(self.folder)  # which refuses a newer format
        write_json(self.folder / JOB_FILE, self._stored())

    def is_stored(self) -> bool:
        """Whether its folder holds this very command and code, whatever resources that job asked for."""
        stored, own = self.find(self.folder), self._parsed(self.folder, self._stored(), _shown)
        return stored is not None and (stored.snapshot.path, stored.command) == (own.snapshot.path, own.command)

    @classmethod
    def load(cls, folder: Path) -> "Job":
        return cls._parsed(folder, read_versioned(folder / JOB_FILE, FORMAT), _restore)

    @classmethod
    def find(cls, folder: Path) -> "Job | None":
        """The job that a folder holds, with any credential masked. None if its file is missing or damaged."""
        try:
            stored = read_if_present(folder / JOB_FILE, FORMAT)
            return None if stored is None else cls._parsed(folder, stored, _shown)
        except DamagedError:
            return None

    @classmethod
    def _parsed(cls, folder: Path, values: dict[str, Any], text_of: Callable[[Any, Path], str]) -> "Job":
        try:
            snapshot, launcher = values["snapshot"], values["launcher"]
            if "device" not in values and not launcher["gpus"]:  # that is how a job used to get to see every GPU
                named = [it for it in values["command"] if re.fullmatch(r"device=cuda(:\d+)?", str(it))]
                values = values | {"device": f"cuda:{named[-1].partition(':')[2] or 0}" if named else ""}
            return from_stored(
                cls,
                values,
                folder / JOB_FILE,
                folder=folder,
                command=[text_of(part, folder) for part in values["command"]],
                variables={name: text_of(value, folder) for name, value in values["variables"].items()},
                snapshot=Snapshot(Path(snapshot["path"]), CodeVersion(**snapshot["version"])),
                launcher=LauncherSettings(**launcher | {"setup": tuple(launcher["setup"])}),
            )
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise DamagedError(f"{folder / JOB_FILE} is damaged: {error}.") from None


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{name}` of `values`. Other braces, and all of `${...}`, stay as they are."""
    return re.sub(r"\$\{[^}]*\}|\{([\w.-]+)\}", lambda found: values.get(found[1], found[0]), text)


@functools.cache
def _carrier(text: str) -> str:
    name = f"RLRUN_{secrets.token_hex(4).upper()}_SECRET"
    os.environ[name] = text
    return name


def _withhold(text: str, shown: str) -> str | dict[str, str]:
    """What to store for `text`. A credential travels to the job in a variable instead."""
    return text if text == shown else {"shown": shown, "variable": _carrier(text)}


def _shown(stored: str | dict[str, str], folder: Path) -> str:
    return stored if isinstance(stored, str) else stored["shown"]


def _restore(stored: str | dict[str, str], folder: Path) -> str:
    if isinstance(stored, str):
        return stored
    if stored["variable"] not in os.environ:
        raise UsageError(
            f"The job in {folder} was given a credential, which is never stored ({stored['shown']}). "
            "Repeat the command that started it."
        )
    return os.environ[stored["variable"]]


def training_job(
    name: str,
    folder: Path,
    overrides: Sequence[str],
    snapshot: Snapshot,
    launcher: LauncherSettings,
    python: str = sys.executable,
) -> Job:
    """The job that trains one run in `folder`."""
    config_dirs = [part for path in snapshot.config_dirs for part in ("--config-dir", str(path))]
    # The job is already where it should run: left in, `launcher=slurm` would submit it again.
    _, own = split_overrides(overrides)
    place = ["launcher.name=local", text_override("run_dir", str(folder.absolute()))]
    command = [python, "-m", "rlrun", "train", "--resume", *config_dirs, *own, *place]
    return Job(name=name, folder=folder, command=command, snapshot=snapshot, launcher=launcher, resumable=True)


def driver_job(
    name: str, folder: Path, arguments: Sequence[str], snapshot: Snapshot, launcher: LauncherSettings
) -> Job:
    """The job that runs `rlrun ARGUMENTS` in this working directory, without a GPU, and may submit jobs itself.

    It is requeued like any other, so the command must be one that can be repeated.
    """
    # It asks git for versions itself, and must not be the older rlrun that the snapshot may hold.
    variables = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")} | dict.fromkeys(snapshot.version.as_environ(), "")
    # The shell's defaults for sbatch are hidden while this job is submitted, and still hold for those that it submits.
    variables |= {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
    return Job(
        name=name,
        folder=folder,
        command=[sys.executable, "-P", "-m", "rlrun", *arguments],
        snapshot=snapshot,
        launcher=driver_resources(launcher),
        workdir=str(Path.cwd()),
        variables=variables,
        prepend={"PYTHONPATH": str(snapshot.runner)},
        resumable=True,
    )


def split_overrides(overrides: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for the launcher, and those for the run."""
    for_launcher = [override for override in overrides if re.match(r"[+~]*launcher([.=]|$)", override)]
    return for_launcher, [override for override in overrides if override not in for_launcher]
