"""Write a matplotlib figure, with users' text kept as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rlrun.errors import UsageError
from rlrun.runs.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".svg", ".png", ".pdf")
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"Cannot write {path}: a picture's name ends in {', '.join(FORMATS)}.")


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator["Figure"]:
    """Yield a figure of this size in inches, and write it when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    check_figure_path(path)
    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}):
        yield (drawing := Figure(figsize=(width, height)))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                drawing.savefig(partial, format=path.suffix.lower()[1:], bbox_inches="tight", dpi=110)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
