import difflib
import itertools
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rlrun.cli.options import ConfigDirs, Overrides, Partition, with_partition
from rlrun.config.other_names import our_key_for
from rlrun.errors import UsageError


class Shown(StrEnum):
    job = "job"


class WithSettingsHint(TyperCommand):
    """Answers `--algo ppo`, which is how most training scripts take a setting."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = [name for parameter in self.get_params(ctx) for name in parameter.opts]
        for argument, following in () if ctx.resilient_parsing else itertools.pairwise([*args, "--"]):
            name, equals, value = argument.partition("=")
            if re.fullmatch(r"--\w[\w.-]*", name) and not difflib.get_close_matches(name, known, cutoff=0.75):
                key = name[2:].replace("-", "_")
                value = value if equals else "VALUE" if following.startswith("-") or "=" in following else following
                advice = f"Write a setting without dashes, as {key}={value}. {our_key_for('', key, ()) or ''}"
                raise UsageError(f"There is no option {name}. {advice.strip()}")
        return super().parse_args(ctx, args)


CLASS = WithSettingsHint


def command(
    overrides: Overrides = None,
    multirun: Annotated[bool, typer.Option("--multirun", "-m", help="Run a sweep, in Hydra's syntax.")] = False,
    partition: Partition = None,
    config_dirs: ConfigDirs = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the configs and show the jobs.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Exit 0 if the run in run_dir has finished.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Go on in run_dir under changed code or settings.")] = False,
    cfg: Annotated[Shown | None, typer.Option("--cfg", help="Print the resolved config, and run nothing.")] = None,
) -> None:
    """Train one run in this process, or a sweep of runs as jobs.

    An unfinished run in run_dir goes on from its checkpoint.

    Examples:

      rlrun train algo=ppo

      rlrun train algo=sac env=halfcheetah train.frames=1e6

      rlrun train -m algo=ppo,dqn seed=0,1,2 --partition gpu
    """
    from rlrun.config.compose import load_config

    overrides, config_dirs = with_partition(overrides, partition), config_dirs or []
    if cfg:
        from rlrun.algorithms.loading import checked_settings
        from rlrun.config.compose import sweep
        from rlrun.report.run import show_configs

        runs = sweep(overrides, config_dirs) if multirun else [overrides]
        configs = [load_config(run, config_dirs) for run in runs]
        for config in configs:
            checked_settings(config)
        show_configs([config.to_dict() for config in configs])
    elif not (multirun or dry_run) and load_config(overrides, config_dirs).launcher.name == "local":
        from rlrun.cli.single_run import train_here
        from rlrun.runs.folder import RunFolder
        from rlrun.training.setup.config import complete_config

        config = complete_config(overrides, config_dirs)
        if config.run_dir:
            RunFolder(Path(config.run_dir).expanduser()).set_aside_damage()
        train_here(config, force=force, accept_finished=resume)
    else:
        from rlrun.cli.sweep import run_sweep

        run_sweep(overrides, config_dirs, multirun=multirun, dry_run=dry_run)
