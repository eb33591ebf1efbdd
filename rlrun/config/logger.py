"""Settings of the `logger` group. Every logger accepts them all; only wandb reads those after `name`."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from rlrun.config.checking import name_problem, settings

MAX_NAME_LENGTH = 128  # wandb's limit for a project, and for a group
_NOT_IN_ADDRESS = "/\\#?%:"


def _label(name: str) -> str:
    if problem := name_problem(name, MAX_NAME_LENGTH):
        raise ValueError(problem)
    return name


def _part_of_address(name: str) -> str:
    if set(_label(name)) & set(_NOT_IN_ADDRESS) or name in (".", ".."):
        raise ValueError(f"is part of wandb's addresses, so it cannot be . or .., or hold {' '.join(_NOT_IN_ADDRESS)}")
    return name


@settings
class LoggerSettings:
    name: Literal["wandb", "tensorboard", "csv", "none"]
    project: Annotated[str, AfterValidator(_part_of_address)] = "rlrun"
    entity: Annotated[str, AfterValidator(_part_of_address)] | None = None
    group: Annotated[str, AfterValidator(_label)] | None = None
    mode: Literal["auto", "online", "offline"] = "auto"
