from pathlib import Path
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, argument
from rlrun.startup import importing


def command(
    run_dir: Annotated[Path, argument(None, "A finished run's folder.")],
    overrides: Annotated[list[str] | None, argument(None, "key=value, such as video.episodes=4.")] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Episodes to play. Default: the run's own eval.episodes.")
    ] = None,
    video: Annotated[bool, typer.Option("--video", help="Also film the first episode.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="Film to this .mp4 or .gif. Default: videos/eval.mp4 in the run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a finished run's policy again.

    Example: rlrun eval runs/my-run --episodes 100 --video
    """
    from rlrun.report.run import show_evaluation
    from rlrun.runs.continuity import stored_config
    from rlrun.runs.files import require_writable
    from rlrun.runs.folder import RunFolder

    require_writable(out, "--out", make_folders=True)
    folder = RunFolder(run_dir)
    episodes = episodes or stored_config(folder, overrides or []).eval.episodes
    clip = out or (folder.videos / "eval.mp4" if video else None)

    with importing():
        from rlrun.training.inference.load import evaluate_run

    show_evaluation(evaluate_run(folder, episodes, clip, overrides or []), episodes, clip, as_json)
