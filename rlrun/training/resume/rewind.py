"""Bring `metrics.jsonl` back to a checkpoint, whatever has happened to the file since."""

import codecs
import json
import logging
import shutil
from pathlib import Path

from rlrun.runs import metrics
from rlrun.runs.files import replacing

log = logging.getLogger(__name__)


def rewind_metrics(path: Path, position: int, saved_size: int) -> int:
    """Keep the whole rows up to `position` in the budget, which once took `saved_size` bytes. Returns the new size."""
    path.touch()
    unreadable, note = False, ""
    with replacing(path) as partial, partial.open("wb") as kept, path.open("rb") as lines:
        for line in lines:
            if (place := _position(line)) is None:
                unreadable |= line.endswith(b"\n") and not line.isspace()  # a kill may cut the last line short
            elif place <= position:
                kept.write(line.removeprefix(codecs.BOM_UTF8).strip() + b"\n")
        if unreadable:
            note = f" The file as it was found is kept as {shutil.copyfile(path, path.with_suffix('.damaged')).name}."
    if (size := path.stat().st_size) < saved_size or unreadable:
        log.warning("%s has lost rows, so the curves will have a gap. Training is not affected.%s", path.name, note)
    return size


def _position(line: bytes) -> float | None:
    try:
        return float(metrics.position(json.loads(line))) or None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
