import logging
import os
from pathlib import Path
from typing import Annotated

from rlrun.cli.options import AsJson, argument, option
from rlrun.errors import NoAnswerError, UsageError

log = logging.getLogger(__name__)


def command(
    folder: Annotated[Path, argument("DIR", "A sweep's folder.")],
    csv: Annotated[Path | None, option("--csv", "FILE", "The table to write. Default: rank.csv in DIR.")] = None,
    plot: Annotated[Path | None, option("--plot", "FILE", "An .svg, .png or .pdf. Default: rank.svg in DIR.")] = None,
    metrics: Annotated[
        list[str] | None, option("--metric", "NAME", "Plot this metric. Repeat it for several. Default: eval/return.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Rank a sweep's settings by their mean score over seeds, plot their curves, and write a CSV file.

    Examples:

      rlrun rank runs/my-sweep

      rlrun rank runs/my-sweep --metric train/return --metric time/fps
    """
    from rlrun.launch.monitor.listing import require_runs
    from rlrun.report import ranking
    from rlrun.report.console import show_json
    from rlrun.report.figures import check_figure_path
    from rlrun.runs.files import require_writable, write_output
    from rlrun.runs.folder import RunFolder
    from rlrun.runs.metrics import EVAL_RETURN
    from rlrun.tuning.ranking import rank, read_run_score, require_logged

    if plot:
        check_figure_path(plot)
    require_writable(csv, "--csv", make_folders=True)
    require_writable(plot, "--plot", make_folders=True)
    names = list(dict.fromkeys(metrics or [EVAL_RETURN]))
    runs, folders = [], require_runs(folder)
    for path in (started := [path for path in folders if RunFolder(path).manifest_file.exists()]):
        try:
            runs.append(read_run_score(path, names))
        except UsageError as error:
            log.warning("Left out: %s", error)
    if waiting := len(folders) - len(started):
        log.warning(
            "%d of %d jobs have not begun, or are not rlrun's own training. They are left out.", waiting, len(folders)
        )
    if not any(run.score is not None for run in runs):
        raise NoAnswerError(f"No run under {folder} has a score yet. `rlrun status` shows how they stand.")
    if metrics:
        require_logged(runs)
    settings = rank(runs)
    if repeats := len(runs) - sum(len(setting.runs) for setting in settings):
        log.warning("%d runs repeat another's settings and seed. The last of each counts.", repeats)
    if pairs := sum(len(setting.scores) == 2 for setting in settings):
        log.warning(
            "%d of %d settings have two seeds. The interval of two is 13 times as wide as the gap between them, and "
            "may reach past any possible score. Run more seeds.",
            pairs,
            len(settings),
        )
    if os.access(folder, os.W_OK):
        csv, plot = csv or folder / "rank.csv", plot or folder / "rank.svg"
    if csv:
        write_output(csv, ranking.as_csv(settings))
    if plot:
        ranking.plot_curves(settings, plot, names)
    files = {name: str(path) for name, path in (("csv", csv), ("plot", plot)) if path}
    show_json({"settings": ranking.rows(settings), **files}) if as_json else ranking.show_ranking(settings, files)
