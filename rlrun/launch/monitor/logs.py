"""Read a run's output, as it stands or as it grows."""

import logging
import time
from collections.abc import Generator, Iterator
from pathlib import Path

from rlrun.errors import UsageError
from rlrun.launch.jobs.state import JobStatus
from rlrun.launch.monitor.listing import list_runs, require_runs
from rlrun.launch.monitor.status import Patience
from rlrun.launch.slurm.states import slurm_id_of, slurm_log
from rlrun.runs.folder import RunFolder
from rlrun.runs.redaction import redact

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20


def read_logs(folder: Path, follow: bool) -> Iterator[str]:
    """A job's output, or else the run's own log. Slurm's log comes last for a job that did not finish."""
    folders = require_runs(folder)
    if len(folders) > 1:
        raise UsageError(f"{folder} holds {len(folders)} runs. Name one, such as {folders[0]}.")
    status = list_runs(folders)[0].status
    log = status.log if status.batch else RunFolder(status.folder).log_file
    position, patience, next_look = 0, Patience(), 0.0
    while follow and not patience.is_over([status]):
        position = yield from _read(log, position, whole_lines=True)
        time.sleep(0.2)
        if time.monotonic() > next_look:
            status = list_runs(folders)[0].status if patience.due([status]) else status
            next_look = time.monotonic() + patience.pause([status])
    yield from _read(log, position)
    if status.state != "finished":
        yield from _slurm_part(status)
        logger.info("The run is %s%s", status.state.replace("_", " "), f": {status.cause}" if status.cause else ".")


def _slurm_part(status: JobStatus) -> Iterator[str]:
    log = slurm_log(Path(status.batch, status.array), slurm_id_of(status))
    if status.array and status.state != "running" and log.exists():
        yield f"--- Slurm's log, {log}\n"
        yield from _read(log, 0)


def _read(log: Path, position: int, whole_lines: bool = False) -> Generator[str, None, int]:
    """Yield the text after `position`, and return the new position. Half a line could hold half a credential."""
    try:
        with log.open("rb") as file:
            file.seek(position)
            while chunk := file.read(_CHUNK_BYTES) + file.readline():
                if whole_lines and not (chunk := chunk[: max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1]):
                    break
                position = file.seek(position + len(chunk))
                yield redact(chunk.decode(errors="replace"))
    except FileNotFoundError:
        pass
    return position
