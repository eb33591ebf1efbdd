from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument
from rlrun.startup import importing


def command(
    run_dirs: Annotated[list[Path], argument("RUN_DIR...", "Finished runs' folders.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .svg, .png or .pdf to write.")] = Path("tree.svg"),
    starts: Annotated[int, typer.Option(min=1, max=40, help="Play this many of the evaluation's starts.")] = 8,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Episodes count as one within this share of each observed value's range. "
            "Default: 0, or 0.05 for continuous actions.",
        ),
    ] = None,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Cut episodes short.", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
    """Roll out runs' policies from the same starts, and draw where their episodes diverge.

    Example: rlrun tree runs/old runs/new --out tree.svg
    """
    from rlrun.report.console import show_json, stdout
    from rlrun.report.figures import check_figure_path
    from rlrun.report.tree import divergence_summary, plot_tree
    from rlrun.runs.files import require_writable
    from rlrun.runs.folder import RunFolder

    check_figure_path(out)
    require_writable(out, "--out", make_folders=True)
    with importing():
        from rlrun.training.inference.rollout_tree import build_rollout_tree

    found = build_rollout_tree([RunFolder(path) for path in run_dirs], starts, tolerance, max_steps)
    within = f", together while within {100 * found.tolerance:g}% of each value's range" * bool(found.tolerance)
    plot_tree(found.trees, out, f"{found.env}{within}")
    summary = divergence_summary(found.trees, found.labels)
    if as_json:
        show_json({"picture": str(out), "starts": summary})
        return
    for each in summary:
        parts = "never part" if each["parts_at"] is None else f"part at step {each['parts_at']}"
        returns = ", ".join(f"{label} {value:.5g}" for label, value in each["returns"].items())
        stdout.print(f"{each['start']}: {f'{parts}; ' * (len(run_dirs) > 1)}returns {returns}")
    stdout.print(f"picture  {out}")
