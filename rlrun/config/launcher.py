"""Settings of the `launcher` group."""

from typing import Literal

from rlrun.config.checking import PositiveInt, settings


@settings
class LauncherSettings:
    name: Literal["local", "slurm"]
    max_parallel: PositiveInt | None = None
    partition: str | None = None
