"""A job: a command, the snapshot that it runs in, what it asks for, and a folder to write to."""

import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlrun.config.launcher import LauncherSettings
from rlrun.config.overrides import text_override
from rlrun.config.secret_names import is_secret_name
from rlrun.errors import UsageError
from rlrun.launch.snapshot import Snapshot
from rlrun.launch.state import JOB_FILE
from rlrun.runs.files import read_versioned, write_json
from rlrun.runs.provenance import CodeVersion

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str  # for people; the folder is the job's identity
    folder: Path
    command: Sequence[str]  # run without a shell
    snapshot: Snapshot
    launcher: LauncherSettings = field(default_factory=LauncherSettings)
    workdir: str | None = None  # absolute, or from the snapshot's root; default: where the snapshot was asked for
    variables: Mapping[str, str] = field(default_factory=dict)  # on top of the inherited ones and the snapshot's
    # Each attempt gets its own output folder and its own writable copy of the snapshot. Their paths replace
    # "{out}" and "{view}" in `command` and `variables`.
    private: bool = False
    # The command carries on where it stopped, exits 3 when it is interrupted, and exits 0 only when it is done.
    resumable: bool = False
    host_packages: bool = True  # see `Snapshot.variables`

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", self.folder.absolute())
        for name in filter(is_secret_name, self.variables):
            raise UsageError(f"{name} would be stored with the job. Export it in your shell, which jobs inherit.")

    def save(self) -> None:
        values = dataclasses.asdict(dataclasses.replace(self, variables=dict(self.variables)))
        del values["folder"]
        write_json(self.folder / JOB_FILE, {"format": FORMAT, **json.loads(json.dumps(values, default=str))})

    @classmethod
    def load(cls, folder: Path) -> "Job":
        values = read_versioned(folder / JOB_FILE, FORMAT)
        try:
            del values["format"]
            snapshot, launcher = values.pop("snapshot"), values.pop("launcher")
            return cls(
                folder=folder,
                snapshot=Snapshot(Path(snapshot["path"]), CodeVersion(**snapshot["version"])),
                launcher=LauncherSettings(**launcher | {"setup": tuple(launcher["setup"])}),
                **values,
            )
        except (KeyError, TypeError) as error:
            raise UsageError(f"{folder / JOB_FILE} is damaged: {error}.") from None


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
    own = [override for override in overrides if not is_launcher_override(override)]
    place = ["launcher.name=local", text_override("run_dir", str(folder.absolute()))]
    command = [python, "-m", "rlrun", "train", "--resume", *config_dirs, *own, *place]
    return Job(name=name, folder=folder, command=command, snapshot=snapshot, launcher=launcher, resumable=True)


def driver_job(
    name: str, folder: Path, arguments: Sequence[str], snapshot: Snapshot, launcher: LauncherSettings
) -> Job:
    """The job that runs `rlrun ARGUMENTS` in this working directory, without a GPU, and may submit jobs itself.

    It is requeued like any other, so the command must be one that can be repeated.
    """
    return Job(
        name=name,
        folder=folder,
        command=[sys.executable, "-P", "-m", "rlrun", *arguments],
        snapshot=snapshot,
        launcher=dataclasses.replace(launcher, gpus=0, cpus=1, runs_per_gpu=None),
        workdir=str(Path.cwd()),
        # It asks git for versions itself, and must not be the older rlrun that the snapshot may hold.
        variables={"PYTHONPATH": str(snapshot.runner)} | dict.fromkeys(snapshot.version.as_environ(), ""),
        resumable=True,
    )


def is_launcher_override(override: str) -> bool:
    return override.lstrip("+~").partition("=")[0].partition(".")[0] == "launcher"
