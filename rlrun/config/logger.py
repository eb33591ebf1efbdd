"""Settings of the `logger` group."""

from typing import Literal

from rlrun.config.checking import settings


@settings
class LoggerSettings:
    name: Literal["wandb", "tensorboard", "csv", "none"]
    project: str = "rlrun"
    entity: str | None = None
    group: str | None = None
    mode: Literal["auto", "online", "offline"] = "auto"
