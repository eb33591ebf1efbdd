"""Turn plain data into frozen dataclasses, with a message that names the key when it does not fit."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, dataclass_transform

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from rlrun.config.other_names import our_key_for
from rlrun.errors import UsageError, unknown

T = TypeVar("T")


def _not_a_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_NUMBER = BeforeValidator(_not_a_bool)
PositiveInt = Annotated[int, Field(gt=0, lt=2**63), _NUMBER]
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**63), _NUMBER]
Number = Annotated[float, _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, le=1), _NUMBER]


def name_problem(name: str, max_length: int) -> str | None:
    """Why `name` cannot name a case, a release or a group of runs, or None if it can."""
    if not 0 < len(name) <= max_length:
        return f"should have 1 to {max_length} characters"
    if not name.isprintable() or name != name.strip():
        return "should have no control character, and no space at either end"
    return None


def valid_name(max_length: int) -> AfterValidator:
    def validate(name: str) -> str:
        if problem := name_problem(name, max_length):
            raise ValueError(problem)
        return name

    return AfterValidator(validate)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass for which `check` refuses unknown keys, NaN and infinity."""
    cls.__pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)  # type: ignore[attr-defined]
    return dataclasses.dataclass(frozen=True, kw_only=True)(cls)


def check(cls: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Build `cls` from `values`. `prefix` is their place in the config, such as "algo."."""
    try:
        return TypeAdapter(cls).validate_python(values)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            path, owner = _locate(cls, problem["loc"])
            key = prefix + ".".join(path)
            if problem["type"] == "unexpected_keyword_argument":
                parent = key.removesuffix(path[-1])
                siblings = [field.name for field in dataclasses.fields(owner)]
                raise _unknown_key(parent, path[-1], siblings) from None
            if problem["type"] == "missing":
                raise UsageError(f"The key {key!r} is missing.") from None
            reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            reason = reason.partition(", unable to parse string")[0]
            if isinstance(problem["input"], Mapping) and problem["type"] == "value_error":
                raise UsageError(reason) from None  # a rule over several keys, which names them itself
            if problem["type"] == "dataclass_type":
                reason = "should be a group of settings"
            problems.setdefault(f"{key}={problem['input']!r}", []).append(reason.replace("tuple", "list"))
        raise UsageError("\n".join(f"{given}: {', or '.join(why)}." for given, why in problems.items())) from None


def _unknown_key(parent: str, name: str, siblings: list[str]) -> UsageError:
    if meant := our_key_for(parent, name, siblings):
        return UsageError(f"Unknown key {parent + name!r}. {meant}")
    # The match is made without the parent, which would make every sibling look near.
    message = str(unknown("key", name, siblings))
    return UsageError(message.replace("key '", f"key '{parent}", 1).replace("mean '", f"mean '{parent}", 1))


def _locate(cls: Any, location: tuple[int | str, ...]) -> tuple[list[str], Any]:
    """The field names in `location`, without list indices and union members, and the class of the last."""
    path: list[str] = []
    owner = cls
    for part in location:
        if not dataclasses.is_dataclass(cls):
            break
        path.append(str(part))
        owner, cls = cls, typing.get_type_hints(cls).get(str(part))
    return path, owner
