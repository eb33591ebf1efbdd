"""What the training loop asks of a logger."""

from pathlib import Path

from rlrun.runs.folder import Manifest, Result
from rlrun.runs.metrics import FRAMES, UPDATES, Row


class Logger:
    """Does nothing, which is `logger=none`. The others override what they need."""

    def row(self, row: Row) -> None:
        """`row` has just been appended to `metrics.jsonl`."""

    def video(self, path: Path, frames: int) -> None:
        """A clip of the policy after `frames` steps has just been written to `videos/`."""

    def close(self, result: Result | None) -> None:
        """The run has ended with `result`, or was interrupted."""


def x_axis(manifest: Manifest) -> str:
    """The metric that counts a run's budget. An offline algorithm takes no environment steps."""
    return UPDATES if manifest.config.get("train", {}).get("updates") else FRAMES
