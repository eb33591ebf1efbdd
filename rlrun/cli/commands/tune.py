from enum import StrEnum
from typing import Annotated

import typer

from rlrun.cli.options import AsJson, ConfigDirs, Overrides, Partition, with_partition
from rlrun.errors import require_extra

_FINAL_SEEDS = 5


class PlotFormat(StrEnum):
    svg = "svg"
    png = "png"
    pdf = "pdf"


def command(
    overrides: Overrides = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="How many settings to try in all.")] = 30,
    seeds: Annotated[int, typer.Option(min=1, max=1000, metavar="K", help="Seeds for each trial.")] = 3,
    final_seeds: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="M", help="Fresh seeds for the best settings. Default: K, at least 5."),
    ] = None,
    parallel: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most trials at once. Default: a fifth of them, at least 4."),
    ] = None,
    prune: Annotated[bool, typer.Option(help="Stop hopeless trials early.")] = True,
    plots: Annotated[PlotFormat, typer.Option(help="The format of the plots.")] = PlotFormat.svg,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    as_json: AsJson = False,
) -> None:
    """Search for the settings that score highest, score those again on fresh seeds, and write them as a config.

    Ranges are in Hydra's sweep syntax. The same command goes on with a search that was stopped.

    Examples:

      rlrun tune algo=ppo 'algo.lr=tag(log,interval(1e-4,1e-2))' 'algo.epochs=choice(2,4,8)' --trials 30 --seeds 3

      rlrun tune algo=sac env=hopper 'algo.gamma=interval(0.95,0.999)' run_dir=runs/hopper --partition gpu
    """
    require_extra("tune", "rlrun tune")
    from rlrun.cli.tuning import Options, tune
    from rlrun.tuning.opening import open_search
    from rlrun.tuning.search import default_parallel

    options = Options(
        trials=trials,
        final_seeds=final_seeds or max(seeds, _FINAL_SEEDS),
        parallel=parallel or default_parallel(trials),
        prune=prune,
        plots=plots.value,
        as_json=as_json,
    )
    with open_search(with_partition(overrides, partition), config_dirs or [], seeds) as search:
        tune(search, options)
