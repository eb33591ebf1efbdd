"""What one wandb run shows, read from local files: a run's folder, or a stored description of anything else."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from rlrun.runs.files import DamagedError
from rlrun.runs.folder import Result, RunFolder
from rlrun.runs.loggers.interface import x_axis
from rlrun.runs.metrics import FRAMES, Row, read_rows
from rlrun.runs.redaction import redact
from rlrun.runs.stored import dump, load

FORMAT = 1
LOGGED_RUN_FILE = "wandb-entry.json"
_MAX_TAG, _MAX_NAME = 64, 128  # wandb's limits

Status = Literal["finished", "failed", "unfinished"]


@dataclass(frozen=True, kw_only=True)
class LoggedRun:
    id: str
    release: str
    commit: str | None
    case: str
    logger: Mapping[str, Any]  # the `logger` settings
    job_type: str
    config: Mapping[str, Any] = field(default_factory=dict)
    axis: str = FRAMES
    status: Status = "finished"
    rows: list[Row] = field(default_factory=list)
    summary: Mapping[str, Any] = field(default_factory=dict)
    videos: list[str] = field(default_factory=list)  # paths, relative to its folder
    tables: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)  # name -> rows

    def identity(self) -> dict[str, Any]:
        """The arguments of `wandb.init` that place and label the run."""
        seed = self.config.get("seed")
        return {
            "id": re.sub(r"[^A-Za-z0-9_-]", "-", self.id),
            "project": self.logger["project"],
            "entity": self.logger["entity"],
            "name": (self.case if seed is None else f"{self.case} seed {seed}")[:_MAX_NAME],
            "group": self.logger["group"] or f"{self.release}/{self.case}"[:_MAX_NAME],
            "job_type": self.job_type,
            "tags": list(dict.fromkeys(tag for tag in (self.release[:_MAX_TAG], (self.commit or "")[:7]) if tag)),
            "config": {**redact(self.config), "release": self.release, "commit": self.commit, "case": self.case},
        }


def describe_run(folder: RunFolder, result: Result | None) -> LoggedRun:
    """A training run as it stands."""
    manifest = folder.manifest()
    provenance = {name: getattr(manifest, name) for name in ("dirty", "derived", "packages", "hardware", "exact")}
    summary = dataclasses.asdict(result) if result else {}
    return LoggedRun(
        id=manifest.id,
        release=manifest.release,
        commit=manifest.commit,
        case=manifest.case,
        logger=manifest.config["logger"],
        job_type="train",
        config=manifest.config | provenance,
        axis=x_axis(manifest),
        status=result.status if result else "unfinished",
        rows=read_rows(folder.metrics_file),
        summary=redact({name: value for name, value in summary.items() if value is not None}),
        videos=[str(path.relative_to(folder.path)) for path in sorted(folder.videos.glob("[!.]*.mp4"))],
    )


def write_logged_run(path: Path, logged: LoggedRun) -> None:
    path.mkdir(parents=True, exist_ok=True)
    masked = dataclasses.replace(logged, config=redact(logged.config), tables=redact(logged.tables))
    dump(path / LOGGED_RUN_FILE, FORMAT, masked)


def read_logged_run(path: Path) -> LoggedRun:
    """The one that is stored in the folder `path`, or else that of the training run in it."""
    try:
        stored = load(LoggedRun, path / LOGGED_RUN_FILE, FORMAT)
    except DamagedError as error:
        raise DamagedError(f"{error} Repeat the check, which writes it again.") from None
    return stored or describe_run(RunFolder(path), RunFolder(path).result())


def logger_name(path: Path) -> str:
    """The logger that the run in the folder `path` was made with."""
    return "wandb" if (path / LOGGED_RUN_FILE).exists() else RunFolder(path).manifest().config["logger"]["name"]
