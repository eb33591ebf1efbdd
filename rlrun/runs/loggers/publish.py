"""Send what is already on disk to wandb: other programs' curves, tables, and runs that were offline."""

import dataclasses
import json
import logging
import math
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config.logger import LoggerSettings
from rlrun.digest import digest
from rlrun.runs.folder import RunFolder
from rlrun.runs.loggers.logged_run import LOGGED_RUN_FILE, LoggedRun, write_logged_run
from rlrun.runs.loggers.wandb_process import SERVER_SECONDS, UNHURRIED_SECONDS, Mode, Reply, send, settled_mode
from rlrun.runs.metrics import EVAL_RETURN, FRAMES, Row
from rlrun.runs.redaction import redact

log = logging.getLogger(__name__)

MAX_CURVE_ROWS = 2_000  # a script may log every episode of millions


def store_curve(
    folder: Path,
    settings: LoggerSettings,
    *,
    release: str,
    commit: str | None,
    case: str,
    seed: int | None,
    curve: Sequence[tuple[float, float]],
    score: float | None,
    seconds: float | None = None,
    videos: Sequence[Path] = (),
    config: Mapping[str, Any] | None = None,
) -> None:
    """Describe another program's run in `folder`, under rlrun's metric names, for `publish` and `rlrun sync`.

    `curve` is (step, value) pairs. A run without a `score` shows as failed.
    """
    points = [(step, value) for step, value in curve if math.isfinite(step) and math.isfinite(value)]
    stride = math.ceil(len(points) / MAX_CURVE_ROWS) or 1
    rows: list[Row] = [{FRAMES: step, EVAL_RETURN: value} for step, value in points[::-stride][::-1]]
    logged = LoggedRun(
        id="",
        release=release,
        commit=commit,
        case=case,
        logger=dataclasses.asdict(settings),
        job_type="command",
        config={**(config or {}), "seed": seed},
        status="failed" if score is None else "finished",
        rows=rows,
        summary={name: value for name, value in (("score", score), ("seconds", seconds)) if value is not None},
        videos=[os.path.relpath(video, folder) for video in videos],
    )
    store_logged_run(folder, logged)


def store_logged_run(folder: Path, logged: LoggedRun) -> None:
    """Write `logged` under an id made from its content: the same one is the same wandb run, a changed one a new run."""
    if logged.logger["name"] == "wandb":
        labels = [logged.release, logged.commit, logged.case, logged.config.get("seed")]
        content = [*labels, logged.rows, logged.summary, logged.tables]
        write_logged_run(folder, dataclasses.replace(logged, id=digest(json.dumps(content).encode())))


def publish(folders: Sequence[Path], settings: LoggerSettings) -> None:
    """Send the runs stored in `folders`, as a training run would. Failing to is only a warning."""
    mode = settled_mode(settings.mode)
    if settings.name != "wandb" or mode == "disabled":
        return
    try:
        failure = None if mode == "offline" else _send_new(folders, mode, SERVER_SECONDS)
        if mode == "offline" or (failure and failure.status == "no_login"):
            failure = _send_new(folders, "offline", UNHURRIED_SECONDS)
    except OSError as error:
        failure = Reply("failed", str(error))
    if failure:
        parent = shlex.quote(os.path.commonpath([folder.absolute() for folder in folders]))
        log.warning("Not everything reached wandb (%s). Upload it later with: rlrun sync %s", failure.detail, parent)


def _send_new(folders: Sequence[Path], mode: Mode, seconds: float) -> Reply | None:
    """Send the runs that have not been sent this way before, so that repeating is quick. Returns any failure."""
    way = redact(f"{mode} {os.environ.get('WANDB_BASE_URL')}").encode()
    receipts = [
        folder / "wandb" / f"sent-{digest(way + (folder / LOGGED_RUN_FILE).read_bytes())}" for folder in folders
    ]
    if not (new := [receipt for receipt in receipts if not receipt.exists()]):
        return None
    if len(new) > 1 and mode != "offline":
        log.info("Sending %d runs to wandb.", len(new))
    replies = list(send([receipt.parents[1] for receipt in new], mode, seconds))
    for receipt, reply in zip(new, replies, strict=False):
        if reply.status in ("sent", "deleted"):
            receipt.touch()
    if replies[-1].status == "sent" and replies[-1].detail:
        log.info("wandb: %s", replies[-1].detail)
    return next((reply for reply in replies if reply.status not in ("sent", "deleted")), None)


def find_uploads(root: Path) -> Iterator[Path]:
    """The folders at or under `root` that hold a training run or a stored `LoggedRun`."""
    for parent, folders, files in os.walk(root):
        run = RunFolder(Path(parent))
        folders.sort()
        if LOGGED_RUN_FILE in files or {run.manifest_file.name, run.metrics_file.name} <= set(files):
            folders.clear()
            yield run.path
