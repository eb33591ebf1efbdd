"""Settings of the `logger` group. Every logger accepts them all; only wandb reads those after `name`."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from rlrun.config.checking import settings, valid_name

MAX_NAME_LENGTH = 128  # wandb's limit for a project, and for a group
_Name = Annotated[str, valid_name(MAX_NAME_LENGTH)]
_NOT_IN_ADDRESS = "/\\#?%:"


def _part_of_address(name: str) -> str:
    if set(name) & set(_NOT_IN_ADDRESS) or name in (".", ".."):
        raise ValueError(f"is part of wandb's addresses, so it cannot be . or .., or hold {' '.join(_NOT_IN_ADDRESS)}")
    return name


@settings
class LoggerSettings:
    name: Literal["wandb", "tensorboard", "csv", "none"]
    project: Annotated[_Name, AfterValidator(_part_of_address)] = "rlrun"
    entity: Annotated[_Name, AfterValidator(_part_of_address)] | None = None
    group: _Name | None = None
    mode: Literal["auto", "online", "offline"] = "auto"
