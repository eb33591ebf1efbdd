"""Check configs against the code of a snapshot, in one process, before any job starts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlrun.errors import UsageError
from rlrun.launch.jobs.state import log_tail
from rlrun.launch.snapshot.credentials import mask_secrets
from rlrun.launch.snapshot.freeze import Snapshot
from rlrun.runs.files import read_versioned, write_json

FORMAT = 1


@dataclass(frozen=True)
class Checked:
    error: str | None
    config: dict[str, Any] | None  # resolved
    case: str | None
    random: float | None  # a random policy's score, if asked for
    needs: str | None = None  # the only actions that the algorithm takes. An older rlrun reports none from here on
    plans: bool = False
    offline: bool = False  # whether it learns from a dataset
    batching_pays: bool | None = None  # whether its seeds should share a process. None if they cannot
    trains_singly: str | None = None  # why seeds that share a process would take turns
    device: str | None = None  # where it will train, if that is known


class PreflightError(UsageError):
    """The snapshot's code could not even check configs: it fails on import, or its rlrun is too old."""


def preflight(
    snapshot: Snapshot, runs: Sequence[Sequence[str]], *, random: Sequence[bool] = (), python: str = sys.executable
) -> list[Checked]:
    """An answer for each run's overrides. `random` says for which runs to measure a random policy."""
    wanted = random or [False] * len(runs)
    asked = [{"overrides": list(run), "random": flag} for run, flag in zip(runs, wanted, strict=True)]
    with tempfile.TemporaryDirectory(prefix="rlrun-preflight-") as folder:
        request, answer, log = (Path(folder) / name for name in ("request.json", "answer.json", "log"))
        write_json(request, {"format": FORMAT, "config_dirs": list(map(str, snapshot.config_dirs)), "runs": asked})
        with log.open("wb") as output:
            subprocess.run(
                [python, "-m", "rlrun", "preflight", request, answer],
                cwd=snapshot.code / snapshot.workdir,
                env={**os.environ, **snapshot.variables()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if not answer.exists():
            mask_secrets(log)
            raise PreflightError(f"The code at {snapshot.version.description} cannot check configs:\n{log_tail(log)}")
        answers = read_versioned(answer, FORMAT)["runs"]
    return [
        Checked(
            run.get("error"),
            run.get("config"),
            run.get("case"),
            run.get("random"),
            run.get("needs"),
            bool(run.get("plans")),
            bool(run.get("offline")),
            run.get("batching_pays"),
            run.get("trains_singly"),
            run.get("device"),
        )
        for run in answers
    ]
